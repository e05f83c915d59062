"""An H100 that runs nothing, below Triton's real JIT and launcher. Its tensors are on the CPU."""

import ctypes
import os
import subprocess
import tempfile
from pathlib import Path

import torch
import triton
from triton.backends.nvidia import driver

_FOLDER = tempfile.TemporaryDirectory()


def install():
    """Return the loaded stand-in for libcuda."""
    source, library = Path(__file__).with_name("libcuda.c"), Path(_FOLDER.name, "libcuda.so.1")
    headers = Path(driver.__file__).with_name("include")
    options = ["-O2", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", f"-I{headers}"]
    subprocess.run(["cc", *options, source, "-o", library], check=True)
    os.environ["TRITON_LIBCUDA_PATH"] = _FOLDER.name
    loaded = ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL)

    torch.Tensor.is_cuda = True
    torch.cuda.current_device = lambda: None  # which is the index of a CPU tensor's device
    active = driver.CudaDriver()
    active.get_current_device = lambda: 0
    active.get_current_stream = lambda device: 7
    active.get_device_capability = lambda device: (9, 0)
    triton.runtime.driver.set_active(active)

    from fa_kernels import device, tiles

    h100 = tiles.Gpu("cuda", "sm_90", 132)
    device.gpu_of = lambda where: h100
    return loaded
