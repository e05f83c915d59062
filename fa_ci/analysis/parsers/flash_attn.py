"""flash-attention's `benchmark_attn.py`: its lines under headings until March 2026, and its tables since."""

import re
from collections.abc import Iterator, Sequence

from fa_ci.records.result import Benchmark

_NUMBER = r"(?:\d+(?:\.\d+)?|nan|inf)"
_HEADING = re.compile(r"### (.*) ###")
_LINE = re.compile(rf"(.+?) (fwd|bwd): ({_NUMBER}) ?ms, ({_NUMBER}) TFLOPS.*")
_TITLE = re.compile(r"(FWD|BWD) \(ms / TFLOPS.*")
_CELL = re.compile(rf"{_NUMBER}(/{_NUMBER}%?)+")
_KEYS = ("hdim", "causal", "batch", "seqlen", "seqlen_q", "seqlen_kv", "gather_kv")
_LENGTHS = ("seqlen", "seqlen_kv")
_PEERS = ("standard", "cudnn")
_RENAMED = {"FAv2 Python": "FA Python"}  # the old label of its backward pass
_FIGURES = (("time", "ms"), ("throughput", "TFLOP/s"), ("share of peak", "%"), ("bandwidth", "TB/s"))


def parse(text: str) -> Iterator[Benchmark]:
    settings: dict[str, str] = {}
    direction = ""
    columns: list[str] = []
    for line in map(str.strip, text.splitlines()):
        words = line.split()
        if heading := _HEADING.fullmatch(line):
            settings = dict(re.findall(r"(\w+) = ([^,]+)", heading[1]))
        elif settings and (found := _LINE.fullmatch(line)):
            yield from _records(settings, _RENAMED.get(found[1], found[1]), found[2], found.groups()[2:])
        elif title := _TITLE.fullmatch(line):
            direction, columns = title[1].lower(), []
        elif direction and words[:1] == ["hdim"]:
            columns = words
        elif columns and len(words) == len(columns) and words[0][0].isdecimal():
            row = dict(zip(columns, words, strict=True))
            keys = {name: value for name, value in row.items() if name in _KEYS}
            for backend, cell in row.items():
                if backend not in _KEYS and _CELL.fullmatch(cell):
                    yield from _records(keys, backend, direction, cell.replace("%", "").split("/"))


def _records(settings: dict[str, str], backend: str, direction: str, figures: Sequence[str]) -> Iterator[Benchmark]:
    case = " ".join(f"{name}={value}" for name, value in settings.items())
    length = next((int(settings[name]) for name in _LENGTHS if settings.get(name, "").isdecimal()), None)
    chart = " ".join(f"{name}={value}" for name, value in settings.items() if not name.startswith(("seqlen", "batch")))
    for (metric, unit), figure in zip(_FIGURES, figures, strict=False):
        name = f"{'forward' if direction == 'fwd' else 'backward'} {metric}"
        yield Benchmark(
            id=case,
            backend=backend,
            metric=name,
            unit=unit,
            higher_is_better=metric != "time",
            samples=[float(figure)],
            peer=backend.lower() in _PEERS,
            derived=metric != "time",
            chart=chart if metric == "throughput" else "",
            length=length,
        )
