import pytest

from fa_ci.records.ownership import is_the_packages_file


@pytest.mark.parametrize(
    ("file", "is_the_packages"),
    [
        ("/env/lib/python3.11/site-packages/aiter/ops/triton/attention.py", True),
        ("/home/me/torch/my_kernels/attention.py", True),
        ("/env/lib/python3.11/site-packages/triton/runtime/jit.py", False),
        ("/usr/lib/python3/dist-packages/_pytest/python.py", False),
        ("/usr/lib/python3.11/threading.py", False),
        ("/cache/worker/fa_ci/worker/boot.py", False),
    ],
)
def test_only_the_top_of_an_import_says_whose_a_file_is(file, is_the_packages):
    assert is_the_packages_file(file) == is_the_packages
