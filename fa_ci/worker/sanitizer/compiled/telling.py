"""Words the faults of Triton's compiler, with what avoids each and a script that shows it."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any

import triton

from fa_ci.records import findings
from fa_ci.records.findings import Kind
from fa_ci.records.text import clip
from fa_ci.worker.executors.compiled.programs import Program
from fa_ci.worker.executors.reports import Cause, RaceKind, SharedMemoryRace
from fa_ci.worker.isolation import CompileError
from fa_ci.worker.launches.launch import Launch
from fa_ci.worker.sanitizer import reporting
from fa_ci.worker.sanitizer.compiled import avoiding, reproducing
from fa_ci.worker.sanitizer.compiled.comparing import Sample, Verdict
from fa_ci.worker.sanitizer.compiled.options import worth_naming
from fa_ci.worker.tracebacks import places
from fa_ci.worker.tracebacks.places import Place

_RACES = {
    RaceKind.READ_AND_WRITE: "reads shared memory that wave {other} writes at {place}, with no barrier between them",
    RaceKind.TWO_WRITES: "writes shared memory that wave {other} writes at {place}, with no barrier between them",
    RaceKind.OPEN_READ: (
        "passes a barrier without waiting for its read of shared memory, which wave {other} then overwrites at {place}"
    ),
    RaceKind.UNFINISHED_COPY: "reads shared memory before wave {other} has waited for its copy into that, at {place}",
}
_HINT = re.compile(r"\btl\.(multiple_of|max_contiguous|max_constancy|assume)\b")
_advised: set[tuple[Kind, str]] = set()  # the search for advice compiles several times, so each kernel gets one


def of_wrong_code(launch: Launch, sample: Sample, verdict: Verdict) -> None:
    def is_right(program: Program) -> bool:
        return sample.judge(program).is_right

    write_script = functools.partial(reproducing.write, launch, start=sample.start, wrong=verdict.difference)
    if verdict.race:
        luck = "" if verdict.difference or verdict.stop else " The numbers can still be right, by luck."
        _report(
            findings.SHARED_MEMORY_RACE,
            launch,
            _race(launch, verdict.race) + luck,
            is_right,
            write_script,
            verdict.race.place,
        )
        return
    if found := verdict.difference:
        differ = f"{found.count:,} elements of the sample differ." if found.count > 1 else "No other element differs."
        what = f"The compiled code leaves {found.first} in {found.element}, and the source {found.second}. {differ}"
    else:
        assert verdict.stop
        deed = (
            f"{verdict.stop.subject}s outside every tensor" if verdict.stop.cause is Cause.ILLEGAL_ACCESS else "traps"
        )
        what = f"The compiled code {deed} at {launch.place_of(verdict.stop.place)}, and the source does not."
    if verdict.division_by_zero:
        what += (
            f" The kernel may be to blame: it divides an integer by 0 at {launch.place_of(verdict.division_by_zero)}, "
            "and the compiler takes it that no lane does, even one that is masked off."
        )
    elif hint := _HINT.search(reproducing.source_of(launch.kernel)):
        what += f" A `{hint[0]}` that does not hold would do that too, so check those first."
    _report(findings.MISCOMPILE, launch, what, is_right, write_script)


def of_a_race_in_a_whole_launch(launch: Launch, race: SharedMemoryRace) -> None:
    """Its sample has not shown it, or it would have been reported with advice."""
    if (findings.SHARED_MEMORY_RACE, launch.kernel.__name__) not in _advised:
        _report(findings.SHARED_MEMORY_RACE, launch, _race(launch, race), None, None, race.place)


def of_a_crash(launch: Launch, error: CompileError) -> None:
    assertion = re.search(r"Assertion `.*' failed", str(error))
    what = clip(assertion[0] if assertion else str(error).partition("\n")[0], 300).rstrip(".")
    write_script = functools.partial(reproducing.write, launch, start=None, wrong=None)
    _report(findings.COMPILER_CRASH, launch, f"It says: {what}.", lambda program: True, write_script)


def of_a_misfit(launch: Launch, program: Program) -> None:
    target = launch.specialisation.target
    assert target
    what = f"It needs {program.shared_bytes:,} of {target.shared_bytes:,} bytes of shared memory."
    _report(findings.REFUSED_LAUNCH, launch, what, lambda program: True, None)


def _race(launch: Launch, race: SharedMemoryRace) -> str:
    deed = _RACES[race.kind].format(other=race.other_wave, place=launch.place_of(race.other_place))
    return f"In program {race.program}, wave {race.wave} {deed}."


def _report(
    kind: Kind,
    launch: Launch,
    what: str,
    is_right: Callable[[Program], bool] | None,
    write_script: Callable[[str], str] | None,
    place: Place | None = None,
) -> None:
    name, specialisation = launch.kernel.__name__, launch.specialisation
    assert specialisation.target
    options = _as_text(worth_naming(specialisation.options))
    settings = " ".join(filter(None, [_as_text(_constexprs(launch)), options]))
    message = f"{what} That is with Triton {triton.__version__} for {specialisation.target.arch}, and {settings}."
    change, script = None, ""
    if is_right and (kind, name) not in _advised:
        _advised.add((kind, name))
        change = avoiding.search(launch, is_right)
        script = write_script(f"{name} {kind.title}. {message}") if write_script else ""
        message += "" if change else " None of the other settings that fa-ci tried avoids it."
    place = launch.place_of(place) if place else places.of_definition(launch.kernel)
    reporting.report(kind, name, place, message, parts=[options], script=script, avoided_by=str(change or ""))


def _constexprs(launch: Launch) -> dict[str, Any]:
    return {each.name: launch.arguments[each.name] for each in launch.kernel.params if each.is_constexpr}


def _as_text(settings: dict[str, Any]) -> str:
    values = {name: getattr(value, "value", value) for name, value in settings.items()}
    return " ".join(f"{name}={getattr(value, '__name__', None) or str(value)[:80]}" for name, value in values.items())
