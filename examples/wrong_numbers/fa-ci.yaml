version: 1
packages:
  attention:
    source: {path: .}
    tests:
      unit: pytest small_attention.py
