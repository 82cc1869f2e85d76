"""The manual's code runs, a page at a time, and its links lead somewhere."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = ["README.md", "docs/guide.md", "docs/staging.md", "docs/api.md"]


@pytest.mark.filterwarnings("error::autolist.StagingWarning")
@pytest.mark.parametrize("page", PAGES)
def test_code(page, tmp_path, capsys):
    code = "\n".join(re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S))
    script = tmp_path / "page.py"
    script.write_text(code)
    runpy.run_path(str(script))
    assert "\nassert " in code or f"# {capsys.readouterr().out.strip()}, " in code


@pytest.mark.parametrize("page", PAGES)
def test_links(page):
    path = ROOT / page
    for name, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", path.read_text()):
        target = path.parent / name if name else path
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
