rules:
  unpinned-uses:
    config:
      policies:
        # GitHub's own actions, the only ones in use, go by their major tag.
        actions/*: ref-pin
        "*": hash-pin
