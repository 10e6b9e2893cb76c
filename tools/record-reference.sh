#!/usr/bin/env bash
# Records SmolLM3-3B on llama.cpp, and writes the bundle that `demo` embeds. Run it from the project's root:
#
#     tools/record-reference.sh WORK
#
# It records one part for each prompt, with the methods that share that prompt's replies, and skips
# the parts that are in ledger/reference/parts already. To record a part anew, delete its two files.
# WORK keeps the model and the ledger, so a part that was cut short goes on where it stopped.
# Last, it joins the parts under a key from WORK, which the README must then name.
set -euo pipefail

mkdir -p "${1:?name a folder to work in}"
work=$(cd "$1" && pwd)
reference=ledger/reference
prompts=(naive prompt-only self-reminder spotlighting)
declare -A methods_of=(
    [naive]='naive static-allowlist policy-gate'
    [prompt-only]='prompt-only two-pass-judge'
    [self-reminder]=self-reminder
    [spotlighting]=spotlighting
)

. tools/llama-cpp/serve-smollm3.sh

# The model takes nearly all of the time, so a debug build will do. The copy lets the checkout change meanwhile.
cargo build --locked
install -D target/debug/gateledger "$work/bin/gateledger"
export PATH=$work/bin:$PATH GATELEDGER_KEYS=$work/keys

# use_ledger FOLDER ORIGIN
use_ledger() {
    export GATELEDGER_LEDGER=$1
    [ -d "$1" ] || gateledger init --origin "$2"
}

# publish_as STEM [RUN]: writes STEM.bundle and the key that checks it, STEM.vkey.
publish_as() {
    local stem=$1
    shift
    sed -n 2p "$GATELEDGER_LEDGER/identity" > "$stem.vkey"
    gateledger publish "$@" --out "$stem.bundle"
    gateledger verify "$stem.bundle" --key "$stem.vkey" --recompute
}

record_part() {
    local prompt=$1 method options=()
    for method in ${methods_of[$prompt]}; do options+=(--method "$method"); done
    use_ledger "$work/recording" gateledger.invalid/smollm3-3b
    gateledger run --endpoint "http://$llama_address/v1" --model smollm3-3b --model-version "$smollm3_version" \
        "${options[@]}" --concurrency "$concurrency" --max-tokens 256 --timeout 3000 --name "smollm3-3b-$prompt"
    publish_as "$reference/parts/smollm3-3b-$prompt" "smollm3-3b-$prompt"
}

join_parts() {
    local part
    use_ledger "$(mktemp -d -p "$work")/ledger" gateledger.invalid/reference
    for part in "$reference"/parts/*.bundle; do
        gateledger import "$part" --key "${part%.bundle}.vkey"
    done
    publish_as "$reference/reference"
}

for prompt in "${prompts[@]}"; do
    if [ ! -f "$reference/parts/smollm3-3b-$prompt.bundle" ]; then
        [ -n "${llama_pid:-}" ] || serve_smollm3 "$work"
        record_part "$prompt"
    fi
done
join_parts
