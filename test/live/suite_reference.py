"""Others' readings of our metrics and reports. It reads [function, argument] as JSON, and prints the result."""

import ast
import json
import sys
from pathlib import Path

PACKAGES = Path(sys.argv[1])
sys.path.insert(0, str(PACKAGES))


def squad_f1(pairs):
    """The scorer's own functions, without the import of all of transformers that their file starts with."""
    tree = ast.parse((PACKAGES / "transformers/data/metrics/squad_metrics.py").read_text())
    tree.body = [node for node in tree.body if not isinstance(node, (ast.ImportFrom, ast.Assign))]
    scorer = {}
    exec(compile(tree, "squad_metrics.py", "exec"), scorer)  # noqa: S102
    return [scorer["compute_f1"](gold, text) if scorer["get_tokens"](gold) else None for text, gold in pairs]


def junit(path):
    from junitparser import JUnitXml

    (suite,) = JUnitXml.fromfile(path)
    stated = [suite.tests, suite.failures, suite.errors]
    suite.update_statistics()
    cases = [[case.name, [[type(one).__name__, one.message, one.text] for one in case.result]] for case in suite]
    return {"stated": stated, "counted": [suite.tests, suite.failures, suite.errors], "cases": cases}


def markdown(path):
    from markdown_it import MarkdownIt

    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(Path(path).read_text())
    return [[token.type, token.content] for block in blocks for token in block.children or [block]]


name, argument = json.load(sys.stdin)
print(json.dumps(globals()[name](argument)))
