"""Runs bfcl-eval's own decoders, checker and prompts, without the packages that it needs only to ask models.

`verdicts FILE` judges JSON Lines of {id, handler, result}, `folder DIR HANDLER` scores result files as `bfcl evaluate`
does, and `prompts` gives what a model is sent. Each prints JSON.
"""

import contextlib
import copy
import json
import sys
import warnings
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

UNUSED = "dotenv filelock numpy openai pandas requests tenacity tqdm tree_sitter tree_sitter_java tree_sitter_javascript"
sys.modules.update({name: MagicMock() for name in UNUSED.split()})
sys.modules["overrides"] = SimpleNamespace(EnforceOverrides=object, final=lambda f: f, override=lambda f: f)
MODELS = {name: SimpleNamespace(underscore_to_dot=name == "openai") for name in ["prompt", "qwen", "api", "openai"]}
sys.modules["bfcl_eval.constants.model_config"] = SimpleNamespace(MODEL_CONFIG_MAPPING=MODELS)
warnings.simplefilter("ignore")

from bfcl_eval import utils
from bfcl_eval.constants.enums import Language, ModelStyle, ReturnFormat
from bfcl_eval.constants.type_mappings import GORILLA_TO_OPENAPI
from bfcl_eval.eval_checker import eval_runner as runner
from bfcl_eval.model_handler import utils as prompting
from bfcl_eval.model_handler.api_inference.openai_completion import OpenAICompletionsHandler
from bfcl_eval.model_handler.local_inference.qwen_fc import QwenFCHandler

CATEGORIES = ["simple_python", "multiple", "parallel", "parallel_multiple", "irrelevance"]
HANDLERS = {
    name: (QwenFCHandler if name == "qwen" else OpenAICompletionsHandler)(name, 0, name, name != "prompt")
    for name in MODELS
}


def by_id(load, categories):
    return {row["id"]: row for category in categories for row in load(category)}


def verdicts(path):
    """Each line's error type, None if it is right, or "crash" where the checker itself raises."""
    questions = by_id(utils.load_dataset_entry, CATEGORIES)
    answers = by_id(utils.load_ground_truth_entry, CATEGORIES[:-1])

    def verdict(id, handler, result):
        given = (HANDLERS[handler], id, result)
        about = (questions[id], handler, utils.extract_test_category_from_id(id))
        if id not in answers:
            return runner._evaluate_single_relevance_entry(*given, *about).get("error_type")
        truth = answers[id]["ground_truth"]
        try:
            found = runner._evaluate_single_ast_entry(*given, truth, *about, Language.PYTHON, ReturnFormat.PYTHON)
        except (AttributeError, KeyError, OverflowError, TypeError):
            return "crash"
        return found.get("error_type")

    with open(path, encoding="utf-8") as lines:
        return [verdict(**json.loads(line)) for line in lines]


def folder(path, handler):
    """The lines of the score file that the official runner writes for each result file."""
    scores = Path(path) / "official"
    for file in (Path(path) / "result").glob("*_result.json"):
        category = utils.extract_test_category(file)
        results = utils.load_file(file, sort_by_id=True)
        runner.evaluate_task(category, file.parent, scores, results, handler, HANDLERS[handler], {}, allow_missing=True)
    return {utils.extract_test_category(file): utils.load_file(file) for file in scores.rglob("*_score.json")}


def prompts():
    def asked(row):
        functions = row["function"]
        return {
            "system": prompting.system_prompt_pre_processing_chat_model(
                copy.deepcopy(row["question"][0]), functions, row["id"]
            )[0]["content"],
            "bfcl": functions,
            "openai": prompting.convert_to_tool(functions, GORILLA_TO_OPENAPI, ModelStyle.OPENAI_COMPLETIONS),
        }

    return {id: asked(row) for id, row in by_id(utils.load_dataset_entry, CATEGORIES).items()}


with contextlib.redirect_stdout(sys.stderr):
    output = {"verdicts": verdicts, "folder": folder, "prompts": prompts}[sys.argv[1]](*sys.argv[2:])
json.dump(output, sys.stdout)
