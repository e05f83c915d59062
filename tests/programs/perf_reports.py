"""Real `perf_report` calls, in the shapes that attention benchmarks give them. The figures are arithmetic."""

import triton.testing as testing


def report(function, title, label, keys, rows, names):
    benchmark = testing.Benchmark(keys, rows, "provider", list(range(len(names))), names, title, {}, ylabel=label)
    testing.perf_report(benchmark)(function).run(print_data=True)


print("Benching prefill:")
report(
    lambda BATCH, N_CTX_Q, provider: BATCH * N_CTX_Q / 31_999,
    *(
        "benchmark-prefill-d128-layoutbhsd",
        "ms",
        ["BATCH", "N_CTX_Q"],
        [(16, 1024), (8, 2048), (1, 100)],
        ["Time (ms)"],
    ),
)
report(
    lambda N_CTX, CAUSAL, DROPOUT, provider: N_CTX / 7 + CAUSAL,
    *("mislabelled", "ms", ["N_CTX", "CAUSAL", "DROPOUT"], [(512, True, 0.1), (512, False, 0.0)], ["TFLOPS"]),
)
report(
    lambda size, provider: float("nan") if (size, provider) == (11, 1) else (size / 3 + provider, 0, 99),
    *("two lines", "GB/s", ["size"], list(range(12)), ["My Kernel [FP16]", "Torch"]),
)
report(
    lambda shape, layout, provider: 2.0 + provider,
    *("whole", "", ["shape", "layout"], [("(1, 2)", "b h s d"), ("(30, 400)", "thd")], ["A", "B"]),
)
