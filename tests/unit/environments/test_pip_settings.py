import pytest

from fa_ci.environments import pip_settings
from fa_ci.errors import UsageError


def test_a_variable_wins_over_the_install_section_and_that_over_the_global_one(tmp_path, monkeypatch):
    text = "[install]\nproxy = b\nretries = 2\n[global]\nproxy = a\nretries = 1\ntrusted-host =\n  x\n  y\nquiet = 2\n"
    (tmp_path / "pip.conf").write_text(text)
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.setenv("PIP_RETRIES", "3")
    monkeypatch.delenv("PIP_PROXY", raising=False)
    monkeypatch.delenv("PIP_TRUSTED_HOST", raising=False)
    settings = pip_settings.read()
    assert settings["proxy"] == "b"
    assert settings["retries"] == "3"
    assert settings["trusted-host"].split() == ["x", "y"]


def test_a_file_that_pip_cannot_read_is_named(tmp_path, monkeypatch):
    (tmp_path / "pip.conf").write_text("no section\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    with pytest.raises(UsageError, match=r"pip\.conf"):
        pip_settings.read()
