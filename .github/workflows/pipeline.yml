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
      cache: {description: "The folder of fa-ci's cache on your own runners. Empty: FA_CI_CACHE, or its default", type: string}
      torch-index:
        description: Where GitHub's own runners get torch
        type: string
        default: https://download.pytorch.org/whl/cpu
    secrets:
      runners-token: {description: A token that can list self-hosted runners, required: false}
      from-token: {description: "A token that can read fa-ci's repository, if that is private", required: false}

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
      container-jobs: ${{ steps.plan.outputs.container-jobs }}
      container-builds: ${{ steps.plan.outputs.container-builds }}
      digests: ${{ steps.plan.outputs.digests }}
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
      - &find-python
        name: Look for a Python that fa-ci can run on
        id: python
        run: |
          for name in python3 python python3.12 python3.11 python3.10; do
            if "$name" -c 'import sys, pip; sys.exit(sys.version_info < (3, 10))' 2>/dev/null; then
              echo "name=$name" >>"$GITHUB_OUTPUT"
              break
            fi
          done
      - &uv  # it brings one
        if: ${{ !steps.python.outputs.name }}
        uses: astral-sh/setup-uv@v9.0.0
        with:
          enable-cache: false
      - &install
        name: Install fa-ci
        id: install
        env:
          PYTHON: ${{ steps.python.outputs.name }}
          FROM: ${{ inputs.from }}
          FROM_TOKEN: ${{ secrets.from-token }}  # zizmor: ignore[secrets-outside-env]
          PIP_DISABLE_PIP_VERSION_CHECK: "1"
          PIP_ROOT_USER_ACTION: ignore
        run: |
          if [ -n "$PYTHON" ]; then  # with virtualenv, because a runner's Python can lack its own venv
            "$PYTHON" -m pip install --quiet --target "$RUNNER_TEMP/virtualenv" virtualenv
            PYTHONPATH="$RUNNER_TEMP/virtualenv" "$PYTHON" -m virtualenv --quiet --no-periodic-update "$RUNNER_TEMP/tool"
          else
            uv venv --quiet --seed --no-project --python 3.12 "$RUNNER_TEMP/tool"
          fi
          if [ -n "$FROM_TOKEN" ]; then  # git asks this script, so the token is in no URL and in no file
            export GIT_ASKPASS="$RUNNER_TEMP/askpass"
            printf '#!/bin/sh\nprintenv FROM_TOKEN\n' >"$GIT_ASKPASS" && chmod +x "$GIT_ASKPASS"
            FROM=${FROM/:\/\//://x-access-token@}
            export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=credential.helper GIT_CONFIG_VALUE_0=
          fi
          if [ -n "$FROM" ]; then set -- "git+$FROM"; else set -- --editable .; fi
          "$RUNNER_TEMP/tool/bin/pip" install --quiet "$@"
          echo "temp=$RUNNER_TEMP" >>"$GITHUB_OUTPUT"  # in a job's container, `runner.temp` is the path outside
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
          path: ${{ steps.install.outputs.temp || runner.temp }}/plan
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
    timeout-minutes: ${{ matrix.job.timeout_minutes }}
    steps: &build-steps
      - &get-git  # without it, the checkout would have no history and no submodules
        name: Install git in the job's container
        if: matrix.job.engine == 'job-container'
        run: command -v git || { apt-get update -qq && apt-get install -qqy --no-install-recommends git; }
      - &take-back
        name: Take back the files that a container has left in the workspace
        if: matrix.job.engine != 'job-container' && runner.environment != 'github-hosted'
        env:
          IMAGE: ${{ matrix.job.image }}
        run: |
          me="$(id -u):$(id -g)"
          if [ "$(id -u)" != 0 ] && [ -n "$(find . ! -user "$(id -u)" -print -quit 2>/dev/null)" ]; then
            sudo -n chown -hR "$me" . 2>/dev/null ||
              docker run --rm --network=none --user=0 --volume="$PWD:/workspace" --entrypoint=chown "$IMAGE" -hR "$me" /workspace ||
              { echo "::error::The workspace holds another user's files. Remove them as root, once."; exit 1; }
          fi
      - &checkout-package
        uses: actions/checkout@v7
        with:
          persist-credentials: false
          fetch-depth: ${{ (matrix.job.ref || matrix.job.needs_history) && '0' || '1' }}
          submodules: ${{ matrix.job.submodules && 'recursive' || 'false' }}
      - &trust  # the job is root, the workspace is the runner's, and the checkout's own exemption ends with its step
        name: Let git read the workspace
        if: matrix.job.engine == 'job-container'
        run: git config --global --add safe.directory '*'
      - &own-python
        if: runner.environment == 'github-hosted' && matrix.job.engine != 'job-container'
        uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - *find-python
      - *uv
      - *install
      - &fetch-plan  # with the names of the images that have been built
        uses: actions/download-artifact@v8
        with:
          pattern: ${{ needs.plan.outputs.series }}.plan*
          merge-multiple: true
          path: ${{ steps.install.outputs.temp || runner.temp }}/plan
      - &assume-role
        id: role
        if: matrix.job.registry && matrix.job.engine != 'job-container' && inputs.aws-role
        uses: aws-actions/configure-aws-credentials@v6
        with:
          role-to-assume: ${{ inputs.aws-role }}
          aws-region: ${{ inputs.aws-region }}
          output-credentials: true
          output-env-credentials: false  # the package's commands are not to see them
      - &log-in
        if: >-
          matrix.job.registry && matrix.job.engine != 'job-container' &&
          (inputs.aws-role || startsWith(matrix.job.registry, 'ghcr.io/'))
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
          CACHE: ${{ runner.environment != 'github-hosted' && inputs.cache || '' }}
        # `exec`, so that the signal of a cancelled run reaches fa-ci
        run: |
          if [ -n "$HOSTED_INDEX" ]; then export FA_CI_TORCH_INDEX=$HOSTED_INDEX; fi
          if [ -n "$CACHE" ]; then export FA_CI_CACHE=$CACHE; fi
          exec "$RUNNER_TEMP/tool/bin/fa-ci" job "$RUNNER_TEMP/plan" "$JOB" --out="$RUNNER_TEMP/out"
      - if: ${{ !cancelled() }}  # a failed build's result tells its jobs why
        uses: actions/upload-artifact@v7
        with:
          name: ${{ needs.plan.outputs.series }}.${{ matrix.job.wheels_for && 'wheels' || 'plan' }}.${{ matrix.job.id }}
          path: ${{ steps.install.outputs.temp || runner.temp }}/out
          overwrite: true
          retention-days: 7
      - &hand-back  # else root's files would stop the next checkout on this runner
        name: Give the runner its files
        if: always() && matrix.job.engine == 'job-container'
        run: for folder in . "$RUNNER_TEMP"; do chown -hR --reference="$folder" "$folder" || true; done

  build-in-container:  # wheels for runners that have no engine, where there is no registry
    name: ${{ matrix.job.name }}
    needs: plan
    if: needs.plan.outputs.container-builds != '[]'
    strategy:
      fail-fast: false
      matrix:
        job: ${{ fromJSON(needs.plan.outputs.container-builds || '[]') }}
    runs-on: ${{ matrix.job.labels }}
    timeout-minutes: ${{ matrix.job.timeout_minutes }}
    permissions: &read-only
      contents: read
      packages: read  # the image
    container:
      image: ${{ matrix.job.image }}  # zizmor: ignore[unpinned-images]
      options: --init --user=root
      env:
        FA_CI_IMAGE: ${{ matrix.job.image }}
        PIP_CONSTRAINT: ""  # NGC images constrain pip to their own Triton, which would undo the pin
    steps: *build-steps

  # A job's container is chosen before its first step, so the names of the built images have to be an output.
  digests:
    needs: [plan, build]
    if: ${{ !cancelled() && needs.plan.outputs.digests == 'true' }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions: {}
    outputs:
      images: ${{ steps.read.outputs.images }}
    steps:
      - uses: actions/download-artifact@v8
        with:
          pattern: ${{ needs.plan.outputs.series }}.plan*
          merge-multiple: true
          path: ${{ runner.temp }}/plan
      - id: read
        run: |
          python3 - "$RUNNER_TEMP/plan" >>"$GITHUB_OUTPUT" <<'END'
          import json, pathlib, sys
          files = pathlib.Path(sys.argv[1]).glob("build-*.txt")
          print("images=" + json.dumps({file.stem: file.read_text().strip() for file in files}))
          END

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
    permissions: *read-only
    steps: &run-steps
      - *get-git
      - *take-back
      - *checkout-package
      - *trust
      - *own-python
      - *find-python
      - *uv
      - *install
      - *fetch-plan
      - if: matrix.job.prebuilt
        uses: actions/download-artifact@v8
        with:
          pattern: ${{ needs.plan.outputs.series }}.wheels.${{ matrix.job.build }}
          merge-multiple: true
          path: ${{ steps.install.outputs.temp || runner.temp }}/plan
      - *assume-role
      - *log-in
      - *carry-out
      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: ${{ needs.plan.outputs.series }}.job.${{ matrix.job.id }}
          path: ${{ steps.install.outputs.temp || runner.temp }}/out
          overwrite: true
          retention-days: 14
      - *hand-back

  run-with-role:  # the same, with the caller's `id-token: write`
    name: ${{ matrix.job.name }}
    needs: [plan, build]
    if: ${{ !cancelled() && needs.plan.result == 'success' && needs.plan.outputs.jobs != '[]' && inputs.aws-role }}
    strategy: *jobs
    runs-on: ${{ matrix.job.labels }}
    timeout-minutes: ${{ matrix.job.timeout_minutes }}
    steps: *run-steps

  run-in-container:  # the same, for runners that have no engine
    name: ${{ matrix.job.name }}
    needs: [plan, build, build-in-container, digests]
    if: ${{ !cancelled() && needs.plan.result == 'success' && needs.plan.outputs.container-jobs != '[]' }}
    strategy:
      fail-fast: false
      matrix:
        job: ${{ fromJSON(needs.plan.outputs.container-jobs || '[]') }}
    runs-on: ${{ matrix.job.labels }}
    timeout-minutes: ${{ matrix.job.timeout_minutes }}
    permissions: *read-only
    container:  # the runner logs in to ghcr.io by itself
      image: &image >-  # zizmor: ignore[unpinned-images]
        ${{ fromJSON(needs.digests.result == 'success' && needs.digests.outputs.images || '{}')[matrix.job.build || 'none']
        || matrix.job.image }}
      options: ${{ matrix.job.container_options }}
      env:
        FA_CI_IMAGE: *image
        PIP_CONSTRAINT: ""
    steps: *run-steps

  # A skipped check counts as passed, so this one runs however the others ended.
  verdict:
    needs: [plan, build, build-in-container, digests, run, run-with-role, run-in-container]
    if: always() && needs.plan.outputs.idle != 'true'
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - if: needs.plan.result != 'success'
        run: echo "::error::No plan was made, so nothing was checked." && exit 1
      - *checkout
      - *python
      - *find-python
      - *uv
      - *install
      - *fetch-plan
      - uses: actions/download-artifact@v8
        with:
          pattern: ${{ needs.plan.outputs.series }}.job.*
          path: ${{ steps.install.outputs.temp || runner.temp }}/jobs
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
          # A part of a run is no baseline. In a step, `cancelled()` tells only of this job.
          name: ${{ needs.plan.outputs.results }}${{ contains(needs.*.result, 'cancelled') && '-cancelled' || '' }}
          path: ${{ steps.install.outputs.temp || runner.temp }}/results
          overwrite: true
      - if: contains(needs.*.result, 'failure') || contains(needs.*.result, 'cancelled')
        run: echo "::error::A job failed or was cancelled outside fa-ci. See its log." && exit 1
