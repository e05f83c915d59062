# GPU architectures. Each can be named by itself or by one of its products.
#   shared_bytes   the most shared memory (LDS on AMD) that Triton may give one block
#   warp_size      the threads of a warp or a wave
#   tensor_memory_columns   where the GPU has tensor memory
#   first_triton   the first release that knows the architecture; older ones abort or guess
#   last_triton    the last one that does, where it has been dropped
#   lacks          of tf32 and bf16 matrix products, fp8, and NVIDIA's tma; by default it has all four
#   fp8_type       torch's name for its e4m3, if that is not float8_e4m3fn
#   device_name, processors, memory_gib   what emulated code is told about the device
# The limits are those of LLVM's AMDGPU features (`AddressableLocalMemorySize`) and of CuTe DSL's `SMEM_CAPACITY_MAP`.
version: 1
targets:
  gfx908:
    {products: [mi100], device_name: AMD Instinct MI100, processors: 120, memory_gib: 32, shared_bytes: 65536, warp_size: 64, lacks: [tf32, fp8, tma]}
  gfx90a:
    {products: [mi210, mi250, mi250x], device_name: AMD Instinct MI250X, processors: 110, memory_gib: 64, shared_bytes: 65536, warp_size: 64, lacks: [tf32, fp8, tma]}
  gfx942:
    {products: [mi300, mi300a, mi300x, mi325x], device_name: AMD Instinct MI300X, processors: 304, memory_gib: 192, shared_bytes: 65536, warp_size: 64, lacks: [tma], fp8_type: float8_e4m3fnuz}
  gfx950:
    {products: [mi350x, mi355x], device_name: AMD Instinct MI355X, processors: 256, memory_gib: 288, shared_bytes: 163840, warp_size: 64, first_triton: 3.3.0, lacks: [tf32, tma]}
  gfx1030:
    {products: [rx6800, rx6900xt, w6800, v620], device_name: AMD Radeon PRO W6800, processors: 30, memory_gib: 32, shared_bytes: 65536, warp_size: 32, last_triton: 3.8.0, lacks: [tf32, fp8, tma]}
  gfx1100:
    {products: [rx7900xt, rx7900xtx, w7800, w7900], device_name: AMD Radeon RX 7900 XTX, processors: 48, memory_gib: 24, shared_bytes: 65536, warp_size: 32, lacks: [tf32, fp8, tma]}
  gfx1101:
    {products: [rx7700xt, rx7800xt, w7700, v710], device_name: AMD Radeon RX 7800 XT, processors: 30, memory_gib: 16, shared_bytes: 65536, warp_size: 32, lacks: [tf32, fp8, tma]}
  gfx1151:
    {products: [radeon8060s, strixhalo], device_name: AMD Radeon 8060S Graphics, processors: 20, memory_gib: 64, shared_bytes: 65536, warp_size: 32, lacks: [tf32, fp8, tma]}
  gfx1200:
    {products: [rx9060, rx9060xt], device_name: AMD Radeon RX 9060 XT, processors: 16, memory_gib: 16, shared_bytes: 65536, warp_size: 32, first_triton: 3.2.0, lacks: [tf32, tma]}
  gfx1201:
    {products: [rx9070, rx9070xt, r9700], device_name: AMD Radeon RX 9070 XT, processors: 32, memory_gib: 16, shared_bytes: 65536, warp_size: 32, first_triton: 3.2.0, lacks: [tf32, tma]}
  gfx1250:
    {products: [mi455x], device_name: AMD Instinct MI455X, processors: 256, memory_gib: 432, shared_bytes: 327680, warp_size: 32, first_triton: 3.6.0, lacks: [tf32, tma]}
  sm_75:
    {products: [t4], device_name: Tesla T4, processors: 40, memory_gib: 16, shared_bytes: 65536, warp_size: 32, lacks: [tf32, bf16, fp8, tma]}
  sm_80:
    {products: [a100, a30], device_name: NVIDIA A100, processors: 108, memory_gib: 80, shared_bytes: 166912, warp_size: 32, lacks: [fp8, tma]}
  sm_86:
    {products: [a10, a10g, a40, a6000, rtx3090], device_name: NVIDIA A10G, processors: 80, memory_gib: 24, shared_bytes: 101376, warp_size: 32, lacks: [fp8, tma]}
  sm_89:
    {products: [l4, l40, l40s, rtx4090], device_name: NVIDIA L40S, processors: 142, memory_gib: 48, shared_bytes: 101376, warp_size: 32, lacks: [tma]}
  sm_90:
    {products: [h100, h200, gh200, h20], device_name: NVIDIA H100, processors: 132, memory_gib: 80, shared_bytes: 232448, warp_size: 32}
  sm_100:
    {products: [b200, gb200], device_name: NVIDIA B200, processors: 148, memory_gib: 180, shared_bytes: 232448, warp_size: 32, tensor_memory_columns: 512, first_triton: 3.3.0}
  sm_103:
    {products: [b300, gb300], device_name: NVIDIA B300, processors: 148, memory_gib: 270, shared_bytes: 232448, warp_size: 32, tensor_memory_columns: 512, first_triton: 3.6.0}
  sm_120:
    {products: [rtx5090, rtxpro6000], device_name: NVIDIA GeForce RTX 5090, processors: 170, memory_gib: 32, shared_bytes: 101376, warp_size: 32, first_triton: 3.3.0}
  sm_121:
    {products: [gb10, dgxspark], device_name: NVIDIA GB10, processors: 48, memory_gib: 128, shared_bytes: 101376, warp_size: 32, first_triton: 3.6.0}
