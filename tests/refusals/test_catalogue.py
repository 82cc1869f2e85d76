"""The errors and the manual share one catalogue."""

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
