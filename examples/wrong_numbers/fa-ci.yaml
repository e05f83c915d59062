version: 1
packages:
  attention:
    source: {path: .}
    tests:
      unit: pytest attention.py
