"""Prints the verdicts of GAIA's official scorer, from the wheel of inspect-evals, on the pairs on standard input."""

import json
import logging
import sys
from importlib import import_module
from unittest.mock import MagicMock

# The scorer itself needs nothing of the framework that its file imports.
for name in ["inspect_ai", "inspect_ai.scorer", "inspect_ai.solver"]:
    sys.modules[name] = MagicMock()
logging.disable()

sys.path.insert(0, f"{sys.argv[1]}/inspect_evals/gaia")
score = import_module("scorer").question_scorer
json.dump([score(answer, expected)[0] for answer, expected in json.load(sys.stdin.buffer)], sys.stdout)
