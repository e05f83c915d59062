# Stands in, under act, for an action that the tested runs skip.
name: nothing
description: Fails if it is ever run
runs:
  using: composite
  steps:
    - {run: exit 1, shell: bash}
