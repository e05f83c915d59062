# Replaces PyTorch's attention microbenchmark. Outside the pytorch organisation, the plan skips its jobs.
name: Microbenchmark

on:
  push:
    tags: [ciflow/op-benchmark/*]
  schedule:
    - cron: 0 7 * * *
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
      actions: read  # yesterday's results
      packages: read  # images
      id-token: write  # the cloud role
    with:
      matrix: microbenchmark
      registry: ${{ vars.FA_CI_REGISTRY }}
      aws-role: ${{ vars.FA_CI_AWS_ROLE }}
      platform: ${{ inputs.platform }}
      package: ${{ inputs.package }}
      ref: ${{ inputs.ref }}
      triton: ${{ inputs.triton }}
      tier: ${{ inputs.tier }}
    secrets:
      runners-token: ${{ secrets.FA_CI_RUNNERS_TOKEN }}
      from-token: ${{ secrets.FA_CI_FROM_TOKEN }}
