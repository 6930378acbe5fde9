self-hosted-runner:
  labels: [tenstorrent]
