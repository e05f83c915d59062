# Stands in for actions/download-artifact under act.
name: download
description: Fetches the folders whose names match
inputs: {pattern: {}, path: {}, merge-multiple: {}}
runs:
  using: composite
  steps:
    - shell: bash
      env: {PATTERN: "${{ inputs.pattern }}", FOLDER: "${{ inputs.path }}", MERGE: "${{ inputs.merge-multiple }}"}
      run: |
        shopt -s nullglob
        for artifact in "$ARTIFACTS"/$PATTERN; do
          mkdir -p "$FOLDER"
          if [ "$MERGE" = true ]; then cp -r "$artifact"/. "$FOLDER"; else cp -r "$artifact" "$FOLDER"; fi
        done
