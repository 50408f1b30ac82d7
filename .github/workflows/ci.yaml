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
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - uses: Swatinem/rust-cache@v2
      - run: make test

  # No cache here: a release is built from the tagged source alone.
  build:
    if: github.ref_type == 'tag'
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: .github/workflows/prepare-runner.sh
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make package
      - run: cargo build --release --locked --bin eks-janitor
      - name: Gather the files
        run: |
          mkdir release
          cp target/lambda/intake.zip target/lambda/sweeper.zip release/
          tar -czf release/eks-janitor-x86_64-linux.tar.gz -C target/release eks-janitor
          cd release
          sha256sum -- *.zip *.tar.gz > SHA256SUMS
      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: release
          if-no-files-found: error

  # Apart from the build, so that no dependency's build script runs with the right to write.
  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: release
          path: release
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes release/*
        env:
          GH_TOKEN: ${{ github.token }}
