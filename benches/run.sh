#!/usr/bin/env bash
# Runs every benchmark and prints the tables of docs/performance.md. Leave the machine idle.
#
#     benches/run.sh [--agentdojo RUNS] [--only PART]...
set -euo pipefail
cd "$(dirname "$0")/.."

target=${CARGO_TARGET_DIR:-target}
if [ -z "${VIRTUAL_ENV:-}" ]; then
    python3 -m venv "$target/venv"
    . "$target/venv/bin/activate"
    pip install -q -r tests/python/requirements.txt
fi
cargo bench --locked --features internals --no-run --bench storage --bench gate
pip install -q --no-deps --force-reinstall .
python -m benches.suite --target "$target" "$@"
