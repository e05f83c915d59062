import pytest
from hypothesis import given
from hypothesis import strategies as st

from fa_ci.analysis.compare import compare
from fa_ci.records.result import Kernel
from fa_ci.reports import differences
from tests.support.reports import result_with


@pytest.mark.parametrize(("code", "ending"), [("a", "-> False, the same instructions"), ("b", "-> False")])
def test_a_new_setting_may_leave_the_instructions_alone(code, ending):
    before, after = (
        result_with(kernels=[Kernel("k", "gfx942", "3.6.0", 1, 2, "fits", settings=settings, code=digest)])
        for settings, digest in (({}, "a"), ({"APART": "False"}, code))
    )
    ((change,),) = compare(before, after).kernels.values()
    assert differences._kernel_change(change).endswith(ending)


@given(
    st.data(),
    st.lists(
        st.tuples(st.sampled_from(["a", "b"]), st.sampled_from(["sm_90", "gfx942"]), st.integers(1, 4)), unique=True
    ),
)
def test_compare_finds_the_one_kernel_that_changed_in_any_order(data, keys):
    def kernels(spills):
        made = [Kernel(name, arch, "3.6.0", 1, 2, "fits", settings={"n": str(n)}, spills=0) for name, arch, n in keys]
        made.append(Kernel("c", "gfx950", "3.6.0", 1, 2, "fits", spills=spills))
        return result_with(kernels=data.draw(st.permutations(made)))

    changes = [change for each in compare(kernels(0), kernels(40)).kernels.values() for change in each]
    assert [(change.before.spills, change.after.spills) for change in changes] == [(0, 40)]
