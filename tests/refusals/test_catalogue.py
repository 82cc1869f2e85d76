"""The errors and the manual share one catalogue."""

import ast
import re
import runpy
from pathlib import Path

from autolist import causes

ROOT = Path(__file__).parents[2]


def test_the_manual_is_up_to_date():
    page = runpy.run_path(ROOT / "scripts/refusals_page.py")["page"]()
    assert (ROOT / "docs/refusals.md").read_text("utf-8") == page, "run `make docs`"


def test_every_cause_is_raised_somewhere():
    source = "".join(path.read_text("utf-8") for path in (ROOT / "autolist").rglob("*.py"))
    listed = {name for name, cause in vars(causes).items() if isinstance(cause, causes.Cause)}
    assert set(re.findall(r"causes\.([A-Z_]{2,})\b", source)) == listed


def test_no_error_of_ours_is_worded_outside_the_catalogue():
    ours = re.compile(r"(\w+\.)?(ConversionError|FinalError|CapacityExceeded|Refusal)")
    checked, worded = 0, []
    for path in (ROOT / "autolist").rglob("*.py"):
        for call in ast.walk(ast.parse(path.read_text("utf-8"))):
            if type(call) is ast.Call:
                parts = [call.func, *call.args]
                if any(ours.fullmatch(ast.unparse(part)) for part in parts):
                    checked += 1
                    worded += [f"{path.name}:{call.lineno}" for part in parts if _is_text(part)]
    assert checked > 50 and not worded


def _is_text(node):
    return type(node) is ast.JoinedStr or type(getattr(node, "value", None)) is str
