"""Prints, as JSON, two ways to put the unpacked wheels in a folder on this Python's path. Needs only the standard library.

`pinned` is every wheel that this Python can load, and `lacking` only those whose package it does not have.
"""

import json
import sys
from importlib.metadata import distributions
from pathlib import Path


def is_loadable(wheel):
    python, abi, _ = wheel.name.split("-")[-3:]
    minor = sys.version_info.minor
    if abi == "abi3":
        return int(python.removeprefix("cp3")) <= minor
    return bool({"py3", f"py3{minor}", f"cp3{minor}"} & set(python.split(".")))


def main():
    installed = {(each.name or "").lower().replace("-", "_") for each in distributions()}
    pinned = [wheel for wheel in sorted(Path(sys.argv[1]).glob("*")) if is_loadable(wheel)]
    lacking = [wheel for wheel in pinned if wheel.name.split("-")[0].lower() not in installed]
    print(json.dumps({"pinned": pinned, "lacking": lacking}, default=str))


if __name__ == "__main__":
    main()
