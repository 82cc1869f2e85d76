"""The manual's code runs, a page at a time, and its links lead somewhere."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [
    "README.md",
    *(f"docs/{x}.md" for x in "guide recipes staging shapes numpy api native gpu".split()),
]


@pytest.mark.filterwarnings("error::autolist.StagingWarning")
@pytest.mark.parametrize("page", PAGES)
def test_code(page, tmp_path, capsys):
    code = "\n".join(re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S))
    script = tmp_path / "page.py"
    script.write_text(code)
    runpy.run_path(str(script))
    assert "\nassert " in code or f"# {capsys.readouterr().out.strip()}, " in code


@pytest.mark.parametrize(
    "path", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda path: path.name
)
def test_links(path):
    prose = re.sub(r"```.*?```|`.*?`", "", path.read_text(), flags=re.S)
    for name, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", prose):
        target = path.parent / name if name else path
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings]


@pytest.mark.parametrize(
    "page", ["docs/architecture.md", "docs/ir.md", "docs/native.md", "docs/gpu.md"]
)
def test_the_files_that_a_page_names_exist(page):
    files = [
        path.as_posix() for top in ("autolist", "tests") for path in (ROOT / top).rglob("*.py")
    ]
    names = re.findall(r"`([\w/]+\.py)`", (ROOT / page).read_text())
    assert names and [x for x in names if not any(file.endswith(f"/{x}") for file in files)] == []
