import pytest

from fa_ci.errors import InfrastructureError
from fa_ci.execution.log import Log
from fa_ci.records.secrets import Redactor
from fa_ci.sources.git import Repository
from fa_ci.store.cache import Cache
from tests.support.network import serving


def test_a_git_server_that_fails_is_asked_again(project, monkeypatch):
    monkeypatch.setenv("FA_CI_RETRY_SECONDS", "0")
    commit, log = project.commit({"a": "a"}), Log(None, Redactor())
    project.git("update-server-info")
    with serving(project.root, 1) as server:
        assert Repository(f"{server.url}/.git", Cache(), log).resolve("main") == commit
    with serving(project.root, 99) as server, pytest.raises(InfrastructureError, match="503"):
        Repository(f"{server.url}/.git", Cache(), log).resolve("main")
    assert server.asked == 2
