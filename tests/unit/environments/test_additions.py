import json

from fa_ci.environments.additions import LLVMLITE, Additions
from fa_ci.environments.python_env import PlatformEnv, PyEnv
from fa_ci.records.survey import Survey
from fa_ci.records.variables import LLVMLITE_VARIABLE
from fa_ci.worker.environment import survey


def test_an_llvmlite_that_the_user_has_installed_is_taken_and_nothing_is_downloaded(tmp_path, monkeypatch):
    info = tmp_path / f"llvmlite-{LLVMLITE}.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Name: llvmlite\nVersion: {LLVMLITE}\n")
    monkeypatch.syspath_prepend(tmp_path)
    found = Survey.parse(json.dumps(survey.survey()))
    base = PlatformEnv(PyEnv("key", "python", ""), found, compiled_code="sampled")
    assert Additions(cache=None, base=base, open_installer=None).llvmlite() is None
    assert base.variables_for_compiled_code == {LLVMLITE_VARIABLE: str(tmp_path)}
