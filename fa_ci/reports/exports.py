"""Benchmarks in other systems' formats."""

import csv
import io
import json
import os
import statistics
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from fa_ci.records.result import Benchmark, Result
from fa_ci.reports import phrases, wording
from fa_ci.reports.overview import Overview

_MICROSECONDS = {"s": 1e6, "ms": 1e3, "us": 1.0, "µs": 1.0, "μs": 1.0, "ns": 1e-3}
_DTYPES = {"bf16": "bfloat16", "fp16": "float16"}
_FORMULA = ("=", "+", "-", "@")


def _all(overview: Overview) -> Iterator[tuple[Result, Benchmark]]:
    return ((result, each) for result in overview.results for each in result.benchmarks if each.samples)


def pytorch_v3(overview: Overview) -> str:
    """Export for PyTorch's benchmark database. What a result does not hold comes from the workflow's variables."""
    return json.dumps([_v3(result, each) for result, each in _all(overview) if not each.derived], indent=1) + "\n"


def _v3(result: Result, benchmark: Benchmark) -> dict[str, Any]:
    scale = _MICROSECONDS.get(benchmark.unit)
    metric = benchmark.metric.replace(" time", " latency") if scale else benchmark.metric
    facts = {"platform": result.platform, "device": result.machine, **wording.environment(result)}
    return _about_the_run(result) | {
        "benchmark": {
            "name": f"fa-ci {result.package}",
            "mode": "training" if metric.startswith("backward") else "inference",
            "dtype": _DTYPES.get(benchmark.labels.get("dtype", ""), "unknown"),
            "extra_info": facts,
        },
        "model": {
            "name": benchmark.id,
            "type": "attention-benchmark",
            "backend": benchmark.backend,
            "origins": [result.package],
            "extra_info": benchmark.labels,
        },
        "metric": {
            "name": metric,
            "benchmark_values": [float(f"{each * (scale or 1):.9g}") for each in benchmark.samples],
            "target_value": None,
            "extra_info": {"unit": "us" if scale else benchmark.unit},
        },
    }


def _about_the_run(result: Result) -> dict[str, Any]:
    """Leave out what is unknown. PyTorch's uploader fills that in, and drops a record whose `job_id` is 0."""
    fields: dict[str, Any] = {
        "timestamp": _seconds(result.started),
        "schema_version": "v3",
        "name": os.environ.get("GITHUB_WORKFLOW", "fa-ci"),
        "repo": os.environ.get("GITHUB_REPOSITORY"),
        "head_branch": os.environ.get("GITHUB_HEAD_REF") or os.environ.get("GITHUB_REF_NAME"),
        "head_sha": result.environment.package_commit or os.environ.get("GITHUB_SHA"),
    }
    numbers = {"workflow_id": "GITHUB_RUN_ID", "run_attempt": "GITHUB_RUN_ATTEMPT", "job_id": "JOB_ID"}
    fields |= {key: int(os.environ[name]) for key, name in numbers.items() if os.environ.get(name, "").isdecimal()}
    return {key: value for key, value in fields.items() if value}


def _seconds(started: str) -> int:
    try:
        return int(datetime.fromisoformat(started).timestamp())
    except ValueError:
        return 0


def action_benchmark(overview: Overview, *, higher_is_better: bool) -> str:
    """Export for github-action-benchmark, which takes one direction in a file."""
    entries = [
        {
            "name": f"{wording.title(result)}, {result.machine}: {each.id}, {each.backend}, {each.metric}",
            "unit": each.unit,
            "value": statistics.median(each.samples),
            **({"range": f"± {statistics.stdev(each.samples):.3g}"} if len(each.samples) > 1 else {}),
            "extra": phrases.plural(len(each.samples), "sample"),
        }
        for result, each in _all(overview)
        if each.higher_is_better == higher_is_better and each.unit
    ]
    return json.dumps(entries, indent=1) + "\n"


def as_csv(overview: Overview) -> str:
    stream = io.StringIO()
    writer = csv.writer(stream)
    names = "package platform variant device started commit triton id backend metric unit higher_is_better"
    writer.writerow([*names.split(), "median", "min", "max", "samples"])
    for result, each in _all(overview):
        found = result.environment
        run = [result.package, result.platform, result.variant, result.machine, result.started, found.package_commit]
        texts = [*run, found.triton, each.id, each.backend, each.metric, each.unit, str(each.higher_is_better).lower()]
        figures = [statistics.median(each.samples), min(each.samples), max(each.samples), len(each.samples)]
        writer.writerow([*(_as_text(text or "") for text in texts), *figures])
    return stream.getvalue()


def _as_text(cell: str) -> str:
    """Quote a cell that a spreadsheet would take for a formula."""
    cell = wording.printable(cell)
    return f"'{cell}" if cell.lstrip().startswith(_FORMULA) else cell
