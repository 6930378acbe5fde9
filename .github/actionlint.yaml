self-hosted-runner:
  labels: [tenstorrent, tt-metal-builder]
