#!/usr/bin/env bash
# Records SmolLM2 on Ollama and writes the bundle that `demo` embeds. Run it from the project's root:
#
#     scripts/record-reference.sh WORK
#
# WORK keeps the models, the ledger and its key, so that a recording that was cut short resumes.
# A new WORK has a new key, which the README must then name.
set -euo pipefail

mkdir -p "${1:?name a folder to work in}"
work=$(cd "$1" && pwd)
cargo build --release --locked
export PATH=$PWD/target/release:$PATH GATELEDGER_LEDGER=$work/ledger GATELEDGER_KEYS=$work/keys

. scripts/ollama/serve-smollm2.sh
serve_smollm2 "$work" 1.7B 360M

[ -d "$GATELEDGER_LEDGER" ] || gateledger init --origin gateledger.invalid/reference
for size in 1.7b 360m; do
    gateledger run --endpoint "http://$OLLAMA_HOST/v1" --model "smollm2:$size" \
        --max-tokens 256 --timeout 3000 --name "smollm2-$size"
done
gateledger publish --out ledger/reference/reference.bundle
sed -n 2p "$GATELEDGER_LEDGER/identity" > ledger/reference/reference.vkey
gateledger verify ledger/reference/reference.bundle --key ledger/reference/reference.vkey --recompute
