"""`junit.xml`, for CI systems."""

from collections import defaultdict
from collections.abc import Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from fa_ci.analysis.findings import describe
from fa_ci.records.result import Case, Finding, Result
from fa_ci.reports import findings, wording

_TAGS = {"failed": "failure", "crashed": "error", "timeout": "error", "error": "error", "passed": None}


def render(*results: Result) -> str:
    root = Element("testsuites", name="fa-ci")
    for result in results:
        suites: dict[str, list[Case]] = defaultdict(list)
        for case in result.tests:
            suites[case.suite].append(case)
        # The stages and the verdict are cases too: a run that fails with no failed test must not look green.
        steps = [(stage.name, stage.status, stage.seconds, stage.reason) for stage in result.stages]
        _add_suite(root, result, "stages", [*steps, ("verdict", result.verdict, 0.0, result.reason)])
        if result.findings:
            _add_suite(root, result, "findings", [_as_case(finding) for finding in result.findings])
        for name, cases in suites.items():
            _add_suite(
                root,
                result,
                name,
                [
                    (case.id, wording.failure(case) if case.excused else case.status, case.seconds, case.message)
                    for case in cases
                ],
            )
    for total in ("tests", "failures", "errors", "skipped"):
        root.set(total, str(sum(int(suite.attrib[total]) for suite in root)))
    return ElementTree.tostring(root, encoding="unicode", xml_declaration=True) + "\n"


def _as_case(finding: Finding) -> tuple[str, str, float, str]:
    status = "failed" if finding.blocks else "tolerated"
    return f"{finding.kernel}: {describe(finding)}", status, 0.0, findings.details(finding)


def _add_suite(root: Element, result: Result, name: str, cases: Sequence[tuple[str, str, float, str]]) -> None:
    # The device is in every name, so that an emulated test never shares a history with one on a GPU.
    title = wording.printable(
        ".".join(filter(None, [result.package, result.platform, result.variant, result.device, name]))
    )
    suite = SubElement(root, "testsuite", name=title, tests=str(len(cases)))
    properties = SubElement(suite, "properties")
    facts = {"engine": result.engine, "device": result.device, **wording.environment(result)}
    if known := wording.known_count([result]):
        facts["Known failures"] = known.removeprefix("; ")
    for key, value in facts.items():
        SubElement(properties, "property", name=key, value=wording.printable(value))
    tags = [_TAGS.get(status, "skipped") for _, status, _, _ in cases]
    for (case, status, seconds, message), tag in zip(cases, tags, strict=True):
        element = SubElement(suite, "testcase", classname=title, name=wording.printable(case), time=f"{seconds:.3f}")
        if tag:
            detail = SubElement(element, tag, type=status, message=wording.first_line(message) or status)
            detail.text = wording.printable(message)
    for total, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(total, str(tags.count(tag)))
