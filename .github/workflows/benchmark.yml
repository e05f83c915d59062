# Replaces pytorch-integration-testing's daily CuTe DSL benchmark on a B200.
name: Benchmark

on:
  schedule:
    - cron: 0 6 * * *
  push:
    branches: [main]
    paths: [.github/workflows/benchmark.yml]
  repository_dispatch:
    types: [benchmark_flash_attention]
  workflow_dispatch:
    inputs:
      platform: {description: "Only this platform, such as rocm6.4", type: string}
      package: {description: Another package, type: string}
      ref: {description: Another revision of the package, type: string}
      triton: {description: Another Triton release or commit, type: string}
      tier: {description: quick or full, type: string}

concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ github.ref }}

permissions: {}

jobs:
  fa-ci:
    uses: ./.github/workflows/pipeline.yml
    permissions:
      contents: read
      actions: read  # yesterday's results
      packages: read  # images
    with:
      matrix: benchmark
      platform: ${{ inputs.platform }}
      package: ${{ inputs.package }}
      ref: ${{ inputs.ref }}
      triton: ${{ inputs.triton }}
      tier: ${{ inputs.tier }}
    secrets:
      runners-token: ${{ secrets.FA_CI_RUNNERS_TOKEN }}
      from-token: ${{ secrets.FA_CI_FROM_TOKEN }}
