# Failures that do not block a run, as long as they fail in the same way. `fa-ci accept` keeps this list up to date.
# Write down the reasons. Delete an entry to make its failure block again.
version: 1
failures:
  - package: mine
    platform: cpu
    device: cpu
    suite: unit
    test: test_a.py::test_is_off
    fails: 'failed: assert 0.5 < 0.1 at test_a.py: assert error < 0.1'
    reason: The window is ignored.
  - package: mine
    platform: cpu
    device: cpu
    suite: unit
    test: test_a.py::test_raises
    fails: "failed: KeyError: 'window' at test_a.py: def test_raises(): raise KeyError(\"window\")"
    reason: The window is ignored.
