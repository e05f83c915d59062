import pytest

from fa_ci.analysis.merge import merge
from fa_ci.errors import UsageError
from fa_ci.records.result import BenchOutput, Environment, Result
from tests.support.shards import shard


@pytest.mark.parametrize(
    ("shards", "verdict", "reason"),
    [
        ([shard("1/2"), shard("2/2", "skipped")], "passed", ""),
        ([shard("1/3"), shard("3/3")], "failed", "no result of shard 2/3"),
        ([shard("1/2"), shard("2/2", digest="other")], "failed", "split it differently"),
        ([shard("1/2", "skipped"), shard("2/2", "skipped")], "failed", "nothing was checked"),
        ([shard(name, splits={"unit": [], "gpu": []}) for name in ("1/2", "2/2")], "failed", "gpu: no test ran"),
        ([shard(f"{n}/2", environment=Environment(package_commit=str(n))) for n in (1, 2)], "failed", "commits"),
    ],
)
def test_the_merge_judges_what_no_shard_can(shards, verdict, reason):
    (whole,) = merge(shards)
    assert whole.verdict == verdict
    assert reason in whole.reason


def test_shards_of_different_runs_do_not_complete_each_other():
    assert [each.verdict for each in merge([shard("1/2"), shard("2/2", variant="Triton 3.6.0")])] == ["failed"] * 2
    with pytest.raises(UsageError, match="twice"):
        merge([shard("1/2"), shard("1/2")])


def test_every_list_of_a_result_is_joined_unless_all_shards_have_the_same():
    shards = [Result(1, "passed", "p", "mine", "host", "cpu", shard=f"{n}/2", archs=["sm_90"]) for n in (1, 2)]
    for result in shards:
        result.now_passing = [result.shard]
        result.bench_outputs = [BenchOutput("b", result.shard)]
    (whole,) = merge(shards)
    assert whole.archs == ["sm_90"]
    assert whole.now_passing == ["1/2", "2/2"]
    assert [output.text for output in whole.bench_outputs] == ["1/2", "2/2"]
