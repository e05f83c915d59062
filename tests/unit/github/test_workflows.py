import pytest
import yaml

from tests.support.helpers import ROOT


def test_no_expression_is_pasted_into_a_shell():
    files = sorted((ROOT / ".github/workflows").glob("*.yml"))
    jobs = [job for file in files for job in yaml.safe_load(file.read_text())["jobs"].values()]
    scripts = [step["run"] for job in jobs for step in job.get("steps", ()) if "run" in step]
    assert scripts
    assert [script for script in scripts if "${{" in script] == []


def read(path):
    return yaml.safe_load((ROOT / path).read_text())


@pytest.mark.parametrize("gate", [".github/workflows/tests.yml", "fa_ci/github/caller.yml"])
def test_no_label_starts_the_required_check(gate):
    text = (ROOT / gate).read_text()
    assert "pull_request:" in text
    assert "label" not in text


def test_a_label_starts_a_workflow_whose_check_has_another_name():
    by_label = read(".github/workflows/by-label.yml")
    assert by_label[True] == {"pull_request": {"types": ["labeled"]}}  # YAML reads `on` as true
    assert by_label["jobs"].keys().isdisjoint(read(".github/workflows/tests.yml")["jobs"])


def test_the_verdict_is_commented_even_if_a_job_was_cancelled():
    (merge,) = [
        each for each in read(".github/workflows/pipeline.yml")["jobs"]["verdict"]["steps"] if each.get("id") == "merge"
    ]
    assert merge["run"].split()[-1] == "--comment"
