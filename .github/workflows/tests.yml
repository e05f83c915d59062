# Replaces ROCm/flash-attention's AMD kernel tests. Require the check "fa-ci / verdict".
name: Kernel tests

on:
  pull_request:
    branches: [main, main_perf]
  merge_group:
    branches: [main, main_perf]
  push:
    branches: [main, main_perf]
    tags: [ciflow/**, "!ciflow/op-benchmark/**"]
  schedule:
    - cron: 0 3 * * *
  workflow_dispatch:
    inputs:
      platform: {description: "Only this platform, such as rocm6.4", type: string}
      package: {description: Another package, type: string}
      ref: {description: Another revision of the package, type: string}
      triton: {description: Another Triton release or commit, type: string}
      tier: {description: quick or full, type: string}

concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: true

permissions: {}

jobs:
  fa-ci:
    uses: ./.github/workflows/pipeline.yml
    permissions:
      contents: read
      actions: read  # the base's results
      packages: read  # images; `write` if you set `registry`
      pull-requests: write  # the comment
    with:
      matrix: ${{ github.event_name == 'schedule' && 'nightly' || 'pr' }}
      platform: ${{ inputs.platform }}
      package: ${{ inputs.package }}
      ref: ${{ inputs.ref }}
      triton: ${{ inputs.triton }}
      tier: ${{ inputs.tier }}
    secrets:
      runners-token: ${{ secrets.FA_CI_RUNNERS_TOKEN }}
      from-token: ${{ secrets.FA_CI_FROM_TOKEN }}
