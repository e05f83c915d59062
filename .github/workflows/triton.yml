# Tries the newest Triton release on the bundled kernels, with no GPU.
name: Newest Triton

on:
  schedule:
    - cron: 0 5 * * 1
  workflow_dispatch:
    inputs:
      triton: {description: A Triton release or commit, type: string, default: latest}

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

permissions:
  contents: read

jobs:
  upgrade:
    name: ${{ matrix.platform }}
    strategy:
      fail-fast: false
      matrix:
        platform: [rocm7.2, cuda13.0]
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - if: runner.environment == 'github-hosted'
        uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - run: python3 -m venv "$RUNNER_TEMP/tool" && "$RUNNER_TEMP/tool/bin/pip" install --quiet --editable .
      - name: Upgrade
        env:
          PLATFORM: ${{ matrix.platform }}
          TRITON: ${{ inputs.triton || 'latest' }}
          FA_CI_TORCH_INDEX: https://download.pytorch.org/whl/cpu
        run: >-
          exec "$RUNNER_TEMP/tool/bin/fa-ci" upgrade --platform="$PLATFORM" --triton="$TRITON"
          --engine=host --device=emulate --out="$RUNNER_TEMP/out"
      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: upgrade-${{ matrix.platform }}
          path: ${{ runner.temp }}/out
          overwrite: true
