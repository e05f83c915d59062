import json

from tests.support.helpers import ROOT
from tests.support.sanitizer import TWINS, check_twins, with_kernels


def test_each_fault_is_found_and_no_sound_kernel_is_blamed(project, own_python):
    done = with_kernels(project).fa_ci(f"sanitize --out {{out}} -- {TWINS}")
    assert done.code == 1
    assert len(done.statuses) > 80
    check_twins(done)
    (of_parts,) = (each for each in done.result["findings"] if each["kernel"] == "three_parts")
    assert of_parts["count"] == 7  # one for each of torch's operations

    on_an_h100 = json.loads((ROOT / "tests/outputs/bounds-h100.json").read_text())["strays"]
    here = {each["test"]: each["statement"] for each in done.result["findings"] if each["kind"] == "out-of-bounds"}
    differences = [test for test, statement in on_an_h100.items() if here.get(test) != statement]
    assert differences == ["bounds.py::test_descriptor_of_a_larger_shape[faulty]"]  # compute-sanitizer misses TMA's
