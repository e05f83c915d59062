"""Results on a workflow run's page: the step summary and annotations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from fa_ci.github import commands
from fa_ci.records.result import Result
from fa_ci.reports import failures, markdown, wording
from fa_ci.reports.failures import Entry

MAX_ANNOTATIONS = 10  # of each level in one step; GitHub drops the rest


@dataclass(frozen=True)
class Annotation:
    title: str
    message: str
    place: str = ""  # file:line, or a file


def summarise(parts: Sequence[str]) -> None:
    if file := commands.file_of("GITHUB_STEP_SUMMARY"):
        room = commands.SUMMARY_BYTES - (file.stat().st_size if file.exists() else 0)
        commands.append(file, markdown.joined(parts, room))


def annotate(results: Sequence[Result]) -> None:
    for level, find in (("error", _errors), ("warning", _warnings)):
        for each in islice((each for result in results for each in find(result)), MAX_ANNOTATIONS):
            file, _, line = each.place.partition(":")
            title, message = wording.first_line(each.title, 200), wording.printable(each.message)
            commands.issue(level, message, title=title, file=file, line=line if line.isdigit() else None)


def _errors(result: Result) -> Iterator[Annotation]:
    blocking = [entry for entry in failures.of(result) if entry.blocks]
    yield from (_of_entry(entry, result) for entry in blocking)
    if result.verdict != "passed" and not blocking:
        lines = [result.reason, *(stage.advice for stage in result.stages)]
        yield Annotation(wording.subject(result), "\n".join(filter(None, lines)))


def _warnings(result: Result) -> Iterator[Annotation]:
    yield from (_of_entry(entry, result) for entry in failures.of(result) if not entry.blocks and not entry.is_known)
    if notes := wording.known_failures(result):
        yield Annotation(wording.subject(result), "\n".join(notes))


def _of_entry(entry: Entry, result: Result) -> Annotation:
    lines = [entry.title, entry.text, entry.advice, entry.repeat]
    return Annotation(wording.subject(result), "\n".join(filter(None, lines)), entry.place)
