import comparing
import pytest


@pytest.fixture(autouse=True)
def seeded():
    comparing.seed()
