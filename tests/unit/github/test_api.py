import time

import pytest

from fa_ci.errors import InfrastructureError
from fa_ci.github.api import Api
from tests.support.github_server import GitHub, Reply


@pytest.mark.parametrize(
    ("reply", "waits"),
    [
        (Reply(403, {"message": "You have exceeded a secondary rate limit"}, {"retry-after": 7}), [7, 7]),
        (Reply(429, {"message": "Too many requests"}), [60, 120]),
        (Reply(403, {"message": "You have exceeded a secondary rate limit"}), [60, 120]),
        (Reply(503, b"<html>"), [1, 2]),
    ],
)
def test_rate_limits_and_passing_faults_are_waited_out(github, reply, waits):
    github.routes["GET /x"], slept = [reply, reply, Reply(200, {"a": 1})], []
    assert Api("token", slept.append).call("GET", "/x") == {"a": 1}
    assert slept == waits


def test_a_spent_quota_is_waited_for_only_if_it_resets_soon(github):
    def spent(seconds):
        headers = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": int(time.time()) + seconds}
        return Reply(403, {"message": "API rate limit exceeded"}, headers)

    github.routes["GET /x"], slept = [spent(100), spent(3000)], []
    with pytest.raises(InfrastructureError, match="rate limit"):
        Api("token", slept.append).call("GET", "/x")
    assert slept == [pytest.approx(100, abs=20)]


def test_the_token_goes_to_no_other_host(github):
    with GitHub() as other:
        other.routes["GET /blob"] = Reply(200, b"data")
        github.routes["GET /zip"] = Reply(302, b"", {"Location": f"{other.url}/blob"})
        github.routes["GET /list"] = Reply(200, [], {"Link": f'<{other.url}/list>; rel="next"'})
        assert b"".join(Api("token").download("/zip")) == b"data"
        with pytest.raises(InfrastructureError, match="outside"):
            list(Api("token").pages("/list"))
        other.shutdown()
    assert [each.headers["Authorization"] for each in other.seen] == [None]
