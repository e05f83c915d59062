from fa_ci.environments import triton_wheels
from fa_ci.store.cache import Cache
from tests.support.helpers import Project


def test_commits_share_their_downloads_only_if_they_want_the_same(tmp_path, monkeypatch):
    monkeypatch.setenv("FA_CI_CACHE", str(tmp_path / "cache"))

    def home(llvm, ptxas):
        files = {"cmake/llvm-hash.txt": llvm, "cmake/nvidia-toolchain-version.json": ptxas}
        return triton_wheels.home_for(Project(tmp_path / "triton").write(files).root, Cache())

    assert home("a", "12.4") == home("a", "12.4")
    assert len({home("a", "12.4"), home("b", "12.4"), home("a", "12.8")}) == 3
