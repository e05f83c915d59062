import json

import pytest
import yaml


def test_outputs_for_github_hold_users_text_as_data(project, tmp_path):
    label = "a\"b ${{ x }} '$(c)'"
    project.write({"fa-ci.yaml": yaml.safe_dump({"runners": [{"repository": "*", "labels": label}]})})
    done = project.fa_ci("plan --repository a/b --platform '' --format github", GITHUB_OUTPUT=str(tmp_path / "output"))
    outputs = dict(line.split("=", 1) for line in (tmp_path / "output").read_text().splitlines())
    assert done.code == 0
    assert [job["labels"] for job in json.loads(outputs["jobs"])] == [[label]] * 4


@pytest.mark.parametrize("text", ["{", "[]", ""])
def test_an_event_that_is_none_exits_2(project, text):
    done = project.write({"event.json": text}).fa_ci("plan --repository a/b --event event.json")
    assert (done.code, "event.json" in done.stderr) == (2, True)
