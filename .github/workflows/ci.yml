# fa-ci's own lint and tests. Each night, the slow tests run too.
name: CI

on:
  pull_request:
  merge_group:
  push:
    branches: [main]
  schedule:
    - cron: 0 2 * * *

concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: true

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: ${{ github.event_name == 'schedule' && 240 || 40 }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - uses: actions/cache@v5
        with:
          path: .cache
          key: tests-${{ hashFiles('Makefile', 'pyproject.toml', 'matrices/*.yaml') }}
      - name: Test, as root for the sake of the private engines
        run: sudo --preserve-env env PATH="$PATH" .ci/run "$TESTS"
        env:
          TESTS: ${{ github.event_name == 'schedule' && 'all' || 'quick' }}
          FA_CI_TORCH_INDEX: https://download.pytorch.org/whl/cpu
      - name: Hand the cache back
        run: sudo chown -R "$USER" .cache
