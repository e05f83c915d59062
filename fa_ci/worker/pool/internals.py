"""What a fork must change in pytest, which has no public way to do so."""

import os
import tempfile
from typing import Any

import pytest
from _pytest.runner import runtestprotocol


def prepare_to_fork(config: pytest.Config) -> None:
    """Make the folder for `tmp_path` now. Else each fork would make its own, or empty the one of `--basetemp`."""
    if factory := getattr(config, "_tmp_path_factory", None):
        factory.getbasetemp()


def part_from_the_parent(config: pytest.Config) -> None:
    """Give this fork files of its own to capture output in, and leave the terminal to the parent."""
    capturing = getattr(config.pluginmanager.get_plugin("capturemanager"), "_global_capturing", None)
    for stream in (getattr(capturing, name, None) for name in ("out", "err")):
        if hasattr(stream, "targetfd") and stream is not None:
            with tempfile.TemporaryFile() as own:
                os.dup2(own.fileno(), stream.tmpfile.fileno())
    terminal: Any = config.pluginmanager.get_plugin("terminalreporter")
    if terminal:
        terminal._tw._file = open(os.devnull, "w", encoding="utf-8")  # noqa: SIM115


def tear_down_for(session: pytest.Session, item: Any) -> None:
    """Finish the fixtures of the classes and modules that `item` is not in. With None, finish all."""
    session._setupstate.teardown_exact(item)


def run_unreported(item: pytest.Item) -> list[Any]:
    return runtestprotocol(item, log=False)


def siblings_of(item: pytest.Item) -> list[Any]:
    """Return all rows of a parametrised test, even if the command has named only one."""
    collector: Any = item.parent
    name = getattr(item, "originalname", item.name)
    return [each for each in collector.collect() if getattr(each, "originalname", None) == name]


def has_a_shared_fixture(item: pytest.Item) -> bool:
    """Say whether it uses a fixture that outlasts a test, other than pytest's own."""
    fixtures = getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {})
    return any(
        each.scope != "function" and not each.func.__module__.startswith(("_pytest", "xdist"))
        for overrides in fixtures.values()
        for each in overrides
    )
