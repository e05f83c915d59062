rules:
  unpinned-uses:
    config:
      policies:
        "*": ref-pin  # version tags
  self-repository:
    disable: true  # actionlint and act know only `uses: ./`
