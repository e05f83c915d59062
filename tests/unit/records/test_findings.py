from hypothesis import given
from hypothesis import strategies as st

from fa_ci.records.findings import Layout


@given(st.lists(st.integers(2, 9), min_size=1, max_size=4), st.randoms(), st.integers(0, 5))
def test_an_offset_is_named_by_its_index_in_any_layout(shape, chance, padding):
    strides, step = [0] * len(shape), 1
    for axis in chance.sample(range(len(shape)), len(shape)):
        strides[axis], step = step, step * shape[axis] + padding
    index = [chance.randrange(size) for size in shape]
    layout = Layout(name="K", start=4096, size=10**6, address=4096 + 64, shape=shape, strides=strides, itemsize=2)
    offset = 64 + 2 * sum(at * stride for at, stride in zip(index, strides, strict=True))
    assert layout.element_at(offset) == f"K{index} of shape {shape}"
