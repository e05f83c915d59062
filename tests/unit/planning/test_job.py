from fa_ci.config.load import load
from fa_ci.planning.job import resolve
from fa_ci.request import Request


def test_a_stage_brings_what_it_needs():
    assert resolve(load(), Request("cpu", stages=("bench",))).stages == ("image", "install", "verify", "bench")
    assert resolve(load(), Request("cpu", stages=("install",))).stages == ("image", "install")
