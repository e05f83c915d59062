from fa_ci.records.result import CodeCheck, Result
from fa_ci.reports import compiled_code


def test_a_configuration_counts_once_by_the_furthest_that_any_process_got():
    checks = [
        CodeCheck("forward", "a", "no-time"),
        CodeCheck("forward", "a", "ran"),
        CodeCheck("backward", "b", "no-time"),
        CodeCheck("backward", "b", "gap", "llvm.amdgcn.new"),
        CodeCheck("backward", "c", "no-time"),
    ]
    counts, gap, late = compiled_code.notes(Result(1, "passed", "p", "k", "host", "emulated", code_checks=checks))
    assert "for 1 of 3 configurations. LLVM's back end and the hardware were not checked." in counts
    assert gap.endswith("1 configuration was not checked, because fa-ci cannot run llvm.amdgcn.new: backward.")
    assert late.endswith("because the budget left no time: backward.")
