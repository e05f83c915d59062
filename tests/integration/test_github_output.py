import re

from tests.support.github_output import obeyed
from tests.support.helpers import PASSING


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
    assert "::error::forged" in done.stdout
    assert done.last_line[:6] == "FAILED"
    assert (tmp_path / "summary").read_text().startswith("## FAILED: mine on rocm6.0")
