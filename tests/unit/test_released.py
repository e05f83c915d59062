"""What users stored with each release still opens whole. The files in `tests/released` never change."""

import json
from dataclasses import asdict

import pytest
import yaml

from fa_ci.config import known_failures
from fa_ci.config.load import load
from fa_ci.planning.job import resolve
from fa_ci.reports import formats, left_out
from fa_ci.reports.overview import Overview
from fa_ci.store import history, plan_folder, result_folder
from tests.support.helpers import ROOT

RELEASES = ROOT / "tests/released"
RELEASED = RELEASES / "7fa8b31"


def assert_holds(now, stored):
    """Everything that was stored must still be there. New fields may have come."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_holds(now[key], value)
    elif isinstance(stored, list):
        for new, old in zip(now, stored, strict=True):
            assert_holds(new, old)
    else:
        assert now == stored


def test_the_configuration_means_the_same():
    config = load(RELEASED / "fa-ci.yaml")
    platform, package = config.platform("next"), config.package("mine")
    assert (platform.vendor, platform.triton.release, platform.container.memory) == ("rocm", "3.6.0", "8G")
    assert (package.env, package.compile, package.flaky) == ({"SWITCH": "TRUE"}, ("python launch.py",), "allow")
    assert (package.timeouts.test, package.tests["unit"].timeout, package.benches["times"].repeat) == (600, 60, 3)
    assert config.runners[0].labels == ("self-hosted", "rocm")


@pytest.mark.parametrize("release", ["7fa8b31", "0e93c14"])
def test_a_result_opens_whole_and_renders_in_every_format(release):
    stored = json.loads((RELEASES / release / "result.json").read_text())
    result = result_folder.load(RELEASES / release)
    assert_holds(asdict(result), stored)
    assert all(render(Overview([result])) for render in formats.RENDERERS.values())
    assert set(stored["left_out"]) <= set(left_out.notes(result))


def test_the_known_failures_open_whole():
    file = RELEASES / "0e93c14/known-failures.yaml"
    stored = yaml.safe_load(file.read_text())["failures"]
    assert len(stored) == 2
    assert_holds([entry.model_dump() for entry in known_failures.read(file)], stored)


def test_the_plan_opens_whole_and_its_jobs_can_be_resolved():
    plan = plan_folder.load(RELEASED)
    assert_holds(asdict(plan), json.loads((RELEASED / "plan.json").read_text()))
    config = load(RELEASED / "fa-ci.yaml")
    assert [resolve(config, job.request(None)).request.command() for job in plan.jobs] == [
        job.command for job in plan.jobs
    ]


def test_the_history_opens_whole():
    file = RELEASED / "history.jsonl"
    stored = [json.loads(line) for line in file.read_text().splitlines()]
    assert len(stored) == 2
    assert_holds([asdict(entry) for entry in history.load(file)], stored)
