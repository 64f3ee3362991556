#!/usr/bin/env bash
# Gradescope runs this once, as root, to build the image. Everything slow happens here.
set -euo pipefail
source_dir="$(cd "$(dirname "$0")" && pwd)"
home="$(dirname "$source_dir")"
export PATH="$PATH:$HOME/.cargo/bin" CARGO_TARGET_DIR="$home/build"
umask 022

if ! command -v cc >/dev/null || ! command -v curl >/dev/null; then
    apt-get update
    apt-get install -y build-essential ca-certificates curl
fi
if ! command -v cargo >/dev/null; then
    curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- -y --profile minimal --default-toolchain @RUST@
fi

# Grading the untouched copy builds all that does not depend on a submission, and checks the tests.
cd "$source_dir/forge"
cargo build --package forge-course
"$CARGO_TARGET_DIR/debug/forge-course" grade @OPTIONS@
