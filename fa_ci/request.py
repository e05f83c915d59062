"""What a run is asked to do. Each option is declared here, and nowhere else.

The command line, a matrix's rows, plans, `repeat` and the manual's table are all made from these declarations.
"""

import shlex
from collections.abc import Iterator
from dataclasses import MISSING, dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args, get_origin, get_type_hints

from fa_ci import engine_table
from fa_ci.durations import Duration
from fa_ci.records.problems import Peer
from fa_ci.records.result import StageName
from fa_ci.records.shards import Shard

Tier = Literal["quick", "full"]
Execute = Literal["source", "compiled"]
PeerOrNone = Literal[Peer, "none"]
if TYPE_CHECKING:
    EngineChoice = str
else:
    EngineChoice = Literal[tuple(engine_table.choices())]

MAX_JOBS = 1024
_ALL = ("run", "shell", "build", "upgrade", "bisect")
_ON_ONE_TRITON = ("run", "shell", "build")
_WITH_STAGES = ("run", "upgrade", "bisect")


@dataclass(frozen=True)
class Option:
    flag: str  # as it is typed, with a name for its value
    help: str
    commands: tuple[str, ...] = ("run",)
    is_a_row_key: bool = False  # a matrix's row can set it, under its field's name
    is_repeated: bool = True  # the command that repeats a run has it
    path: Literal["folder", "results", "file"] = "folder"  # only a file may be missing

    @property
    def name(self) -> str:
        return self.flag.partition(" ")[0]


def option(default: Any, flag: str, help_text: str, *commands: str, **more: Any) -> Any:
    return field(default=default, metadata={"option": Option(flag, help_text, commands or ("run",), **more)})


@dataclass(frozen=True)
class Request:
    platform: str = option(MISSING, "--platform NAME", "Where to check. `fa-ci list` names the platforms.", *_ALL)
    config_file: Path | None = option(None, "--config FILE", "Your configuration, if it is not `fa-ci.yaml`.", *_ALL)
    package: str | None = option(None, "--package NAME", "What to check. The default is your only one.", *_ALL)
    source: Path | None = option(None, "--source DIR", "A checkout to use in place of the package's source.", *_ALL)
    ref: str | None = option(None, "--ref REF", "Another revision of the package.", *_ALL)
    triton: str | None = option(
        None, "--triton REF", "A Triton release or commit, in place of the platform's pin.", *_ON_ONE_TRITON
    )
    tier: Tier = option("quick", "--tier", "How much to run. The default is quick.", *_ALL, is_a_row_key=True)
    archs: tuple[str, ...] = option((), "--arch ARCH", "A GPU, in place of the platform's.", *_ALL)
    flags: tuple[str, ...] = option((), "--flag NAME=VALUE", "The value of a build flag.", *_ALL)
    stages: tuple[StageName, ...] = option(
        (), "--stage", "Only this stage, and those that it needs.", *_WITH_STAGES, is_a_row_key=True
    )
    shard: Shard | None = option(None, "--shard I/N", "Only the I-th of N even parts of the work.")
    changed: str | None = option(None, "--changed REF", "Only what the changes since this revision can reach.")
    budget: Duration | None = option(
        None,
        "--budget DURATION",
        "The time for compiling and testing, such as 90s or 10m, or none. The default is the package's.",
        *_WITH_STAGES,
        "build",
        is_a_row_key=True,
    )
    jobs: int | None = option(
        None,
        "--jobs N",
        "Worker processes. The default is all cores that memory allows.",
        *_WITH_STAGES,
        is_a_row_key=True,
    )
    grids: tuple[str, ...] = option((), "--grid NAME", "The microbenchmark's cases.", *_WITH_STAGES, is_a_row_key=True)
    peers: tuple[PeerOrNone, ...] = option((), "--peer", "Time only this back end beside the package.", *_WITH_STAGES)
    against: str | None = option(None, "--against REF", "Also build this revision, and time the two in turns.")
    baseline: Path | None = option(
        None, "--baseline DIR", "The base's results. A failure that is no worse than there is excused.", path="results"
    )
    durations: Path | None = option(
        None,
        "--durations DIR",
        "Earlier results, for their tests' times and reach. The default is the baseline.",
        path="results",
    )
    history: Path | None = option(
        None, "--history FILE", "The history file to add benchmarks to.", path="file", is_repeated=False
    )
    image: str | None = option(None, "--image NAME", "An image that `fa-ci build --push` made.", *_ON_ONE_TRITON)
    wheels: Path | None = option(None, "--wheels DIR", "Install what `fa-ci build --out` left here.")
    kernels: Path | None = option(None, "--kernels DIR", "Load what `fa-ci build --out --with-kernels` left here.")
    engine: EngineChoice = option(
        engine_table.AUTO, "--engine", "Where commands run. auto takes Docker if the GPU or the image is here.", *_ALL
    )
    device: Literal["auto", "gpu", "emulate"] = option(
        "auto", "--device", "auto takes the vendor's GPU if one is here, and else emulates it.", *_ALL
    )
    execute: Execute = option(
        "source",
        "--execute",
        "compiled gives emulated kernels the values of Triton's code for an AMD GPU.",
        *_WITH_STAGES,
        "shell",
        is_a_row_key=True,
    )
    strict: bool = option(False, "--strict", "Label failures against the baseline, but excuse none.")
    # fa-ci sets these itself.
    baseline_excuses: bool = True  # not if it is only some earlier run of the branch
    keep_wheels: Path | None = None  # for `fa-ci build`
    keep_kernels: Path | None = None

    def command(self, name: Literal["run", "shell"] = "run") -> str:
        """Return the command line that makes this request, or opens its environment."""
        words = ["fa-ci", name]
        for each in declared():
            value = getattr(self, each.field)
            if name not in each.option.commands or not each.option.is_repeated or value == each.default:
                continue
            if each.field == "engine":
                value = engine_table.for_repeating(value)
            for item in value if each.is_many else [value]:
                words += [each.option.name] if item is True else [each.option.name, str(item)]
        return shlex.join(words)


@dataclass(frozen=True)
class Declared:
    """An option, with what its field says of it."""

    field: str
    option: Option
    default: Any
    kind: Any  # of one value
    is_many: bool

    @property
    def choices(self) -> tuple[str, ...]:
        return get_args(self.kind) if get_origin(self.kind) is Literal else ()


def declared() -> Iterator[Declared]:
    hints = get_type_hints(Request)
    for each in fields(Request):
        if "option" in each.metadata:
            hint = hints[each.name]
            is_many = get_origin(hint) is tuple
            kind = get_args(hint)[0] if is_many or type(None) in get_args(hint) else hint
            yield Declared(each.name, each.metadata["option"], each.default, kind, is_many)
