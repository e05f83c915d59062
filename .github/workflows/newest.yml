# Runs the tests of emulation on the newest torch and Triton each week, so that their next release is met here first.
name: Newest torch and Triton

on:
  schedule:
    - cron: 0 4 * * 1
  workflow_dispatch:

concurrency:
  group: ${{ github.workflow }}

permissions:
  contents: read

jobs:
  newest:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - name: Test
        run: make test-newest
        env:
          FA_CI_TORCH_INDEX: https://download.pytorch.org/whl/cpu
