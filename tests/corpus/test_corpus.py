"""Every check of every case, against the undecorated function run by CPython."""

from pathlib import Path

import harness
import pytest

CHECKS = [
    pytest.param(case, check, id=f"{case.name}-{check}")
    for case in harness.load(Path(__file__).parent / "cases")
    for check in case.checks
]


@pytest.mark.parametrize(("case", "check"), CHECKS)
def test_case_matches_python(case, check):
    if case.unavailable:
        pytest.skip(case.unavailable)
    verdict, detail = harness.run_check(case, check, harness.Autolist())
    # The harness says "refused" only for a located ConversionError in a case that allows one.
    assert verdict in ("ok", "refused"), f"{verdict}: {detail}"
