"""A pytest plugin that keeps a seeded sample of a suite: `PYTHONPATH=scripts pytest -p sampling --sample 200`.

A test's chance does not depend on the others, so two machines that collect slightly different suites still agree on
nearly all of the sample.
"""

import hashlib

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--sample", type=int, default=200, help="how many tests to keep")
    parser.addoption("--sample-seed", type=int, default=0)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    seed = config.getoption("--sample-seed")
    drawn = sorted(items, key=lambda item: hashlib.sha256(f"{seed} {item.nodeid}".encode()).digest())
    kept = set(drawn[: config.getoption("--sample")])
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = [item for item in items if item in kept]
