"""The JUnit reports of test runners other than pytest."""

import math
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import defusedxml.ElementTree

from fa_ci.errors import PackageError
from fa_ci.records.result import Case, CaseStatus
from fa_ci.records.text import clip

MAX_DEPTH = 100
MAX_BYTES = 256 << 20
_SUITES = ("testsuites", "testsuite")
_STATUSES: dict[str, CaseStatus] = {"failure": "failed", "error": "failed", "skipped": "skipped"}


def read(file: Path) -> Iterator[Case]:
    """Yield the tests, and one more for each suite that has a failure outside them."""
    if file.stat().st_size > MAX_BYTES:
        raise PackageError(f"{file.name} is larger than the limit of {MAX_BYTES:,} bytes.")
    try:
        depth, failed = 0, 0
        failed_at_start: dict[Element, int] = {}
        for event, element in defusedxml.ElementTree.iterparse(file, ("start", "end")):
            if (depth := depth + (1 if event == "start" else -1)) > MAX_DEPTH:
                raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
            if event == "end" and element.tag == "testcase":
                case = _case(element)
                if case.status == "failed":
                    failed += 1
                yield case
                element.clear()
            elif event == "start" and element.tag in _SUITES:
                failed_at_start[element] = failed
            elif element.tag in _SUITES and (own := _failure_of_suite(element, failed - failed_at_start.pop(element))):
                failed += 1
                yield own
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise PackageError(f"{file.name} is no JUnit report that fa-ci can read: {error}.") from None


def _failure_of_suite(suite: Element, failed_tests: int) -> Case | None:
    name = suite.get("name") or "the suite"
    for child in suite:
        if child.tag in ("error", "failure"):
            return Case(name, "failed", message=clip(f"{child.get('message', '')}\n\n{child.text or ''}".strip()))
    if not failed_tests and any(suite.get(count, "0").strip("0. ") for count in ("errors", "failures")):
        return Case(name, "failed", message="the suite counts errors or failures, and names no test that has one")
    return None


def _case(element: Element) -> Case:
    name = "::".join(filter(None, (element.get("classname"), element.get("name"))))
    detail = next((child for tag in _STATUSES for child in element.findall(tag)), None)
    try:
        seconds = float(element.get("time", "0").replace(",", ""))
    except ValueError:
        seconds = 0.0
    seconds = seconds if math.isfinite(seconds) else 0.0
    if detail is None:
        return Case(name, "skipped" if element.get("status") in ("notrun", "disabled") else "passed", seconds=seconds)
    message = f"{detail.get('message', '')}\n\n{detail.text or ''}".strip()
    return Case(name, _STATUSES[detail.tag], seconds=seconds, message=clip(message))
