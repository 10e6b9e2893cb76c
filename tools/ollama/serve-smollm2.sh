# Sourced by the scripts that need real models. `serve_smollm2 WORK SIZE...` installs Ollama under
# WORK, starts it on loopback until the calling script exits, and builds smollm2:SIZE for each size
# (1.7B, 360M). Needs micromamba and Python. THREADS limits the cores that a model uses.
# shellcheck shell=bash

ollama_scripts=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
export OLLAMA_HOST=127.0.0.1:${OLLAMA_PORT:-21434} OLLAMA_NO_CLOUD=1

modelfile() {
    printf 'FROM %s\nTEMPLATE """%s\n"""\n' "$1" "$(cat "$ollama_scripts/smollm2.template")"
    printf 'PARAMETER stop "<|im_end|>"\nPARAMETER num_ctx 2048\n'
    if [ -n "${THREADS:-}" ]; then printf 'PARAMETER num_thread %s\n' "$THREADS"; fi
}

build_smollm2() {
    local work=$1 size=$2 blob
    local gguf=$work/smollm2-$size.gguf
    if [ ! -f "$gguf" ]; then
        "$work/venv/bin/hf" download "HuggingFaceTB/SmolLM2-$size-Instruct" \
            --local-dir "$work/SmolLM2-$size" --exclude 'onnx/*' --exclude 'runs/*'
        modelfile "$work/SmolLM2-$size" > "$work/Modelfile"
        ollama create smollm2:raw -q q8_0 -f "$work/Modelfile"
        # Ollama's import picks another model's pre-tokenizer, which changes the answers.
        blob=$(ollama show --modelfile smollm2:raw | sed -n 's/^FROM //p')
        "$work/venv/bin/gguf-new-metadata" --pre-tokenizer smollm --force "$blob" "$gguf"
        ollama rm smollm2:raw
    fi
    modelfile "$gguf" > "$work/Modelfile"
    ollama create "smollm2:${size,,}" -f "$work/Modelfile"
}

serve_smollm2() {
    local work=$1 size
    shift
    [ -x "$work/ollama/bin/ollama" ] ||
        micromamba create -y -p "$work/ollama" -c conda-forge 'ollama=*=cpu*'
    if [ ! -x "$work/venv/bin/gguf-new-metadata" ]; then
        python3 -m venv "$work/venv"
        "$work/venv/bin/pip" install -q huggingface_hub gguf
    fi
    export PATH=$work/ollama/bin:$PATH OLLAMA_MODELS=$work/models
    ollama serve > "$work/ollama.log" 2>&1 &
    ollama_pid=$!
    trap 'kill $ollama_pid' EXIT
    for _ in $(seq 60); do ollama list > /dev/null 2>&1 && break || sleep 1; done
    for size in "$@"; do build_smollm2 "$work" "$size"; done
}
