"""What the tests of known failures share."""

FILE = "known.yaml"
