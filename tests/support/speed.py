"""What the tests of speed share."""

from dataclasses import replace

from fa_ci.records.result import Benchmark, Environment, Result


def timed(samples, name="case", **fields):
    return replace(Benchmark(name, "mine", "time", "ms", False, list(samples)), **fields)


def run_of(*benchmarks, started="", **environment):
    found = Environment(**{"gpu": "H100", "gpu_uuid": "a"} | environment)
    return Result(1, "passed", "p", "mine", "host", "gpu", started=started, environment=found, benchmarks=[*benchmarks])
