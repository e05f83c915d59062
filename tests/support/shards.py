"""What the tests of shards share."""

from fa_ci.records.result import Case, Result, Stage


def shard(name, status="passed", digest="same", **fields):
    stage = Stage("test", "passed" if status == "passed" else "skipped")
    contents = {"stages": [stage], "tests": [Case(name, status, "unit")], "splits": {"unit": [digest]}, "shard": name}
    return Result(1, "passed" if status == "passed" else "failed", "cpu", "mine", "host", "cpu", **contents | fields)
