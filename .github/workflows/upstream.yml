name: upstream

on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions: {}

concurrency:
  group: upstream

jobs:
  newest:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: read
    defaults:
      run:
        shell: bash # with pipefail
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/make-room
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: See what is newer
        run: ./nox -s tt-wheels -- pin | tee report.txt
      - name: Build the newest set
        run: ./nox -s wheels -- --set newest --require rehearsal 2>&1 | tee --append report.txt
      - name: Report what broke
        if: always()
        run: sed 's/^/    /' report.txt >> "$GITHUB_STEP_SUMMARY"
