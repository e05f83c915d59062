"""What users stored with commit 7fa8b31, and what it offered them. The files in `tests/released` never change."""

import json
from dataclasses import asdict

from fa_ci.config.load import load
from fa_ci.planning.job import resolve
from fa_ci.reports import formats
from fa_ci.reports.overview import Overview
from fa_ci.store import history, plan_folder, result_folder
from tests.released.interface import interface
from tests.support.helpers import ROOT

RELEASED = ROOT / "tests/released"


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


def test_every_command_option_name_key_and_field_is_still_there():
    assert set(json.loads((RELEASED / "interface.json").read_text())) - set(interface()) == set()


def test_the_configuration_means_the_same():
    config = load(RELEASED / "fa-ci.yaml").model_dump(mode="json")
    config["packages"]["mine"]["source"]["path"] = "."
    config["runners"] = config["runners"][:1]
    assert_holds(config, json.loads((RELEASED / "configuration.json").read_text()))


def test_results_open_whole_and_render_in_every_format():
    files = sorted(RELEASED.glob("*/result.json"))
    assert len(files) == 2
    for file in files:
        result = result_folder.load(file)
        assert_holds(asdict(result), json.loads(file.read_text()))
        assert all(render(Overview([result])) for render in formats.RENDERERS.values())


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
