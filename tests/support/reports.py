"""What the tests of reports share."""

from fa_ci.records.result import Benchmark, BenchOutput, Case, Kernel, Result, Stage


def result_with(text="", **fields):
    contents = {
        "stages": [Stage("test", "failed", reason=text)],
        "tests": [Case(text, "failed", "unit", message=text, repeat=text)],
        "kernels": [Kernel(text, "gfx942", "3.2.0", 98304, 65536, "overflows", settings={text: text}, message=text)],
        "benchmarks": [Benchmark(text, text, "time", "ms", False, [1.0, 2.0])],
        "bench_outputs": [BenchOutput(text, text)],
    }
    return Result(1, "failed", "rocm6.0", "mine", "host", "emulated", reason=text, **contents | fields)
