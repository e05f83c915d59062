# Named sets of jobs. A row with no package stands for each of yours, or else for the bundled kernels.
# Where rows name the repository, only they count. A matrix of yours replaces the one of the same name.
version: 1
matrices:
  pr:
    - {platform: [rocm6.0, cuda12.8], shards: 2}
    - repository: ROCm/flash-attention
      platform: rocm6.4
      triton: 3.3.0  # what its own workflows install
      package: rocm-flash-attention-main
      budget: 11h
      shards: 4
      timeout_minutes: 720

  nightly:
    - {platform: [rocm6.0, rocm6.1, rocm6.4, rocm7.2, rocm10.0, cuda12.8, cuda13.0, cuda13.2], tier: full, shards: 2, timeout_minutes: 360}
    - repository: ROCm/flash-attention
      platform: rocm6.4
      triton: 3.3.0
      package: rocm-flash-attention-main
      tier: full
      budget: 11h
      shards: 4
      timeout_minutes: 720

  # PyTorch's daily B200 job: on today's flash-attention, and on the commit that suits its CuTe DSL 4.1.0.
  benchmark:
    - {platform: ngc25.06, package: flash-attention-cute, stages: bench}
    - {platform: ngc25.09, package: flash-attention-cute-main, stages: bench}

  # PyTorch's attention microbenchmark.
  microbenchmark:
    - {platform: cuda13.2, arch: [sm_80, sm_90, sm_100], stages: bench, grids: pytorch, shards: 4, timeout_minutes: 500}
    - repository: pytorch/pytorch  # the workflow's own commit, built once
      platform: cuda13.2
      triton: 3.9.0  # keep it at the checkout's .ci/docker/triton_version.txt, or FlexAttention's times are not PyTorch's
      package: pytorch-attention
      arch: [sm_80, sm_90, sm_100]
      stages: bench
      grids: pytorch
      shards: 4
      timeout_minutes: 500

  # PyTorch with each combination of its attention build options.
  pytorch:
    - {platform: [rocm7.2, cuda13.2], arch: [gfx942, sm_90], package: pytorch, stages: test, timeout_minutes: 900}
