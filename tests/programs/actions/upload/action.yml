# Stands in for actions/upload-artifact under act: an artifact is a folder in $ARTIFACTS.
name: upload
description: Keeps a folder
inputs: {name: {}, path: {}, overwrite: {}, retention-days: {}}
runs:
  using: composite
  steps:
    - shell: bash
      env: {NAME: "${{ inputs.name }}", FOLDER: "${{ inputs.path }}"}
      run: if [ -d "$FOLDER" ]; then rm -rf "$ARTIFACTS/$NAME" && cp -r "$FOLDER" "$ARTIFACTS/$NAME"; fi
