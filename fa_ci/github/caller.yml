# Runs the matrix `pr`, which `fa-ci plan --repository OWNER/NAME` shows. Require the check "fa-ci / verdict".
name: fa-ci

on:
  pull_request:
  merge_group:
  push:  # leaves the results that pull requests are compared with
    branches: [<BRANCH>]
    tags: [ciflow/**]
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
    uses: <USES>
    permissions:
      contents: read
      actions: read  # the base's results
      packages: read  # images; `write` if you set `registry`
      pull-requests: write  # the comment
    with:
      <SETTINGS>
      matrix: pr
      platform: ${{ inputs.platform }}
      package: ${{ inputs.package }}
      ref: ${{ inputs.ref }}
      triton: ${{ inputs.triton }}
      tier: ${{ inputs.tier }}
    secrets:
      runners-token: ${{ secrets.FA_CI_RUNNERS_TOKEN }}
      from-token: ${{ secrets.FA_CI_FROM_TOKEN }}
