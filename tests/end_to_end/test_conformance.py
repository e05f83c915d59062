import json

from tests.support.conformance import in_torch
from tests.support.helpers import PROGRAMS


def test_the_quick_tier_finds_every_planted_bug_and_no_other(torch_python):
    found = json.loads(in_torch(torch_python, PROGRAMS / "planted_bugs.py", "quick"))
    assert len(found) > 30
    assert [bug for bug, case in found.items() if case is None] == [""]
