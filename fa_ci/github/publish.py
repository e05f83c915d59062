"""Results on a workflow run's page: the step summary and annotations."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from fa_ci.github import commands
from fa_ci.records.result import Case, Result
from fa_ci.reports import kernels, markdown, wording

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
    where = wording.subject(result)
    blocking = [kernel for kernel in result.kernels if kernel.blocks]
    failures = [case for case in result.tests if case.blocks]
    for kernel in blocking:
        yield Annotation(where, f"{kernels.finding(kernel)}\n{kernels.details(kernel)}", kernel.source)
    yield from (_of_test(case, where) for case in failures)
    if result.verdict != "passed" and not blocking and not failures:
        yield Annotation(where, "\n".join(filter(None, [result.reason, *(stage.advice for stage in result.stages)])))


def _warnings(result: Result) -> Iterator[Annotation]:
    yield from (_of_test(case, wording.subject(result)) for case in result.tests if case.excused)


def _of_test(case: Case, where: str) -> Annotation:
    file = case.id.partition("::")[0]
    line = re.search(rf"^{re.escape(file)}:(\d+):", case.message, re.MULTILINE)
    lines = [f"{wording.failure(case)}: {case.id}", case.message.partition("\n\n")[0], case.advice, case.repeat]
    place = f"{file}:{line[1] if line else ''}" if file.endswith(".py") else ""
    return Annotation(where, "\n".join(filter(None, lines)), place)
