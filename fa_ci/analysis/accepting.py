"""Works out how finished runs change a list of known failures. All the runs decide together, so none undoes another."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from fa_ci.analysis import excuses, known
from fa_ci.config.known_failures import KnownFailure
from fa_ci.records.result import Evidence, Result


@dataclass
class Changes:
    """Entries are named by their positions in the list."""

    kept: set[int] = field(default_factory=set)  # a run has met them as they are
    changed: dict[int, KnownFailure] = field(default_factory=dict)
    removed: set[int] = field(default_factory=set)
    added: list[KnownFailure] = field(default_factory=list)


@dataclass(frozen=True)
class _Met:
    """One failing part of a test, a kernel or a finding, in one run."""

    evidence: Evidence
    entry: KnownFailure  # that would accept exactly this
    candidates: list[int]  # the entries about the same part
    changeable: list[int]  # those of them that this run can say are out of date


def changes(entries: Sequence[KnownFailure], results: Sequence[Result], reason: Callable[[Result], str]) -> Changes:
    positions = {id(entry): at for at, entry in enumerate(entries)}
    met: list[_Met] = []
    outdated: set[int] = set()
    for result in results:
        listed = known.KnownFailures(entries, result)
        outdated.update(positions[id(entry)] for entry in listed.now_passing())
        for failure in known.failures(result):
            by_part = defaultdict(list)
            for entry in listed.about(failure):
                by_part[None if excuses.is_only_words(entry.seen) else entry.seen.part].append(positions[id(entry)])
                if listed.can_judge(entry) and not (entry.finding and (result.shard or result.is_partial)):
                    outdated.add(positions[id(entry)])
            for evidence in known.evidence_of(failure):
                candidates = by_part[evidence.part] + by_part[None]
                changeable = [at for at in candidates if listed.can_judge(entries[at])]
                met.append(
                    _Met(evidence, known.entry_for(failure, evidence, result, reason(result)), candidates, changeable)
                )
    found = _Update(entries, outdated).run(met)
    return replace(found, removed=set()) if all(each.is_partial for each in results) else found


class _Update:
    def __init__(self, entries: Sequence[KnownFailure], outdated: set[int]) -> None:
        self._entries = list(entries)
        self._outdated = outdated  # unless a run turns out to need them
        self._changes = Changes()
        self._added: dict[object, list[Evidence]] = defaultdict(list)

    def run(self, met: Sequence[_Met]) -> Changes:
        for each in met:
            self._keep_what_still_holds(each)
        for each in met:
            self._accept(each)
        changes = self._changes
        unused = self._outdated - changes.kept - changes.changed.keys()
        changes.removed = {at for at in unused if self._entries[at].platform}
        return changes

    def _keep_what_still_holds(self, met: _Met) -> None:
        """An entry that allows clearly more than is seen is narrowed, if this run can speak for it."""
        for at in met.candidates:
            entry = self._entries[at]
            is_thin = excuses.is_only_words(entry.seen) != excuses.is_only_words(met.evidence)
            if is_thin or excuses.says_too_little(entry.seen, [met.evidence]):
                continue
            can_be_narrowed = at in met.changeable and at in self._outdated and entry.platform
            is_too_wide = can_be_narrowed and not excuses.excuses(met.evidence, entry.seen)
            if excuses.excuses(entry.seen, met.evidence) and not is_too_wide:
                self._changes.kept.add(at)

    def _accept(self, met: _Met) -> None:
        changes, entries, evidence = self._changes, self._entries, met.evidence
        added = self._added[met.entry.subject]
        taken = [entries[at].seen for at in met.candidates if at in changes.kept or at in changes.changed]
        if any(excuses.excuses(each, evidence) for each in taken if each.part == evidence.part):
            return
        free = [at for at in met.candidates if at not in changes.kept and at not in changes.changed]
        close = [at for at in free if excuses.excuses(entries[at].seen, evidence)]
        # An entry for all platforms may still be right on the others, so it is only ever completed.
        others = [at for at in free if at in met.changeable and at in self._outdated and entries[at].platform]
        others.sort(key=lambda at: not excuses.is_about_the_same(entries[at].seen, evidence))
        usable = [at for at in close if at in others or excuses.is_only_words(entries[at].seen)]
        if usable := usable or [at for at in others if self._is_its_successor(entries[at], evidence)]:
            entries[usable[0]] = changes.changed[usable[0]] = entries[usable[0]].with_evidence(evidence)
        elif not any(excuses.excuses(each, evidence) for each in added):
            added.append(evidence)
            changes.added.append(met.entry)

    def _is_its_successor(self, entry: KnownFailure, evidence: Evidence) -> bool:
        """A test fails in one way at a time. But a kernel has many findings, and each has a reason of its own."""
        return not entry.finding or excuses.is_about_the_same(entry.seen, evidence)
