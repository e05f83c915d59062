# Starts the jobs that a label `ciflow/WORD` asks for. It is apart from the required check, because a pull request
# shows only the newest run of a workflow, and so any other label would send that check back to waiting.
name: fa-ci by label

on:
  pull_request:
    types: [labeled]

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}-${{ github.event.label.name }}
  cancel-in-progress: true

permissions: {}

jobs:
  fa-ci-by-label:
    if: startsWith(github.event.label.name, 'ciflow/')
    uses: <USES>
    permissions:
      contents: read
      actions: read  # the base's results
      packages: read  # images; `write` if you set `registry`
      pull-requests: write  # the comment
    with:
      <SETTINGS>
      matrix: pr
    secrets:
      runners-token: ${{ secrets.FA_CI_RUNNERS_TOKEN }}
      from-token: ${{ secrets.FA_CI_FROM_TOKEN }}
