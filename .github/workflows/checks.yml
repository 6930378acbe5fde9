name: checks

on:
  pull_request:
  push:
    branches: [main]

permissions: {}

concurrency:
  group: checks-${{ github.ref }}
  cancel-in-progress: true

jobs:
  # A fork's code runs here, so this stays on GitHub's own runners and has no secrets.
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # the tests install the release from the history
          persist-credentials: false
      - uses: ./.github/actions/make-room
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install what the tests need, then run the lint and every test
        run: sudo --preserve-env env "PATH=$PATH" "HOME=/root" bash .ci/run
