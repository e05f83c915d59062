# What the microbenchmark times. A row has a case for each combination of its lists.
version: 1
grids:
  quick:
    - {dim: [64, 128], variant: [none, causal], length: [1024, 4096, 16384], tokens: 16384, hidden: 2048}

  flash-attention:  # its benchmarks/benchmark_attn.py
    - {dim: [64, 128], variant: [none, causal], length: [1024, 2048, 4096, 8192, 16384, 32768], tokens: 32768, hidden: 2048}

  pytorch:  # its attention microbenchmark
    - variant: [none, causal, relative-bias, head-bias, alibi, window, prefix, softcap]
      batch: [1, 2, 4, 8, 16]
      heads: [16/16, 16/2, 32/32, 32/4]
      length: [512, 1024, 2048, 4096, 8192]
      dim: [64, 128]

  variants:  # those that flash-attn's interface has
    - {dim: [64, 128], variant: [window, alibi, softcap], length: [1024, 4096, 16384], tokens: 16384, hidden: 2048}

  varlen:
    - {kind: varlen, dim: [64, 128], variant: [none, causal], length: [512, 1024, 4096], tokens: 16384, hidden: 2048}

  uneven:  # lengths that no tile divides, and the one of `varlen` that `quick` lacks
    - {dim: [64, 128], variant: [none, causal], length: [333, 512, 1500, 5001, 12345], tokens: 16384, hidden: 2048}

  decode:
    - {kind: decode, dim: 128, heads: 32/8, batch: 1, length: [2048, 8192, 32768]}
    - {kind: decode, dim: 128, heads: 32/8, batch: 16, length: [2048, 8192, 32768]}
    - {kind: decode, dim: 128, heads: 32/8, batch: 64, length: [1024, 4096, 16384]}

  models:  # the heads of real models, at the small batches of long contexts
    - {dim: 256, variant: [none, causal], heads: 8, length: [1024, 4096, 16384], tokens: 16384}
    - {dim: 128, variant: causal, heads: [32/8, 28/4], batch: 1, length: [2048, 8192]}
    - {dim: 128, variant: causal, heads: [32/8, 28/4], batch: 4, length: 4096}

  small:  # calls so short that Python takes longer than the GPU
    - {dim: 64, variant: causal, heads: 12, batch: 8, length: [512, 1024]}
    - {dim: 64, variant: causal, heads: 1, batch: 1, length: 128}

  peaked:  # a few keys of each row have most of the weight, as in a trained model
    - {dim: [64, 128], variant: [none, causal], length: 4096, tokens: 16384, hidden: 2048, scores: peaked}

  serving:  # as GPT-OSS, DeepSeek's MLA and an engine with chunked prefill have them
    - {dim: 64, variant: sinks, heads: 64/8, length: [1024, 8192], tokens: 16384}
    - {dim: 192, v_dim: 128, variant: causal, heads: 16, length: [1024, 8192], tokens: 16384}
    - {kind: decode, dim: 576, v_dim: 512, heads: 16/1, batch: 64, length: [1024, 8192]}
    - {kind: mixed, dim: 128, heads: 32/8, variant: [causal, freed-pages], batch: 32, length: [1024, 8192]}
    - {kind: mixed, dim: 128, heads: 32/8, variant: causal, batch: 32, length: [1024, 8192], dtype: fp8}

  inference:  # a server's calls, which scripts/trial_inference.py holds against their targets
    - {dim: 128, variant: causal, heads: [32/8, 64/8], page: [16, 64], batch: 1, length: [2048, 16384]}
    - {dim: 128, variant: causal, heads: [32/8, 64/8], page: [16, 256], batch: 4, length: 4096}
    - {dim: 64, variant: sinks, heads: [32/8, 64/8], length: [1024, 8192], tokens: 16384}
    - {dim: 192, v_dim: 128, variant: causal, heads: [16, 32/8], length: [1024, 8192], tokens: 16384}
    - &decoding {kind: decode, dim: 128, heads: [32/8, 64/8], page: 16, lengths: varied, new_tokens: [1, 2, 8], batch: 1, length: 65536}
    - {<<: *decoding, batch: 8, length: 16384}
    - {<<: *decoding, batch: [64, 256], length: 2560}
    - {<<: *decoding, new_tokens: 1, dtype: fp8}
    - {<<: *decoding, new_tokens: 1, dtype: fp8, batch: 8, length: 16384}
    - {<<: *decoding, new_tokens: 1, dtype: fp8, batch: [64, 256], length: 2560}
    - {kind: decode, dim: 576, v_dim: 512, heads: 16/1, page: 64, lengths: varied, batch: 8, length: 32768}
    - {kind: decode, dim: 576, v_dim: 512, heads: 16/1, page: 64, lengths: varied, batch: [64, 256], length: 8192}
    - {kind: mixed, dim: 128, heads: [32/8, 64/8], page: 16, batch: [16, 64], length: 4096}

  cpu:  # the default where there is no GPU
    - {dim: 64, variant: [none, causal], length: 256, batch: 1, heads: 4}

# The makers' figures for dense bf16 and for memory. The longest key that a GPU's name contains counts.
peaks:
  A100-SXM4-40GB: {tflops: 312, gb_per_s: 1555}
  A100-PCIE-40GB: {tflops: 312, gb_per_s: 1555}
  A100-SXM4-80GB: {tflops: 312, gb_per_s: 2039}
  A100 80GB PCIe: {tflops: 312, gb_per_s: 1935}
  H100 80GB HBM3: {tflops: 989, gb_per_s: 3350}
  H100 PCIe: {tflops: 756, gb_per_s: 2000}
  H100 NVL: {tflops: 835, gb_per_s: 3900}
  NVIDIA H200: {tflops: 989, gb_per_s: 4800}
  NVIDIA H200 NVL: {tflops: 835, gb_per_s: 4800}
  NVIDIA B200: {tflops: 2250, gb_per_s: 8000}
  NVIDIA H20: {tflops: 148, gb_per_s: 4000}
  NVIDIA H20-3e: {tflops: 148, gb_per_s: 4800}
  GH200: {tflops: 989, gb_per_s: 4000}
  GH200 144G: {tflops: 989, gb_per_s: 4900}
  GB200: {tflops: 2500, gb_per_s: 8000}
  NVIDIA B300: {tflops: 2250, gb_per_s: 8000}
  GB300: {tflops: 2500, gb_per_s: 8000}
  MI250: {tflops: 181, gb_per_s: 1638, processors: 104}  # of one die, which is what a program sees as a GPU
  MI250X: {tflops: 191.5, gb_per_s: 1638, processors: 110}
  MI350X: {tflops: 2300, gb_per_s: 8000}
  MI355X: {tflops: 2500, gb_per_s: 8000}
  MI210: {tflops: 181, gb_per_s: 1638}
  MI300X: {tflops: 1307, gb_per_s: 5300}
  MI325X: {tflops: 1307, gb_per_s: 6000}
