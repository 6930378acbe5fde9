rules:
  unpinned-uses:
    config:
      policies:
        # GitHub's own actions, the only ones in use, go by their major tag.
        actions/*: ref-pin
        "*": hash-pin
  self-repository:
    # Our one local action runs right after the checkout, and actionlint checks it by its path.
    disable: true
