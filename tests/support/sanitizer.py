"""What the tests of the sanitizer share."""

import shutil

from tests.support.helpers import PROGRAMS

TWINS = "pytest bounds.py faults.py autotuners.py through_torch.py idioms.py"


def with_kernels(project):
    shutil.copytree(PROGRAMS / "sanitizer", project.root, dirs_exist_ok=True)
    return project


def kinds_by_test(done):
    found = {case["id"]: [] for case in done.result["tests"] if case["status"] != "skipped"}
    for finding in done.result["findings"]:
        found[finding["test"]].append(finding["kind"])
    return found


def check_twins(done):
    """Each faulty twin gives the finding that it is named after, and nothing else gives any."""
    assert set(done.statuses.values()) <= {"passed", "skipped"}, done.output
    for test, kinds in kinds_by_test(done).items():
        if not test.endswith("[faulty]"):
            assert kinds == [], test
        elif test.startswith("bounds.py"):
            assert "out-of-bounds" in kinds, test
        else:
            (kind,) = kinds
            assert f"::test_{kind.replace('-', '_')}" in test
