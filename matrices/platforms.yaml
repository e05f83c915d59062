# Where packages are checked. Under emulation, tests see the first of `archs`.
version: 1
platforms:
  rocm6.0:
    description: ROCm/flash-attention's AMD workflow
    vendor: rocm
    archs: [gfx90a, gfx942]
    image: rocm/pytorch:rocm6.0.2_ubuntu22.04_py3.10_pytorch_2.1.2
    # No release equals this commit, which lies between 3.1.0 and 3.2.0 and calls itself 3.0.0.
    triton: {commit: 2e9f2c2d20601c24b91a4c32a7b97ad1f8a55d88, stand_in: 3.1.0}
    container:
      devices: [/dev/kfd, /dev/dri]
      security_opt: [seccomp=unconfined]
      groups: [video]
      user: root

  rocm6.1:
    extends: rocm6.0
    description: ROCm 6.1, torch 2.1.2
    image: rocm/pytorch:rocm6.1_ubuntu22.04_py3.10_pytorch_2.1.2
    triton: 3.1.0

  rocm6.4:
    extends: rocm6.0
    description: ROCm 6.4, torch 2.6
    archs: [gfx942, gfx90a]
    image: rocm/pytorch:rocm6.4.1_ubuntu24.04_py3.12_pytorch_release_2.6.0
    triton: {release: image, stand_in: 3.2.0}
    container: {shm_size: 8g}

  rocm7.2:
    extends: rocm6.4
    description: ROCm 7.2, torch 2.10
    archs: [gfx942, gfx90a, gfx950]
    image: rocm/pytorch:rocm7.2.4_ubuntu24.04_py3.12_pytorch_release_2.10.0
    triton: {release: image, stand_in: 3.6.0}

  rocm10.0:
    extends: rocm7.2
    description: ROCm 10.0 from Python wheels, torch 2.13
    image: rocm/pytorch:rocm10.0_ubuntu26.04_py3.14_pytorch_release_2.13.0
    triton: {release: image, stand_in: 3.7.1}

  cuda12.8:
    description: CUDA 12.8, torch 2.9
    vendor: cuda
    archs: [sm_80, sm_90, sm_100]
    image: pytorch/pytorch:2.9.1-cuda12.8-cudnn9-devel
    triton: 3.5.1
    container: {gpus: all, shm_size: 8g}

  cuda13.0:
    extends: cuda12.8
    description: CUDA 13.0, torch 2.10
    archs: [sm_90, sm_80, sm_100, sm_120]
    image: pytorch/pytorch:2.10.0-cuda13.0-cudnn9-devel
    triton: 3.6.0

  cuda13.2:
    extends: cuda13.0
    description: CUDA 13.2, torch 2.13
    image: pytorch/pytorch:2.13.0-cuda13.2-cudnn9-devel
    triton: 3.7.1

  ngc25.06:
    description: PyTorch's daily B200 benchmark
    vendor: cuda
    archs: [sm_100]
    image: nvcr.io/nvidia/pytorch:25.06-py3
    vendor_version: 12.9.1
    torch_version: 2.8.0
    triton: {release: image, stand_in: 3.3.1}
    container:
      gpus: all
      env: {NVIDIA_DRIVER_CAPABILITIES: all}
      ipc: host
      ulimits: {memlock: -1, stack: 67108864}
      security_opt: [seccomp=unconfined]
      shm_size: 4g

  ngc25.09:
    extends: ngc25.06
    description: PyTorch's daily B200 benchmark, as it runs today
    image: nvcr.io/nvidia/pytorch:25.09-py3
    vendor_version: "13.0"
    torch_version: 2.9.0
    triton: {release: image, stand_in: 3.4.0}
    container: {privileged: true}

  cpu:
    description: Natively on the CPU; Triton kernels are emulated
    vendor: cpu
    image: python:3.11-slim-bookworm
    triton: 3.6.0

  native:
    description: This machine's Python and GPU as they are
    vendor: native
