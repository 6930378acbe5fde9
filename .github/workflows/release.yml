name: release

# Only someone with write access can push a tag or start a run, so no fork's code reaches a self-hosted runner.
on:
  push:
    tags: ["v*"]
  workflow_dispatch:
    inputs:
      ref:
        description: A tt-metal version, tag, branch or short commit. Empty means the recipe's pin.
        type: string
      container:
        description: Compile ttnn in the manylinux container
        type: boolean

permissions: {}

concurrency:
  group: release

jobs:
  build:
    runs-on: ${{ vars.BUILD_RUNNER || 'ubuntu-24.04' }}
    timeout-minutes: 360
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/make-room
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      # Another runner brings its own tools, and keeps its own ccache.
      - name: Install what a compile of ttnn needs
        if: runner.environment == 'github-hosted'
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq --no-install-recommends ccache clang-20 lld-20 ninja-build libhwloc-dev libnuma-dev xxd
      # A run reads only the caches of its own ref and of the default branch, which no pull request can write.
      - uses: actions/cache/restore@v5 # zizmor: ignore[cache-poisoning]
        if: runner.environment == 'github-hosted'
        with:
          path: ~/.cache/ccache
          key: ccache-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: ccache-
      - name: Build
        env:
          LEVEL: rehearsal
          REF: ${{ inputs.ref }}
          CONTAINER: ${{ inputs.container && 'yes' || '' }}
        run: |
          # GitHub serves a fork's commits and pull requests under the parent's URL too.
          if [[ $REF =~ ^([0-9a-f]{40}|(refs/)?pull/.*)$ ]]; then echo "Name a tag, a branch or a short commit."; exit 2; fi
          ./nox -s wheels -- --require "$LEVEL" ${REF:+"--pin=tt-metal=$REF"} ${CONTAINER:+--container}
      # Also after a failure, so that the next run goes on from there.
      - uses: actions/cache/save@v5
        if: ${{ !cancelled() && runner.environment == 'github-hosted' }}
        with:
          path: ~/.cache/ccache
          key: ccache-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v6
        with:
          name: built
          path: wheelhouse
          compression-level: 0

  simulator:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/make-room
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: actions/download-artifact@v7
        with:
          name: built
          path: wheelhouse
      # Wrong numbers always stop the release. A simulator that cannot run stops it only if that level is required.
      - name: Run real kernels on the simulator
        env:
          REQUIRED: ${{ vars.REQUIRED_LEVEL == 'simulator' && 'yes' || '' }}
          GH_TOKEN: ${{ github.token }} # for the simulator's hash, as runners share the limit of anonymous requests
        run: ./nox -s smoke -- --simulate ${REQUIRED:+--require=simulator}
      - uses: actions/upload-artifact@v6
        if: always()
        with:
          name: simulator-evidence
          path: wheelhouse/evidence

  smoke:
    if: vars.REQUIRED_LEVEL != 'simulator'
    needs: simulator
    runs-on: [self-hosted, tenstorrent]
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: actions/download-artifact@v7
        with:
          name: built
          path: wheelhouse
      - name: Smoke-test on the card
        env:
          LEVEL: ${{ vars.REQUIRED_LEVEL || 'device' }}
        run: ./nox -s smoke -- --require "$LEVEL"
      # Only evidence comes back from the card's runner, never wheels.
      - uses: actions/upload-artifact@v6
        if: always()
        with:
          name: evidence
          path: wheelhouse/evidence

  publish:
    # A team without a card has no `smoke` job, and a skipped job would otherwise skip this one too.
    if: >-
      !cancelled() && github.event_name == 'push' && needs.simulator.result == 'success'
      && (needs.smoke.result == 'success' || vars.REQUIRED_LEVEL == 'simulator')
    needs: [simulator, smoke]
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    environment: release
    permissions:
      contents: write # the release
      id-token: write # signing the attestation
      attestations: write # storing it
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v7
        with:
          name: built
          path: wheelhouse
      - uses: actions/download-artifact@v7
        with:
          name: simulator-evidence
          path: wheelhouse/evidence
      - uses: actions/download-artifact@v7
        if: needs.smoke.result == 'success'
        with:
          name: evidence
          path: wheelhouse/evidence
      - name: Verify
        run: ./nox -s verify
      # GitHub attests for a private repository only on its Enterprise Cloud plan.
      - uses: actions/attest-build-provenance@v3
        if: ${{ !github.event.repository.private || vars.ATTEST == 'true' }}
        with:
          subject-checksums: wheelhouse/SHA256SUMS
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
          HF_REPOSITORY: ${{ vars.HF_REPOSITORY }}
          LEVEL: ${{ vars.REQUIRED_LEVEL || 'device' }}
        run: >-
          ./nox -s publish -- --require "$LEVEL" --github "$GITHUB_REPOSITORY" --tag "$GITHUB_REF_NAME"
          ${HF_REPOSITORY:+"--hf=$HF_REPOSITORY"}
