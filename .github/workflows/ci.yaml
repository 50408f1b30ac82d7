name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  AWS_EC2_METADATA_DISABLED: "true"
  CARGO_INCREMENTAL: "0"
  SAM_CLI_TELEMETRY: "0"

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: .github/workflows/prepare-runner.sh
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - uses: Swatinem/rust-cache@v2
      - run: make test
      - run: make test-clients

  # No cache here: a release is built from the tagged source alone.
  compile:
    if: github.ref_type == 'tag'
    needs: test
    strategy:
      matrix:
        include:
          - {target: x86_64-unknown-linux-gnu, runner: ubuntu-24.04}
          - {target: aarch64-unknown-linux-gnu, runner: ubuntu-24.04}
          - {target: x86_64-apple-darwin, runner: macos-15}
          - {target: aarch64-apple-darwin, runner: macos-15}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 180
    env:
      TARGETS: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: .github/workflows/prepare-runner.sh
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: rustup target add "$TARGETS"
      - run: make binaries
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.target }}
          # The wildcard keeps the target's folder in the artifact.
          path: |
            target/*/release/eks-janitor
            target/*/release/intake
            target/*/release/sweeper
          if-no-files-found: error

  assemble:
    needs: compile
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - uses: actions/download-artifact@v7
        with:
          path: target
          merge-multiple: true
      - run: make release-folder TARGETS="$(cd target && echo *)"
      - uses: actions/upload-artifact@v6
        with:
          name: release
          path: target/dist
          if-no-files-found: error

  # Apart from the build, so that no dependency's build script runs with the right to write or to sign.
  publish:
    needs: assemble
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      attestations: write
      contents: write
      id-token: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          name: release
          path: release
      - uses: actions/attest-build-provenance@v3
        with:
          subject-path: release/*
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes release/*
        env:
          GH_TOKEN: ${{ github.token }}
