"""Emulation against the answers that an H100 gave: for Triton's operations, and for published packages."""

import json
import re
import shutil

import pytest

from tests.support.helpers import PROGRAMS, ROOT

OUTPUTS = ROOT / "tests/outputs"


@pytest.mark.parametrize(
    ("triton", "recording", "same"),
    [
        pytest.param("3.1.0", "h100-3.1.0", 1361, marks=pytest.mark.slow),
        pytest.param("3.2.0", "h100-3.2.0", 1357, marks=pytest.mark.slow),
        ("3.6.0", "h100-3.6.0", 1359),
        ("3.6.0", "h100-3.6.0-supplement", 445),
        pytest.param("3.9.0", "h100-3.9.0", 1359, marks=pytest.mark.slow),
    ],
)
def test_every_difference_from_an_h100_is_in_the_manual(project, triton, recording, same):
    comparing = f"python {PROGRAMS}/operations/compare.py {OUTPUTS}/operations/{recording}.json.xz"
    done = project.configure().fa_ci(f"shell --platform cuda13.0 --arch sm_90 --triton {triton} -- {comparing}")
    # Up to 3.2, an offset of uint8 is taken for a signed one. That crashes the GPU, and is a stray read here.
    strays = triton in ("3.1.0", "3.2.0")
    assert (done.code, "tl.load(X + i.to(tl.uint8))" in done.stderr) == (int(strays), strays), done.output
    counts = json.loads(done.last_line)
    assert counts.pop("same") >= same
    rows = re.findall(r"^\| (.+?) \|", (ROOT / "docs/emulation.md").read_text(), re.MULTILINE)
    assert set(counts) <= set(rows)


@pytest.mark.slow
def test_published_functions_get_the_verdicts_of_an_h100(project):
    shutil.copytree(PROGRAMS / "published", project.root, dirs_exist_ok=True)
    published = "fla-core==0.6.2 liger-kernel==0.8.7 sageattention==1.0.6 vllm==0.35.0"
    project.configure(source=".", requires=["einops", "packaging"], install=f"pip install --no-deps {published}")
    done = project.run("--arch sm_90 --stage test", "cuda13.0")
    found = {case["id"]: case["status"] for case in done.result["tests"]}
    assert found == json.loads((OUTPUTS / "published-h100.json").read_text())["verdicts"], done.output
    # SageAttention's causal loop runs to the end of the query's tile, and loads a scale for keys that do not exist.
    errors = {each["statement"] for each in done.result["findings"] if each["severity"] == "error"}
    assert errors == {"k_scale = tl.load(K_scale_ptr)"}
