"""YAML to validated, frozen models."""
