# What is checked. flash-attention's switch and paths differ by commit, and a wrong switch
# silently selects another back end, so each era has its own entry.
version: 1
packages:
  fa-kernels:
    description: The bundled Triton kernels
    source: {path: ../kernels}
    module: fa_kernels
    api: flash-attn
    required: all
    compile: python tests/launches.py
    tests:
      kernels: pytest tests --ignore tests/test_serving.py

  fa-kernels-serving:
    extends: fa-kernels
    description: The same with what they have beyond flash-attn's interface
    required: [all, sinks, value-dim, freed-pages, mla-decode, fp8]
    tests:
      serving: pytest tests/test_serving.py

  fa-kernels-portable:
    extends: fa-kernels
    description: The same without their Hopper path
    env: {FA_KERNELS_HOPPER: 0}

  rocm-flash-attention:
    description: ROCm/flash-attention as it was in October 2024, when its AMD workflow was merged
    source: {git: "https://github.com/ROCm/flash-attention", ref: b2a2dff566a6ad67ce0c56875b5f47242890a2f4}
    requires: [einops, matplotlib, ninja, packaging, pandas, psutil, wheel]
    module: flash_attn
    env:
      FLASH_ATTENTION_USE_TRITON_AMD: TRUE
      FLASH_ATTENTION_AUTOTUNE: 0
      BUILD_TARGET: rocm
      FLASH_ATTENTION_FORCE_BUILD: TRUE      # else a release wheel is fetched, by version and not by commit
      FLASH_ATTENTION_SKIP_CUDA_BUILD: TRUE  # the Triton back end has no extension, whatever torch is at hand
    compile: &forward-and-backward
      - |
        python -c '
        import torch
        from flash_attn import flash_attn_func
        for dim in (64, 128, 256):
            q, k, v = torch.randn(3, 1, 1024, 4, dim, device="cuda", dtype=torch.float16, requires_grad=True)
            flash_attn_func(q, k, v, causal=True).backward(torch.randn_like(q))'
      - tests
    budget: 5m                               # the whole takes hours on a GPU
    explore: true
    tests:
      api: pytest tests/test_flash_attn_triton.py
      kernels: pytest flash_attn/flash_attn_triton_amd/test.py
    benches:
      kernels: {run: python flash_attn/flash_attn_triton_amd/bench.py, parser: triton}

  rocm-flash-attention-main:
    extends: rocm-flash-attention
    description: ROCm/flash-attention's main_perf. For its main, drop the suite `kernels`, which lacks its fp8 functions
    source: {git: "https://github.com/ROCm/flash-attention", ref: main_perf}
    requires: [einops, matplotlib, ninja, packaging, pandas, psutil, tabulate, wheel]
    env:
      FLASH_ATTENTION_TRITON_AMD_ENABLE: TRUE
      FLASH_ATTENTION_TRITON_AMD_AUTOTUNE: 0
    tests:
      api: pytest tests/test_flash_attn_triton_amd.py
    benches:
      kernels:                               # the script sets these switches itself, and stops if it finds them
        run: >-
          env -u FLASH_ATTENTION_TRITON_AMD_ENABLE -u FLASH_ATTENTION_TRITON_AMD_AUTOTUNE
          python flash_attn/flash_attn_triton_amd/bench.py
          -benchmark_fn flash_attn_func flash_attn_varlen_func flash_attn_with_kvcache

  flash-attn-2.7.2:
    extends: rocm-flash-attention
    description: The published flash-attn 2.7.2.post1, on its Triton back end for AMD
    source: {pypi: flash-attn==2.7.2.post1}
    env: {FLASH_ATTENTION_TRITON_AMD_ENABLE: TRUE}
    tests:
      api: null                              # not in the source release

  flash-attn-2.7.2-conformance:
    extends: flash-attn-2.7.2
    description: The conformance suite on flash-attn 2.7.2.post1's Triton back end
    api: flash-attn
    compile: false
    budget: none
    explore: false
    tests: {kernels: null}
    benches: {kernels: null}

  flash-attn-2.8.3-conformance:
    extends: flash-attn-2.7.2-conformance
    description: The same on flash-attn 2.8.3, which asks for Triton 3.2
    source: {pypi: flash-attn==2.8.3}

  flash-attention-rocm:
    description: Today's flash-attention on ROCm, with AITER's Triton kernels
    source: {git: "https://github.com/Dao-AILab/flash-attention", ref: main, submodules: true}
    requires: [einops, matplotlib, ninja, packaging, pandas, psutil, wheel]
    module: flash_attn
    job_memory: 9g
    env:
      FLASH_ATTENTION_TRITON_AMD_ENABLE: TRUE
      FLASH_ATTENTION_TRITON_AMD_AUTOTUNE: 0
      FLASH_ATTENTION_FORCE_BUILD: TRUE
      BUILD_TARGET: rocm
      AITER_USE_SYSTEM_TRITON: 1             # else installing it replaces the pinned Triton
      AITER_TRITON_ONLY: 1
    compile: *forward-and-backward
    budget: 5m
    tests:
      api: pytest tests/test_flash_attn_triton_amd.py
    benches:
      mha:                                   # it imports from AITER's root, and `aiter.dtypes`, which the switch hides
        run: >-
          cd third_party/aiter && env -u AITER_TRITON_ONLY
          python -m op_tests.op_benchmarks.triton.bench_mha -impl dao_ai
        parser: triton

  flash-attention-cute:
    description: The CuTe DSL benchmark as PyTorch's B200 workflow ran it. It imports the flash-attn of NGC's images
    # v2.8.3: this CuTe DSL suits only commits of mid 2025.
    source: {git: "https://github.com/Dao-AILab/flash-attention", ref: 060c9188beec3a8b62b33a3bfa6d5d2d44975fab, submodules: true}
    requires: [einops, nvidia-cutlass-dsl==4.1.0]
    # That file would import FlashAttention-2's extension, which is not built.
    install: truncate --size 0 flash_attn/__init__.py
    env: {PYTHONPATH: .}
    module: flash_attn.cute
    benches:
      attention:
        run: nvidia-smi && python benchmarks/benchmark_attn.py
        parser: flash-attn
        repeat: 3
        peers: [FA2, FA3, FAv2, FAv3]        # an image's own, if it has them

  flash-attention-cute-main:
    extends: flash-attention-cute
    description: The CuTe DSL benchmark on today's flash-attention
    source: {git: "https://github.com/Dao-AILab/flash-attention", ref: main, submodules: true}
    requires: [einops, "nvidia-cutlass-dsl>=4.6.2"]
    install: truncate --size 0 flash_attn/__init__.py && pip install ./flash_attn/cute
    compile: &cute-forward-and-backward |
      python -c '
      import torch
      from flash_attn.cute import flash_attn_func
      for dim in (64, 128):
          q, k, v = torch.randn(3, 1, 1024, 4, dim, device="cuda", dtype=torch.bfloat16, requires_grad=True)
          flash_attn_func(q, k, v, causal=True)[0].backward(torch.randn_like(q))'

  flash-attn-4:
    description: The published FlashAttention-4, in CuTe DSL
    source: {pypi: flash-attn-4==4.0.0b43}
    requires: [apache-tvm-ffi, einops, nvidia-cutlass-dsl==4.9.0, quack-kernels==0.6.5, torch-c-dlpack-ext]
    module: flash_attn.cute
    compile: *cute-forward-and-backward

  flash-attn-4-conformance:
    extends: flash-attn-4
    description: The same under the conformance suite and the microbenchmark, which need a GPU
    api: flash-attn-4

  sdpa-flash:
    description: PyTorch's flash back end
    source: {path: adapters}
    module: torch_backends.flash
    api: sdpa
  sdpa-efficient: {extends: sdpa-flash, description: PyTorch's memory-efficient back end, module: torch_backends.efficient}
  sdpa-cudnn: {extends: sdpa-flash, description: PyTorch's cuDNN back end, module: torch_backends.cudnn}
  sdpa-flex: {extends: sdpa-flash, description: Compiled FlexAttention, module: torch_backends.flex}

  pytorch:
    description: PyTorch from source, with each of its fused attention back ends on and off
    source: {git: "https://github.com/pytorch/pytorch", ref: main, submodules: true}
    wheel: |
      if [ -n "$PYTORCH_ROCM_ARCH" ]; then python tools/amd_build/build_amd.py || exit; fi
      cudnn=$(python -c 'import nvidia.cudnn as found; print(found.__path__[0])' 2>/dev/null) || true
      if [ -n "$cudnn" ]; then  # PyTorch's images have no other, and its build would go on without one
        export CUDNN_INCLUDE_DIR="$cudnn/include" CUDNN_LIBRARY="$(ls "$cudnn"/lib/libcudnn.so* | head -n 1)"
      fi
      pip wheel --verbose --no-build-isolation --no-deps --wheel-dir "$FA_CI_WHEELS" .
    # In its checkout, `import torch` would find the source.
    install: pip install --no-deps --ignore-installed "$FA_CI_WHEELS"/*.whl && rm -rf torch torchgen functorch third_party .git
    env: {BUILD_TEST: 0}
    flags:
      USE_FLASH_ATTENTION: {values: [1, 0], probe: env -u FA_CI_EMULATION python -m fa_ci.worker.torch_build flash}
      USE_MEM_EFF_ATTENTION: {values: [1, 0], probe: env -u FA_CI_EMULATION python -m fa_ci.worker.torch_build efficient}
    job_memory: 8g
    timeouts: {install: 43200}
    module: torch.nn.functional
    api: sdpa

  pytorch-attention:
    extends: pytorch
    description: PyTorch from source with all of its attention back ends for CUDA, for the microbenchmark
    flags:
      USE_FLASH_ATTENTION: {values: [1]}
      USE_MEM_EFF_ATTENTION: {values: [1]}
      USE_CUDNN: {values: [1], probe: env -u FA_CI_EMULATION python -m fa_ci.worker.torch_build cudnn}
