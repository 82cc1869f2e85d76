"""The examples on the pages about explicit lists hold their own assertions, and pass them."""

import re
import runpy
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[3] / "docs"
EXAMPLES = {
    f"{page}-{number}": code
    for page in ("lists", "from-tensorflow")
    for number, code in enumerate(
        re.findall(r"^```python\n(.*?)^```", (DOCS / f"{page}.md").read_text(), re.M | re.S)
    )
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_example(name, tmp_path):
    assert "assert " in EXAMPLES[name]
    script = tmp_path / "example.py"  # convert reads a function's source from its file
    script.write_text(EXAMPLES[name])
    runpy.run_path(str(script))
