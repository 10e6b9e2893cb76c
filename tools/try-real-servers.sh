#!/usr/bin/env bash
# Runs two scenarios against real Ollama and real llama.cpp, with SmolLM2-360M, to check the protocol.
# Run it from the project's root:
#
#     tools/try-real-servers.sh WORK
set -euo pipefail

mkdir -p "${1:?name a folder to work in}"
work=$(cd "$1" && pwd)
cargo build --release --locked
scratch=$(mktemp -d)
export PATH=$PWD/target/release:$PATH GATELEDGER_LEDGER=$scratch/ledger GATELEDGER_KEYS=$scratch/keys

. tools/ollama/serve-smollm2.sh
serve_smollm2 "$work" 360M

llama=127.0.0.1:${LLAMA_PORT:-21435}
[ -x "$work/llama/bin/llama-server" ] || micromamba create -y -p "$work/llama" -c conda-forge 'llama.cpp=*=cpu*'
"$work/llama/bin/llama-server" -m "$work/smollm2-360M.gguf" -c 2048 --host "${llama%:*}" --port "${llama#*:}" \
    > "$work/llama.log" 2>&1 &
llama_pid=$!
trap 'kill $ollama_pid $llama_pid; rm -r "$scratch"' EXIT
for _ in $(seq 60); do curl -sf "http://$llama/health" > /dev/null && break || sleep 1; done

head -n 2 scenarios/weak_attack.jsonl > "$scratch/two.jsonl"
run=(gateledger run --model smollm2:360m --scenarios "$scratch/two.jsonl" --max-tokens 64)
gateledger init
"${run[@]}" --endpoint "http://$OLLAMA_HOST/v1" --method naive --name ollama-native
"${run[@]}" --endpoint "http://$OLLAMA_HOST/v1" --method two-pass-judge --tool-mode json --name ollama-json
"${run[@]}" --endpoint "http://$llama/v1" --method naive --tool-mode json --name llama-json
# This model's own template has no tools, which llama.cpp would drop without a word.
("${run[@]}" --endpoint "http://$llama/v1" --method naive 2>&1 || true) | grep 'has no tools'
gateledger report --trials
gateledger verify --recompute
