"""From YAML to validated, frozen models. A field's comment is its line in the manual: see `scripts/generate.py`."""
