import json
import subprocess
import sys

from tests.support.helpers import PROGRAMS


def test_an_engine_takes_one_class_and_one_row(project, torch_python):
    def fa_ci(line):
        command = [sys.executable, PROGRAMS / "new_engine.py", torch_python, *line.split()]
        done = subprocess.run(command, cwd=project.root, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    project.configure(tests={"unit": f"'{torch_python}' -m pytest"})
    project.write({"test_a.py": "import os\ndef test_where():\n    assert os.environ['ENGINE'] == 'bare'\n"})
    assert "bare engine, cpu: tests: 1 passed" in fa_ci("run --platform cpu --engine bare")
    assert "whatever is there" in fa_ci("run --platform cpu --engine bare --dry-run")
    assert "Bare 1.0" in fa_ci("doctor --platform cpu --engine bare --quick")
    with (project.root / "fa-ci.yaml").open("a") as file:
        file.write("runners: [{repository: a/b, labels: x, engine: bare}]\n")
    assert {job["engine"] for job in json.loads(fa_ci("plan --repository a/b --format json"))["jobs"]} == {"bare"}
