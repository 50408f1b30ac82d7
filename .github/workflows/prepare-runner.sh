#!/usr/bin/env bash
# Installs Rust on a GitHub-hosted runner, and makes room to compile the EC2 SDK.
set -euo pipefail

if [[ "${RUNNER_ENVIRONMENT:-}" != github-hosted ]]; then
  echo "error: this deletes system directories, so it runs only on a GitHub-hosted runner" >&2
  exit 1
fi

# The SDK needs about 9 GB of memory to compile, which is more than a private repository's runner has.
# macOS adds swap by itself.
if [[ "$RUNNER_OS" == Linux ]]; then
  sudo rm -rf /usr/local/lib/android /usr/share/dotnet
  sudo fallocate --length 8G /swap-for-rustc
  sudo chmod 600 /swap-for-rustc
  sudo mkswap /swap-for-rustc
  sudo swapon /swap-for-rustc
fi

rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt
rustup default 1.95
