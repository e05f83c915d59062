"""Known signatures in logs, each with its cause and the next step. The first that matches wins."""

import re
from collections.abc import Iterable

_SIGNATURES = {
    r"out of resource: (shared memory|tensor memory|threads)|OutOfResources": (
        "A kernel needs more of the GPU than one block can have. Lower num_stages or the tile size for this "
        "architecture; `fa-ci check --arch ARCH -- COMMAND` names the nearest setting that fits."
    ),
    r"contains names that are not kernel arguments": (
        "The package's `triton.autotune` names something that is no argument of its kernel. Triton ignored that "
        "before 3.9, and now refuses it at import. Mend the name in the package."
    ),
    r"aotriton/[\w/]+\.h'?:? (file not found|No such file)": (
        "The build includes AOTriton's headers, and AOTriton is left out when USE_FLASH_ATTENTION and "
        "USE_MEM_EFF_ATTENTION are both off. Guard the include, or turn one of them on."
    ),
    r"undefined symbol: _?_Z\w*?(3c10|2at|5torch|6caffe2)": (
        "An extension was built against another torch. Build it from source with --no-build-isolation, and "
        "keep it from fetching a prebuilt wheel (FLASH_ATTENTION_FORCE_BUILD=TRUE for flash-attention)."
    ),
    r"llvm-builds/[\s\S]{0,8000}?(HTTP Error|returned error:) 40[349]|Public access is not permitted on this storage": (
        "The LLVM build that this Triton commit downloads has been withdrawn. Pin a release or a later commit, or "
        "build that LLVM and name it in LLVM_SYSPATH."
    ),
    r"(CUDA|HIP)( error:)? out of memory|OutOfMemoryError|hipErrorOutOfMemory|CUBLAS_STATUS_ALLOC_FAILED": (
        "The GPU ran out of memory. Look for another process on it, or make the case smaller."
    ),
    r"\bMemoryError|std::bad_alloc|Cannot allocate memory|can't allocate memory|ran out of memory"
    r"|Killed signal terminated program": (
        "The machine ran out of memory. Lower MAX_JOBS or the number of test workers, or use a larger machine."
    ),
    r"uncorrectable ECC error|fallen off the bus|GPU Hang|HW Exception by GPU|GPU is lost": (
        "The GPU itself failed. Take the runner out of service, and look at dmesg."
    ),
    r"illegal memory access|misaligned address|illegal instruction was encountered|device-side assert"
    r"|unspecified launch failure|Memory access fault by GPU|HSA_STATUS_ERROR_(MEMORY|EXCEPTION)|the GPU faulted": (
        "A kernel faulted on the GPU, most often by reading or writing out of bounds. Repeat the test alone with "
        "CUDA_LAUNCH_BLOCKING=1 and compute-sanitizer, or AMD_SERIALIZE_KERNEL=3 on AMD."
    ),
}


def advice(text: str) -> str:
    """Return the advice for the first signature in `text`, or nothing if it has none."""
    return next((words for pattern, words in _SIGNATURES.items() if re.search(pattern, text)), "")


def missing_modules(texts: Iterable[str]) -> list[str]:
    found = (name for text in texts for name in re.findall(r"ModuleNotFoundError: No module named '([\w.]+)'", text))
    return list(dict.fromkeys(found))


def lack_of_modules(texts: Iterable[str]) -> str:
    names = missing_modules(texts)[:5]
    return f"there is no module {' or '.join(names)}. Add what provides it to `requires`" if names else ""
