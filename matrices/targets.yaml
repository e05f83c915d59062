# GPU architectures. Each can be named by itself or by one of its products.
#   shared_bytes   the most shared memory (LDS on AMD) that Triton may give one block
#   warp_size      the threads of a warp or a wave
#   tensor_memory_columns   where the GPU has tensor memory
#   first_triton   the first release that knows the architecture; older ones abort or guess
#   last_triton    the last one that does, where it has been dropped
#   lacks          of tf32 and bf16 matrix products, fp8, and NVIDIA's tma; by default it has all four
#   fp8_type       torch's name for its e4m3, if that is not float8_e4m3fn
#   is_integrated  most of its memory is the host's
#   features       what follows the architecture in the name that AMD's runtime gives it
#   instruction_set   of an AMD GPU whose compiled code fa-ci can run on the CPU
# The other keys are what emulated code is told about the device. Those of sm_90 are an H100's own answers, and the rest
# are nominal.
# The limits are those of LLVM's AMDGPU features (`AddressableLocalMemorySize`) and of CuTe DSL's `SMEM_CAPACITY_MAP`.
version: 1
targets:
  gfx908:
    {products: [mi100], device_name: AMD Instinct MI100, processors: 120, memory_gib: 32, shared_bytes: 65536, warp_size: 64, lacks: [tf32, fp8, tma],
     l2_mib: 8, clock_mhz: 1502, memory_clock_mhz: 1200, memory_bus_bits: 4096, threads_per_processor: 2560, features: ":sramecc+:xnack-"}
  gfx90a:
    {products: [mi210, mi250, mi250x], device_name: AMD Instinct MI250X, processors: 110, memory_gib: 64, shared_bytes: 65536, warp_size: 64, lacks: [tf32, fp8, tma],
     instruction_set: cdna2, l2_mib: 8, clock_mhz: 1700, memory_clock_mhz: 1600, memory_bus_bits: 4096, features: ":sramecc+:xnack-"}
  gfx942:
    {products: [mi300, mi300a, mi300x, mi308x, mi325x], device_name: AMD Instinct MI300X, processors: 304, memory_gib: 192, shared_bytes: 65536, warp_size: 64, lacks: [tma], fp8_type: float8_e4m3fnuz,
     instruction_set: cdna3, l2_mib: 4, clock_mhz: 2100, memory_clock_mhz: 1300, memory_bus_bits: 8192, features: ":sramecc+:xnack-"}
  gfx950:
    {products: [mi350x, mi355x], device_name: AMD Instinct MI355X, processors: 256, memory_gib: 288, shared_bytes: 163840, warp_size: 64, first_triton: 3.3.0, lacks: [tf32, tma],
     instruction_set: cdna4, l2_mib: 4, clock_mhz: 2400, memory_clock_mhz: 2000, memory_bus_bits: 8192, features: ":sramecc+:xnack-"}
  gfx1030:
    {products: [rx6800, rx6900xt, w6800, v620], device_name: AMD Radeon PRO W6800, processors: 30, memory_gib: 32, shared_bytes: 65536, warp_size: 32, last_triton: 3.8.0, lacks: [tf32, fp8, tma],
     l2_mib: 4, clock_mhz: 2320, memory_clock_mhz: 1000, memory_bus_bits: 256}
  gfx1100:
    {products: [rx7900xt, rx7900xtx, w7800, w7900], device_name: AMD Radeon RX 7900 XTX, processors: 48, memory_gib: 24, shared_bytes: 65536, warp_size: 32, lacks: [tf32, fp8, tma],
     instruction_set: rdna3, l2_mib: 6, clock_mhz: 2500, memory_clock_mhz: 1250, memory_bus_bits: 384}
  gfx1101:
    {products: [rx7700xt, rx7800xt, w7700, v710], device_name: AMD Radeon RX 7800 XT, processors: 30, memory_gib: 16, shared_bytes: 65536, warp_size: 32, lacks: [tf32, fp8, tma],
     instruction_set: rdna3, l2_mib: 4, clock_mhz: 2430, memory_clock_mhz: 1219, memory_bus_bits: 256}
  gfx1102:
    {products: [rx7600, w7600], device_name: AMD Radeon RX 7600, processors: 16, memory_gib: 8, shared_bytes: 65536, warp_size: 32, lacks: [tf32, fp8, tma],
     instruction_set: rdna3, l2_mib: 2}
  gfx1103:
    {products: [radeon780m], device_name: AMD Radeon 780M Graphics, processors: 6, memory_gib: 16, shared_bytes: 65536, warp_size: 32, lacks: [tf32, fp8, tma],
     instruction_set: rdna3, l2_mib: 2, is_integrated: true}
  gfx1150:
    {products: [radeon890m, strixpoint], device_name: AMD Radeon 890M Graphics, processors: 8, memory_gib: 16, shared_bytes: 65536, warp_size: 32, lacks: [tf32, fp8, tma],
     instruction_set: rdna3, l2_mib: 2, is_integrated: true}
  gfx1151:
    {products: [radeon8060s, strixhalo], device_name: AMD Radeon 8060S Graphics, processors: 20, memory_gib: 64, shared_bytes: 65536, warp_size: 32, lacks: [tf32, fp8, tma],
     instruction_set: rdna3, l2_mib: 2, clock_mhz: 2900, memory_clock_mhz: 1000, memory_bus_bits: 256, is_integrated: true}
  gfx1200:
    {products: [rx9060, rx9060xt], device_name: AMD Radeon RX 9060 XT, processors: 16, memory_gib: 16, shared_bytes: 65536, warp_size: 32, first_triton: 3.2.0, lacks: [tf32, tma],
     instruction_set: rdna4, l2_mib: 4, clock_mhz: 3130, memory_clock_mhz: 1258, memory_bus_bits: 128}
  gfx1201:
    {products: [rx9070, rx9070xt, r9700], device_name: AMD Radeon RX 9070 XT, processors: 32, memory_gib: 16, shared_bytes: 65536, warp_size: 32, first_triton: 3.2.0, lacks: [tf32, tma],
     instruction_set: rdna4, l2_mib: 8, clock_mhz: 2970, memory_clock_mhz: 1258, memory_bus_bits: 256}
  gfx1250:
    {products: [mi455x], device_name: AMD Instinct MI455X, processors: 256, memory_gib: 432, shared_bytes: 327680, warp_size: 32, first_triton: 3.6.0, lacks: [tf32, tma]}
  sm_75:
    {products: [t4], device_name: Tesla T4, processors: 40, memory_gib: 16, shared_bytes: 65536, warp_size: 32, lacks: [tf32, bf16, fp8, tma],
     l2_mib: 4, clock_mhz: 1590, memory_clock_mhz: 5001, memory_bus_bits: 256, threads_per_processor: 1024}
  sm_80:
    {products: [a100, a30], device_name: NVIDIA A100, processors: 108, memory_gib: 80, shared_bytes: 166912, warp_size: 32, lacks: [fp8, tma],
     l2_mib: 40, clock_mhz: 1410, memory_clock_mhz: 1593, memory_bus_bits: 5120}
  sm_86:
    {products: [a10, a10g, a40, a6000, rtx3090], device_name: NVIDIA A10G, processors: 80, memory_gib: 24, shared_bytes: 101376, warp_size: 32, lacks: [fp8, tma],
     l2_mib: 6, clock_mhz: 1710, memory_clock_mhz: 6251, memory_bus_bits: 384, threads_per_processor: 1536}
  sm_89:
    {products: [l4, l40, l40s, rtx4090], device_name: NVIDIA L40S, processors: 142, memory_gib: 48, shared_bytes: 101376, warp_size: 32, lacks: [tma],
     l2_mib: 96, clock_mhz: 2520, memory_clock_mhz: 9001, memory_bus_bits: 384, threads_per_processor: 1536}
  sm_90:
    {products: [h100, h200, gh200, h20], device_name: NVIDIA H100, processors: 132, memory_gib: 80, shared_bytes: 232448, warp_size: 32,
     l2_mib: 50, clock_mhz: 1980, memory_clock_mhz: 2619, memory_bus_bits: 5120}
  sm_100:
    {products: [b200, gb200], device_name: NVIDIA B200, processors: 148, memory_gib: 180, shared_bytes: 232448, warp_size: 32, tensor_memory_columns: 512, first_triton: 3.3.0,
     l2_mib: 126, clock_mhz: 1965, memory_clock_mhz: 3996, memory_bus_bits: 7680}
  sm_103:
    {products: [b300, gb300], device_name: NVIDIA B300, processors: 148, memory_gib: 270, shared_bytes: 232448, warp_size: 32, tensor_memory_columns: 512, first_triton: 3.6.0,
     l2_mib: 126, clock_mhz: 2032, memory_clock_mhz: 3996, memory_bus_bits: 7680}
  sm_107:
    {products: [rubin], device_name: NVIDIA Rubin, processors: 224, memory_gib: 288, shared_bytes: 334848, warp_size: 32, tensor_memory_columns: 576, first_triton: 3.9.0}
  sm_110:
    {products: [thor], device_name: NVIDIA Thor, processors: 20, memory_gib: 128, shared_bytes: 232448, warp_size: 32, tensor_memory_columns: 512, first_triton: 3.7.0,
     l2_mib: 32, threads_per_processor: 1536, is_integrated: true}
  sm_120:
    {products: [rtx5090, rtxpro6000], device_name: NVIDIA GeForce RTX 5090, processors: 170, memory_gib: 32, shared_bytes: 101376, warp_size: 32, first_triton: 3.3.0,
     l2_mib: 96, clock_mhz: 2407, memory_clock_mhz: 14001, memory_bus_bits: 512, threads_per_processor: 1536}
  sm_121:
    {products: [gb10, dgxspark], device_name: NVIDIA GB10, processors: 48, memory_gib: 128, shared_bytes: 101376, warp_size: 32, first_triton: 3.6.0,
     l2_mib: 24, clock_mhz: 2418, memory_clock_mhz: 8533, memory_bus_bits: 256, threads_per_processor: 1536, is_integrated: true}
