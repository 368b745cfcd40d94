"""Prints the verdicts of GAIA's official scorer, as inspect-evals ships it, on the pairs on standard input."""

import json
import logging
import sys
from pathlib import Path
from unittest.mock import MagicMock
from zipfile import ZipFile

# The scorer itself needs nothing of the framework that its file imports.
for name in ["inspect_ai", "inspect_ai.scorer", "inspect_ai.solver"]:
    sys.modules[name] = MagicMock()
logging.disable()

scorer = {"__name__": "scorer"}
exec(ZipFile(Path(sys.argv[1])).read("inspect_evals/gaia/scorer.py"), scorer)
pairs = json.load(sys.stdin.buffer)
json.dump([scorer["question_scorer"](answer, expected)[0] for answer, expected in pairs], sys.stdout)
