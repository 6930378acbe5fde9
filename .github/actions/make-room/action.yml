name: Make room
description: GitHub promises 14 GB of disk, and the set with torch needs about 20. Delete the image's unused toolchains.

runs:
  using: composite
  steps:
    # Never on a machine that outlives the job.
    - if: runner.environment == 'github-hosted'
      shell: bash
      run: |
        sudo rm -rf /usr/local/lib/android /usr/share/dotnet /usr/local/.ghcup /opt/hostedtoolcache/CodeQL
        df -h .
