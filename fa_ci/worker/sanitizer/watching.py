"""Puts the sanitizer around each launch."""

import atexit
from collections.abc import Iterator

from fa_ci.records import findings
from fa_ci.records.targets import Emulation, Target
from fa_ci.worker.device import storages
from fa_ci.worker.executors.memory import Region
from fa_ci.worker.executors.reports import FactKind, Report
from fa_ci.worker.executors.source.interface import MOST_ORIGINS
from fa_ci.worker.launches import on_the_cpu
from fa_ci.worker.launches.from_compiled_code import Execution
from fa_ci.worker.launches.launch import Launch
from fa_ci.worker.sanitizer import autotuning, faults, launch_limits, poison, recompiles, reporting, unwritten_tensors
from fa_ci.worker.sanitizer.compiled import telling
from fa_ci.worker.sanitizer.compiled.checking import Check
from fa_ci.worker.sanitizer.suspects import SUSPECTS, Origin
from fa_ci.worker.sanitizer.torch_calls import ADDRESSED
from fa_ci.worker.tracebacks import places


def install(emulation: Emulation) -> None:
    on_the_cpu.perform = lambda launch: _perform(launch, emulation)
    autotuning.install(tries_all=emulation.tier == "full", samples_all=emulation.compiled_code != "unused")
    reporting.before_a_test_ends.append(SUSPECTS.settle)
    atexit.register(SUSPECTS.settle)


def _perform(launch: Launch, emulation: Emulation) -> None:
    if emulation.target:
        _refuse_as_the_gpu_would(launch, emulation.target)
    recompiles.note(launch.kernel, launch.arguments)
    origins = _prepare_memory(launch)
    if of_the_first := autotuning.wants_only_a_sample():
        _start_a_check(launch, emulation).finish(of_the_first)
    elif emulation.compiled_code == "unused" or autotuning.is_on_trial():
        _run_the_source(launch, origins)
    else:
        check = _start_a_check(launch, emulation)
        execution = Execution(launch) if emulation.compiled_code == "executed" else None
        report = _run_the_source(launch, origins)
        check.finish(report)
        if execution and not any(each.kind is FactKind.OUT_OF_BOUNDS for each in report.facts):
            _take_the_values_of_compiled_code(launch, execution, report)


def _start_a_check(launch: Launch, emulation: Emulation) -> Check:
    check = Check(launch, emulation, has_alternatives=autotuning.has_alternatives())
    autotuning.note(check)
    return check


def _run_the_source(launch: Launch, origins: dict[int, Origin]) -> Report:
    autotuning.before(launch)
    is_exact = autotuning.wants_exact_values()
    report = launch.execute(sanitizes=True, is_exact=is_exact)
    if not is_exact:  # else the same configuration has been checked before
        with storages.unseen():
            faults.tell_of(launch, report, origins, autotuning.remark())
    _note_who_wrote(launch, report)
    launch.raise_if_interrupted(report)
    autotuning.after(launch, report)
    return report


def _take_the_values_of_compiled_code(launch: Launch, execution: Execution, of_the_source: Report) -> None:
    """What the source has computed from unwritten memory keeps its mark, so that it can still be followed."""
    with storages.unseen():
        suspects = [
            each.tensor
            for each in launch.memory.regions
            if each.tensor is not None and SUSPECTS.by_storage.get(each.storage)
        ]
        marks = [(tensor, elements) for tensor in suspects if (elements := poison.elements_of(tensor)).any()]
    races = execution.replace_values(of_the_source).shared_memory_races
    with storages.unseen():
        for tensor, elements in marks:
            poison.put_into(tensor, elements)
    if races:
        telling.of_a_race_in_a_whole_launch(launch, races[0])


def _refuse_as_the_gpu_would(launch: Launch, target: Target) -> None:
    name, specialisation = launch.kernel.__name__, launch.specialisation
    if refusal := launch_limits.refusal_of_grid(target, launch.grid, specialisation.options["num_warps"]):
        reporting.report(findings.REFUSED_LAUNCH, name, places.of_caller(), refusal)
        raise RuntimeError(f"Triton Error [{'HIP' if target.vendor == 'rocm' else 'CUDA'}]: invalid argument")
    needs_memory = specialisation.program(is_exact=False).makes_descriptors and min(launch.grid) > 0
    if needs_memory and "tma" not in target.lacks and target.vendor == "cuda" and launch_limits.has_no_allocator():
        reporting.report(findings.REFUSED_LAUNCH, name, places.of_caller(), launch_limits.NO_ALLOCATOR)
        raise RuntimeError("Kernel requires a runtime memory allocation, but no allocator was set.")


def _prepare_memory(launch: Launch) -> dict[int, Origin]:
    """Tell the executor what is known of each tensor. Return the origins of poison, by the numbers that it gets."""
    memory = launch.memory
    origins = dict(enumerate((each.origin for each in SUSPECTS.all[-MOST_ORIGINS // 2 :]), 1))
    memory.origin_count = len(origins) + 1

    def described(region: Region) -> Region:
        if own_part := storages.GUARDED.get(region.storage):
            before, size = own_part
            region.start, region.size, region.guards = (
                region.start + before,
                size,
                (before, region.size - before - size),
            )
        if suspect := SUSPECTS.by_storage.get(region.storage):
            region.suspect = next((number for number, each in origins.items() if each is suspect.origin), 0)
        region.is_addressed = ADDRESSED.get(region.storage) is not None
        region.may_hold_poison = bool(suspect or unwritten_tensors.record_of(region.storage))
        return region

    def find_tables() -> Iterator[Region]:
        for storage, layout in ADDRESSED.living():
            if storage.data_ptr() == layout.start and storage.nbytes() == layout.size:
                yield described(Region.of(layout.name, storage))

    for region in memory.regions[1:]:
        described(region)
    memory.find_tables = find_tables
    return origins


def _note_who_wrote(launch: Launch, report: Report) -> None:
    """What is still unwritten is blamed on the last kernel that wrote beside it, or else that was given it."""
    for number, region in enumerate(launch.memory.regions[1:], 1):
        record = unwritten_tensors.record_of(region.storage)
        if record and region.tensor is not None and (number in report.written or record.kernel is None):
            record.kernel, record.argument = launch.kernel, region.name
