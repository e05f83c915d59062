"""What a run writes for the runner: groups, annotations, outputs and the summary."""

import io
import itertools
import re

from hypothesis import given
from hypothesis import strategies as st

from fa_ci.github import commands, publish
from fa_ci.records.result import BenchOutput
from fa_ci.reports import markdown
from fa_ci.reports.overview import Overview
from tests.helpers import PASSING
from tests.test_reports import result_with


def obeyed(output):
    """The commands that GitHub's runner would carry out."""
    found, stopped = [], None
    for line in re.split(r"\r\n|\r|\n", output):
        if stopped:
            stopped = None if line.strip() == f"::{stopped}::" else stopped
        elif line.lstrip().startswith("::stop-commands::"):
            stopped = line.rpartition("::")[2]
        elif line.lstrip().startswith("::") or "##[" in line:
            found.append(line)
    return found


@given(st.lists(st.sampled_from([":", "::error::", "#", "#[x]", " ", "\u2003", "\r", "\n", "a", "::stop-commands::a"])))
def test_no_text_passes_for_a_command_however_it_is_cut(pieces):
    stream = io.StringIO()
    guard = commands.Guard(stream)
    for piece in pieces:
        guard.write(piece)
    commands.issue("notice", "50%\n::error::x", stream=guard, title="a,b::c")
    assert obeyed(stream.getvalue()) == ["::notice title=a%2Cb%3A%3Ac::50%25%0A::error::x"]


def test_a_package_cannot_speak_for_the_workflow(project, tmp_path):
    loud = """
        import os
        def test_loud():
            print("::add-mask::a\\n  ::error::forged\\nsome ##[error]forged")
            assert "GITHUB_STEP_SUMMARY" not in os.environ
            raise ValueError("first\\n::warning::forged")
    """
    project.write({"tests/test_a.py": loud, "tests/test_b.py": PASSING}).configure()
    done = project.run(GITHUB_ACTIONS="true", GITHUB_STEP_SUMMARY=str(tmp_path / "summary"))
    *groups, annotation = obeyed(done.stdout) + obeyed(done.stderr)
    stages = ("image", "install", "verify", "compile", "test", "bench")
    assert groups == [line for name in stages for line in (f"::group::{name}", "::endgroup::")]
    assert re.match(r"::error title=mine on rocm6.0%2C.*,file=tests/test_a.py,line=6::failed: .*ValueError", annotation)
    assert ("::error::forged" in done.stdout, done.last_line[:6]) == (True, "FAILED")
    assert (tmp_path / "summary").read_text().startswith("## FAILED: mine on rocm6.0")


def test_the_summary_keeps_within_its_limit_and_keeps_its_verdict(tmp_path, monkeypatch):
    file = tmp_path / "summary"
    file.write_text("x" * 300_000)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(file))
    results = [result_with("a", bench_outputs=[BenchOutput("big", "é" * 64_000)]) for _ in range(20)]
    publish.summarise(markdown.parts(Overview(results)))
    text = file.read_text().lstrip("x")
    assert 900_000 < file.stat().st_size <= 1 << 20
    assert (text[:10], text.count("```") % 2, "shortened" in text) == ("## FAILED:", 0, True)


@given(st.text())
def test_an_output_holds_any_text(value):
    lines = iter(commands.outputs({"a": value, "b": "last"}).split("\n"))
    name, mark, rest = re.match(r"(\w+)(=|<<)(.*)", next(lines), re.DOTALL).groups()
    read = rest if mark == "=" else "\n".join(itertools.takewhile(lambda line: line != rest, lines))
    assert (name, read, next(lines)) == ("a", value, "b=last")
