name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-go@v7
        with:
          go-version: "1.27"
      - uses: mamba-org/setup-micromamba@v3
      # The outside data is not ours to commit. Name a repository that holds it in the variable
      # TESTDATA_REPOSITORY; without one, the tests that read it are skipped.
      - uses: actions/checkout@v7
        if: vars.TESTDATA_REPOSITORY
        with:
          repository: ${{ vars.TESTDATA_REPOSITORY }}
          token: ${{ secrets.TESTDATA_TOKEN || github.token }}
          path: .testdata
      - run: .ci/run
        env:
          VDBKIT_TESTDATA: ${{ vars.TESTDATA_REPOSITORY && format('{0}/.testdata', github.workspace) || 'none' }}
