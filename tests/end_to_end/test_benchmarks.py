import pytest

from tests.support.bench import verdicts, with_bench


def test_a_slowdown_against_the_base_is_measured_again_and_fails(project):
    with_bench(project, 2.0).commit({})
    done = with_bench(project, 2.2).run("--stage bench --against HEAD", "cpu")
    assert done.code == 1
    assert verdicts(done) == {"b: =steady": "unchanged", "b: moving": "slower"}
    assert done.result["changes"][1]["measured_again"]
    assert done.result["changes"][1]["slowdown"] == pytest.approx(0.1, abs=0.003)
    assert "moving" in done.last_line
    assert "2.2" in (project.root / "bench.py").read_text()
