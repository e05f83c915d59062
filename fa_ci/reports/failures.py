"""A run's failures as every report lists them: one entry for each cause, however many tests share it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fa_ci.analysis import causes
from fa_ci.records.result import Case, Evidence, Finding, Incomplete, Kernel, Result
from fa_ci.reports import findings, kernels, phrases, wording

MAX_NAMES = 5
MAX_KERNELS = 8
MAX_LINES = 12


@dataclass(frozen=True)
class Entry:
    title: str
    text: str
    place: str = ""  # file:line, or a file
    advice: str = ""
    repeat: str = ""
    traceback: str = ""
    blocks: bool = True
    is_known: bool = False
    is_a_warning: bool = False


def of(result: Result, *, brief: bool = False) -> list[Entry]:
    """Return the entries, with those that block first."""
    changed = {each.kernel for each in result.coverage if each.changed}
    found = [_of_kernels(group) for group in _alike(result.kernels)]
    found += [_of_stops(group) for group in _stopped_alike(result.incomplete)]
    found += _of_findings([each for each in result.findings if each.severity == "error"], brief=brief)
    found += [
        _of_tests(group, changed) for group in sorted(causes.group(wording.broken(result)), key=len, reverse=True)
    ]
    found += _of_findings([each for each in result.findings if each.severity == "warning"], brief=brief)
    return sorted(found, key=lambda entry: (not entry.blocks, entry.is_known))


def unknown(result: Result) -> list[Entry]:
    """Leave out the known failures, which short reports only count."""
    return [entry for entry in of(result, brief=True) if not entry.is_known]


def _alike(compiled: Sequence[Kernel]) -> list[list[Kernel]]:
    groups: dict[object, list[Kernel]] = {}
    for kernel in compiled:
        if kernel.blocks or kernel.known or kernel.excused:
            cause = wording.first_line(kernel.message) if kernel.status == "error" else kernel.status
            key = (kernel.name, kernel.source, kernel.arch, kernel.triton, cause, kernel.known, kernel.excused)
            groups.setdefault(key, []).append(kernel)
    return list(groups.values())


def _of_kernels(group: Sequence[Kernel]) -> Entry:
    worst = kernels.worst(group)
    lines = [kernels.details(worst), *_standing(worst)]
    if len(group) > 1:
        lines.append(f"This is the worst of {len(group):,} such configurations.")
    return Entry(
        kernels.headline(worst), "\n".join(lines), place=worst.source, blocks=worst.blocks, is_known=bool(worst.known)
    )


def _of_finding(finding: Finding) -> Entry:
    note = "already-broken, excused" if finding.excused else ""
    standing = wording.with_note(finding.severity, "known" if finding.known else note)
    return Entry(
        title=f"{standing}: {findings.headline(finding)}",
        text="\n".join([findings.details(finding), *_standing(finding)]),
        place=finding.source,
        advice=findings.advice(finding),
        repeat=finding.repeat,
        blocks=finding.blocks,
        is_known=bool(finding.known),
        is_a_warning=finding.severity == "warning",
    )


def _of_findings(found: Sequence[Finding], *, brief: bool) -> list[Entry]:
    """In brief, a kernel's errors of one kind are listed under the first. So are all warnings of one kind."""
    if not brief:
        return [_of_finding(each) for each in found]
    groups: dict[object, list[Finding]] = {}
    for each in found:
        kernel = each.kernel if each.severity == "error" else None
        groups.setdefault((each.kind, kernel, bool(each.known), each.excused), []).append(each)
    entries = []
    for group in groups.values():
        first = _of_finding(group[0])
        others = _listed([f"{wording.with_note(each.kernel, each.argument)}, at {each.source}" for each in group])
        entries.append(replace(first, text="\n".join([first.text, *others])))
    return entries


def _stopped_alike(stops: Sequence[Incomplete]) -> list[list[Incomplete]]:
    groups: dict[object, list[Incomplete]] = {}
    for stop in stops:
        if not stop.tolerated:
            groups.setdefault((causes.headline(stop.message), stop.known, stop.excused), []).append(stop)
    return list(groups.values())


def _of_stops(group: Sequence[Incomplete]) -> Entry:
    first = group[0]
    archs = ", ".join(dict.fromkeys(stop.arch for stop in group))
    names = list(dict.fromkeys(stop.what for stop in group))
    lost = "Its kernels were not seen." if first.unseen else "Launches after this point were not seen."
    lines = [_cause(first.message), *_standing(first), lost, *_listed(names)]
    several = phrases.plural(len(names), "part" if first.unseen else "test")
    title = f"incomplete on {archs}: {names[0] if len(names) == 1 else several}"
    return Entry(title, "\n".join(lines), blocks=first.blocks, is_known=bool(first.known))


def _of_tests(group: Sequence[Case], changed: set[str]) -> Entry:
    first = group[0]
    lines = [_cause(first.message)]
    if first.source and first.source not in lines[0]:
        lines.append(f"at {first.source}")
    if first.kernels:
        launched = [f"{name} (changed)" if name in changed else name for name in first.kernels]
        more = f" and {len(launched) - MAX_KERNELS:,} more" if launched[MAX_KERNELS:] else ""
        lines.append(f"It launched: {', '.join(launched[:MAX_KERNELS])}{more}")
    lines += [*_standing(first), *_listed([case.id for case in group])]
    file = first.id.partition("::")[0]
    return Entry(
        title=f"{wording.failure(first)}: {first.id if len(group) == 1 else f'{len(group):,} tests, for one cause'}",
        text="\n".join(lines),
        place=first.source or (file if file.endswith(".py") else ""),
        advice=first.advice,
        repeat=first.repeat,
        traceback=first.message.partition("\n\n")[2],
        blocks=first.blocks,
        is_known=bool(first.known),
    )


def _cause(message: str) -> str:
    """Return the first paragraph. Its last line, which is the package's own, is never cut off."""
    lines = message.partition("\n\n")[0].splitlines()
    return "\n".join(lines if len(lines) <= MAX_LINES else [*lines[: MAX_LINES - 2], "...", lines[-1]])


def _standing(failure: Case | Kernel | Incomplete | Finding) -> list[str]:
    if failure.known:
        return [f"It is a known failure: {failure.known}"]
    if isinstance(failure, Kernel | Incomplete) and failure.excused:
        return ["It is excused, because the base of the change has the same fault."]
    lines = [f"It fails differently from its known failure, which is: {failure.known_as}"] if failure.known_as else []
    evidence = failure.evidence if isinstance(failure, Case | Finding) else []
    if new := [each for each in evidence if each.is_new and (each.was or each.part)]:
        return lines + [_what_is_new(each) for each in new[:MAX_NAMES]]
    if later := [each.part for each in evidence[1:]]:
        lines.append(f"It also fails in: {phrases.some(later)}.")
    return lines


def _what_is_new(evidence: Evidence) -> str:
    worse = [f"{name} is {evidence.measures[name]:,g}, and was {old:,g}" for name, old in evidence.was.items()]
    where = f" in {evidence.part}" if evidence.part else ""
    if worse:
        return f"It is worse than its excuse{where}: {'; '.join(worse)}."
    return f"Nothing excuses its failure{where}. {wording.first_line(evidence.cause)}".strip()


def _listed(names: Sequence[str]) -> list[str]:
    if len(names) == 1:
        return []
    lines = ["", "That is the first of:", *(f"  {name}" for name in names[:MAX_NAMES])]
    if len(names) > MAX_NAMES:
        lines.append(f"  and {len(names) - MAX_NAMES:,} more")
    return lines
