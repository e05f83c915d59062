from fa_ci.github import publish
from fa_ci.records.result import BenchOutput
from fa_ci.reports import markdown
from fa_ci.reports.overview import Overview
from tests.support.reports import result_with


def test_the_summary_keeps_within_its_limit_and_keeps_its_verdict(tmp_path, monkeypatch):
    file = tmp_path / "summary"
    file.write_text("x" * 300_000)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(file))
    results = [result_with("a", bench_outputs=[BenchOutput("big", "é" * 64_000)]) for _ in range(20)]
    publish.summarise(markdown.parts(Overview(results)))
    text = file.read_text().lstrip("x")
    assert 900_000 < file.stat().st_size <= 1 << 20
    assert text[:10] == "## FAILED:"
    assert text.count("```") % 2 == 0
    assert "shortened" in text
