"""What the tests of suites share."""

MIXED = """
import itertools, os, pytest

@pytest.fixture
def broken():
    raise RuntimeError("in the fixture")

def test_first(): assert True
def test_fails(): assert 1 == 2
def test_errors(broken): pass
def test_skips(): pytest.skip("not today")
def test_crashes(): os.abort()
def test_leaves_quietly(): os._exit(0)
def test_hangs(): sum(itertools.repeat(0))
def test_last(): assert True
"""
