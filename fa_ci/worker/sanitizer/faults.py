"""Words the facts that an executor reports of a launch."""

import math
from collections import defaultdict
from dataclasses import replace

from fa_ci.records import findings
from fa_ci.records.findings import Kind, Layout
from fa_ci.worker.executors.memory import Region
from fa_ci.worker.executors.reports import Deed, Fact, FactKind, Report
from fa_ci.worker.launches.launch import Launch
from fa_ci.worker.sanitizer import offsets, reporting, unwritten_tensors
from fa_ci.worker.sanitizer.suspects import SUSPECTS, Origin
from fa_ci.worker.sanitizer.torch_calls import ADDRESSED
from fa_ci.worker.tracebacks.places import Place

_CONSEQUENCES = {
    FactKind.POISON_IN_ADDRESS: "becomes an address",
    FactKind.POISON_IN_STORE_MASK: "decides which lanes a store writes",
    FactKind.POISON_IN_BRANCH: "decides a branch",
    FactKind.POISON_IN_LOOP: "bounds a loop",
}


def tell_of(launch: Launch, report: Report, origins: dict[int, Origin], remark: str) -> None:
    """`remark` is added to each message."""
    _follow_poison(launch, report, origins)
    is_generated = getattr(launch.kernel, "fa_ci_is_generated", False)
    faults: dict[tuple[Kind, Place | None, str], tuple[str, int]] = {}
    distances: dict[tuple[Kind, Place | None, str], dict[str, float]] = defaultdict(dict)
    for fact in report.facts:
        if fact.kind in _FAULTS:
            kind, word = _FAULTS[fact.kind]
            key = (kind, launch.place_of(fact.place), launch.memory.regions[fact.region].name)
            faults.setdefault(key, (word(launch, fact), fact.programs))
            for side, distance in _distances(launch, fact).items():
                distances[key][side] = max(distance, distances[key].get(side, 0))
    if report.scaled_indices and (found := _first_wrapping_offset(launch, report)):
        faults[findings.INT32_OFFSET, found[0], found[1]] = (found[2], 1)
    for (kind, place, argument), (message, programs) in faults.items():
        if is_generated and kind is not findings.OUT_OF_BOUNDS:
            continue  # a package decides what Inductor's kernels index, and nothing else about them
        count = (
            f"{programs:,} programs of the launch have this fault." if programs > 1 and not kind.once_per_kernel else ""
        )
        words, measures = " ".join(filter(None, (message, count, remark))), distances[kind, place, argument]
        reporting.report(kind, launch.kernel.__name__, place, words, argument=argument, measures=measures)


def _distances(launch: Launch, fact: Fact) -> dict[str, float]:
    """Say how far an access strays, at its farthest."""
    if fact.kind is not FactKind.OUT_OF_BOUNDS or not fact.region:
        return {}
    past = fact.highest + fact.size - launch.memory.regions[fact.region].size
    sides = {"bytes_before_the_start": -fact.lowest, "bytes_past_the_end": past}
    return {side: distance for side, distance in sides.items() if distance > 0}


def layout_of(region: Region) -> Layout:
    whole = ADDRESSED.get(region.storage) if region.tensor is None else Layout.of(region.name, region.tensor)
    assert whole
    return replace(whole, start=region.start, size=region.size)


def _element(launch: Launch, fact: Fact) -> str:
    return layout_of(launch.memory.regions[fact.region]).element_at(fact.offset)


def _stray(launch: Launch, fact: Fact) -> str:
    start = f"Program {fact.program} {('reads', 'writes', 'updates')[fact.deed]}"
    if not fact.region:
        return f"{start} through a pointer that leads to no tensor."
    layout = layout_of(launch.memory.regions[fact.region])
    message = f"{start} {layout.stray_at(fact.offset)}."
    if fact.offset < 0 <= fact.offset + (fact.size << 32) < layout.size:
        message += " Its offset has wrapped around in 32 bits: cast the index with `.to(tl.int64)` first."
    return message


def _race(launch: Launch, fact: Fact) -> str:
    verb = ("reads", "writes", "atomically updates")[fact.deed]
    stores = "writes it" if fact.deed is Deed.LOAD else "writes another value to it"
    other_deed = ("reads it", stores, "atomically updates it")[fact.other_deed]
    return (
        f"Program {fact.program} {verb} {_element(launch, fact)}, and program {fact.other_program} {other_deed} "
        f"at {launch.place_of(fact.other_place)}. No atomic orders the two."
    )


def _missing_barrier(launch: Launch, fact: Fact) -> str:
    return (
        f"Program {fact.program} stores to {_element(launch, fact)}, which another of its threads loads at "
        f"{launch.place_of(fact.other_place)}. One warp can store before another has loaded."
    )


_FAULTS = {
    FactKind.OUT_OF_BOUNDS: (findings.OUT_OF_BOUNDS, _stray),
    FactKind.RACE: (findings.RACE, _race),
    FactKind.MISSING_BARRIER: (findings.MISSING_BARRIER, _missing_barrier),
}


def _first_wrapping_offset(launch: Launch, report: Report) -> tuple[Place | None, str, str] | None:
    """Return its line, its argument and the warning."""
    regions = launch.memory.regions
    largest = max((math.prod(each.tensor.shape) for each in regions if each.tensor is not None), default=0)
    for scaled in report.scaled_indices:
        region = regions[scaled.region] if 0 < scaled.region < len(regions) else regions[0]
        if region.tensor is not None and (message := offsets.warning(scaled, region.name, region.tensor, largest)):
            return launch.place_of(scaled.place), region.name, message
    return None


def _follow_poison(launch: Launch, report: Report, origins: dict[int, Origin]) -> None:
    regions = launch.memory.regions
    harms: dict[Origin, str] = {}
    for number in report.read if SUSPECTS.all else ():
        if suspect := SUSPECTS.by_storage.get(regions[number].storage):
            suspect.is_accounted_for = True
    for fact in report.facts:
        if fact.kind in _FAULTS:
            continue
        place = launch.place_of(fact.place)
        if fact.kind is FactKind.POISON_LOADED:
            origins.setdefault(fact.origin, _origin(launch, fact))
        elif fact.kind is FactKind.POISON_STORED:
            suspect = SUSPECTS.add(
                regions[fact.region].storage,
                origins[fact.origin],
                f"The value reaches {_element(launch, fact)}, at {place}.",
            )
            suspect.is_accounted_for = fact.region in report.read_since_poisoned
        elif fact.kind is FactKind.POISON_IN_NARROW_STORE:  # too narrow to be followed any further
            harms.setdefault(origins[fact.origin], f"The value reaches {_element(launch, fact)}, at {place}.")
        else:
            harms.setdefault(origins[fact.origin], f"The value {_CONSEQUENCES[fact.kind]} at {place}.")
    for origin, consequence in harms.items():
        origin.report(consequence)


def _origin(launch: Launch, load: Fact) -> Origin:
    region = launch.memory.regions[load.region]
    start = f"Program {load.program} loads {_element(launch, load)}"
    record = unwritten_tensors.record_of(region.storage)
    if record and record.is_computed:
        sentence = (
            f"{start}, which torch has computed from unwritten memory that was allocated at {record.allocated_at}."
        )
    elif record and record.allocated_at:
        sentence = f"{start}, which nothing has written since it was allocated at {record.allocated_at}."
    else:
        sentence = f"{start}, which nothing has written."
    return Origin(launch.kernel.__name__, launch.place_of(load.place), region.name, sentence)
