"""An option of a run is one declaration."""

import json
import shutil

import yaml

from tests.support.helpers import ROOT

DECLARATION = '    patience: int = option(3, "--patience N", "How long to wait.", is_a_row_key=True)\n'


def test_a_new_option_reaches_the_command_line_a_plan_and_repeat(project, tmp_path):
    for folder in ("fa_ci", "matrices", "images"):
        shutil.copytree(ROOT / folder, tmp_path / "changed" / folder)
    file, mark = tmp_path / "changed/fa_ci/request.py", "    # fa-ci sets these itself.\n"
    file.write_text(file.read_text().replace(mark, DECLARATION + mark))
    changed = {"PYTHONPATH": str(tmp_path / "changed")}
    matrix = {"pr": [{"platform": "native", "stages": "image", "patience": 7}]}
    project.write({"fa-ci.yaml": yaml.safe_dump({"matrices": matrix})})

    assert "How long to wait." in project.fa_ci("run --help", **changed).stdout
    plan = project.fa_ci("plan --repository a/b --out {out}", **changed).folder
    (job,) = json.loads((plan / "plan.json").read_text())["jobs"]
    assert job["options"] == {"patience": 7}
    done = project.fa_ci(f"job {plan} {job['id']} --out {{out}}", **changed)
    assert done.result["repeat"].endswith("--patience 7")
