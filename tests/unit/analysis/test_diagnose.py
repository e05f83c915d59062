import pytest

from fa_ci.analysis import diagnose


@pytest.mark.parametrize(
    ("log", "words"),
    [
        ("out of resource: shared memory, Required: 81920, Hardware limit: 65536.", "num_stages"),
        ("ValueError: key contains names that are not kernel arguments: HQ.", "Mend the name in the package"),
        ("fatal error: aotriton/dtypes.h: No such file or directory", "AOTriton"),
        ("fatal error: 'aotriton/dtypes.h' file not found", "AOTriton"),
        ("ImportError: x.so: undefined symbol: _ZN3c105ErrorC2ENS_14SourceLocationESs", "another torch"),
        ("downloading https://host/llvm-builds/llvm-1.tar.gz ...\nerror: HTTP Error 409: Conflict", "withdrawn"),
        ("torch.OutOfMemoryError: HIP out of memory. Tried to allocate 2 GiB", "GPU ran out"),
        ("c++: fatal error: Killed signal terminated program cc1plus", "MAX_JOBS"),
        ("CUDA error: an illegal memory access was encountered", "out of bounds"),
        ("Memory access fault by GPU node-2 on address 0x7f", "out of bounds"),
        ("CUDA error: uncorrectable ECC error encountered", "out of service"),
    ],
)
def test_known_signatures(log, words):
    assert words in diagnose.advice(f"before\n{log}\nafter")
    assert diagnose.advice("undefined symbol: my_function\nHTTP Error 404") == ""
