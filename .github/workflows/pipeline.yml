# fa-ci's reusable workflow: plan, build the images, run the jobs, and merge their results into one check.
# Inputs reach commands only as variables. A job with no `permissions` has its caller's: asking for
# more than a caller grants would stop the whole run, and only some callers push, log in or comment.
name: Pipeline

on:
  workflow_call:
    inputs:
      from: {description: "URL@REF of fa-ci in git. Empty: the checkout is fa-ci itself", type: string}
      config: {description: "The configuration, if it is not fa-ci.yaml", type: string}
      matrix: {description: The matrix to run, type: string, default: pr}
      platform: {description: Only this platform, type: string}
      package: {description: Another package, type: string}
      ref: {description: Another revision of the package, type: string}
      triton: {description: Another Triton release or commit, type: string}
      tier: {description: quick or full, type: string}
      registry: {description: "Where images are pushed. Empty: each runner builds its own", type: string}
      aws-role: {description: "The role, assumed through OIDC, that logs in to an ECR registry", type: string}
      aws-region: {description: The region of that role, type: string, default: us-east-1}
      torch-index:
        description: Where GitHub's own runners get torch
        type: string
        default: https://download.pytorch.org/whl/cpu
    secrets:
      runners-token: {description: A token that can list self-hosted runners, required: false}

defaults:
  run:
    shell: bash

jobs:
  plan:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
      actions: read  # the base's results
    outputs:
      jobs: ${{ steps.plan.outputs.jobs }}
      builds: ${{ steps.plan.outputs.builds }}
      series: ${{ steps.plan.outputs.series }}
      results: ${{ steps.plan.outputs.results }}
      idle: ${{ steps.plan.outputs.idle }}
    steps:
      - &checkout
        uses: actions/checkout@v7
        with:
          persist-credentials: false
      - &python  # Triton 3.1 has no wheel for a newer one. Your own runners keep their own
        if: runner.environment == 'github-hosted'
        uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - &install
        name: Install fa-ci
        env:
          FROM: ${{ inputs.from }}
        run: |
          python3 -m venv "$RUNNER_TEMP/tool"
          if [ -n "$FROM" ]; then set -- "git+$FROM"; else set -- --editable .; fi
          "$RUNNER_TEMP/tool/bin/pip" install --quiet --disable-pip-version-check "$@"
      - name: Plan
        id: plan
        env:
          GITHUB_TOKEN: ${{ github.token }}
          # Optional, and it only lists runners. An environment would log a deployment for every plan.
          FA_CI_RUNNERS_TOKEN: ${{ secrets.runners-token }}  # zizmor: ignore[secrets-outside-env]
          CONFIG: ${{ inputs.config }}
          MATRIX: ${{ inputs.matrix }}
          PLATFORM: ${{ inputs.platform }}
          PACKAGE: ${{ inputs.package }}
          REF: ${{ inputs.ref }}
          TRITON: ${{ inputs.triton }}
          TIER: ${{ inputs.tier }}
          REGISTRY: ${{ inputs.registry }}
        run: >-
          "$RUNNER_TEMP/tool/bin/fa-ci" plan ${CONFIG:+"--config=$CONFIG"}
          --repository="$GITHUB_REPOSITORY" --event="$GITHUB_EVENT_PATH" --matrix="$MATRIX"
          --platform="$PLATFORM" --package="$PACKAGE" --ref="$REF" --triton="$TRITON" --tier="$TIER"
          --registry="$REGISTRY" --format=github --out="$RUNNER_TEMP/plan" --fetch-baseline
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ steps.plan.outputs.series }}.plan
          path: ${{ runner.temp }}/plan
          overwrite: true
          retention-days: 7

  build:
    name: ${{ matrix.job.name }}
    needs: plan
    if: needs.plan.outputs.builds != '[]'
    strategy:
      fail-fast: false
      matrix:
        job: ${{ fromJSON(needs.plan.outputs.builds || '[]') }}
    runs-on: ${{ matrix.job.labels }}
    timeout-minutes: 360
    steps:
      - &checkout-package
        uses: actions/checkout@v7
        with:
          persist-credentials: false
          fetch-depth: ${{ matrix.job.ref && '0' || '1' }}
          submodules: ${{ matrix.job.submodules && 'recursive' || 'false' }}
      - *python
      - *install
      - &fetch-plan  # with the names of the images that have been built
        uses: actions/download-artifact@v8
        with:
          pattern: ${{ needs.plan.outputs.series }}.plan*
          merge-multiple: true
          path: ${{ runner.temp }}/plan
      - &assume-role
        id: role
        if: matrix.job.registry && inputs.aws-role
        uses: aws-actions/configure-aws-credentials@v6
        with:
          role-to-assume: ${{ inputs.aws-role }}
          aws-region: ${{ inputs.aws-region }}
          output-credentials: true
          output-env-credentials: false  # the package's commands are not to see them
      - &log-in
        if: matrix.job.registry && (inputs.aws-role || startsWith(matrix.job.registry, 'ghcr.io/'))
        uses: docker/login-action@v4
        env:
          AWS_ACCESS_KEY_ID: ${{ steps.role.outputs.aws-access-key-id }}
          AWS_SECRET_ACCESS_KEY: ${{ steps.role.outputs.aws-secret-access-key }}
          AWS_SESSION_TOKEN: ${{ steps.role.outputs.aws-session-token }}
        with:
          registry: ${{ matrix.job.registry_host }}
          username: ${{ !inputs.aws-role && github.actor || '' }}
          password: ${{ !inputs.aws-role && github.token || '' }}
      - &carry-out
        name: Run fa-ci
        env:
          JOB: ${{ matrix.job.id }}
          HOSTED_INDEX: ${{ runner.environment == 'github-hosted' && inputs.torch-index || '' }}
        # `exec`, so that the signal of a cancelled run reaches fa-ci
        run: |
          if [ -n "$HOSTED_INDEX" ]; then export FA_CI_TORCH_INDEX=$HOSTED_INDEX; fi
          exec "$RUNNER_TEMP/tool/bin/fa-ci" job "$RUNNER_TEMP/plan" "$JOB" --out="$RUNNER_TEMP/out"
      - if: ${{ !cancelled() }}  # a failed build's result tells its jobs why
        uses: actions/upload-artifact@v7
        with:
          name: ${{ needs.plan.outputs.series }}.${{ matrix.job.wheels_for && 'wheels' || 'plan' }}.${{ matrix.job.id }}
          path: ${{ runner.temp }}/out
          overwrite: true
          retention-days: 7

  run:
    name: ${{ matrix.job.name }}
    needs: [plan, build]
    if: ${{ !cancelled() && needs.plan.result == 'success' && needs.plan.outputs.jobs != '[]' && !inputs.aws-role }}
    strategy: &jobs
      fail-fast: false
      matrix:
        job: ${{ fromJSON(needs.plan.outputs.jobs || '[]') }}
    runs-on: ${{ matrix.job.labels }}
    timeout-minutes: ${{ matrix.job.timeout_minutes }}
    permissions:
      contents: read
      packages: read  # the image
    steps:
      - *checkout-package
      - *python
      - *install
      - *fetch-plan
      - &fetch-wheels
        if: matrix.job.prebuilt
        uses: actions/download-artifact@v8
        with:
          pattern: ${{ needs.plan.outputs.series }}.wheels.${{ matrix.job.build }}
          merge-multiple: true
          path: ${{ runner.temp }}/plan
      - *assume-role
      - *log-in
      - *carry-out
      - &keep-results
        if: always()
        uses: actions/upload-artifact@v7
        with:
          name: ${{ needs.plan.outputs.series }}.job.${{ matrix.job.id }}
          path: ${{ runner.temp }}/out
          overwrite: true
          retention-days: 14

  run-with-role:  # the same, with the caller's `id-token: write`
    name: ${{ matrix.job.name }}
    needs: [plan, build]
    if: ${{ !cancelled() && needs.plan.result == 'success' && needs.plan.outputs.jobs != '[]' && inputs.aws-role }}
    strategy: *jobs
    runs-on: ${{ matrix.job.labels }}
    timeout-minutes: ${{ matrix.job.timeout_minutes }}
    steps:
      - *checkout-package
      - *python
      - *install
      - *fetch-plan
      - *fetch-wheels
      - *assume-role
      - *log-in
      - *carry-out
      - *keep-results

  # A skipped check counts as passed, so this one runs however the others ended.
  verdict:
    needs: [plan, build, run, run-with-role]
    if: always() && needs.plan.outputs.idle != 'true'
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - if: needs.plan.result != 'success'
        run: echo "::error::No plan was made, so nothing was checked." && exit 1
      - *checkout
      - *python
      - *install
      - *fetch-plan
      - uses: actions/download-artifact@v8
        with:
          pattern: ${{ needs.plan.outputs.series }}.job.*
          path: ${{ runner.temp }}/jobs
      - name: Merge the results
        id: merge
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: >-
          "$RUNNER_TEMP/tool/bin/fa-ci" report "$RUNNER_TEMP/jobs"
          --plan="$RUNNER_TEMP/plan" --out="$RUNNER_TEMP/results" --comment
      - if: ${{ !cancelled() && steps.merge.outcome != 'skipped' }}
        uses: actions/upload-artifact@v7
        with:
          name: ${{ needs.plan.outputs.results }}
          path: ${{ runner.temp }}/results
          overwrite: true
      - if: contains(needs.*.result, 'failure') || contains(needs.*.result, 'cancelled')
        run: echo "::error::A job failed or was cancelled outside fa-ci. See its log." && exit 1
