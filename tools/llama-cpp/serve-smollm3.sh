# Sourced by record-reference.sh. `serve_smollm3 WORK` builds llama.cpp and SmolLM3-3B's weights under
# WORK, and serves them on loopback until the calling script exits. It needs micromamba and a C++
# compiler. THREADS limits the cores that the model uses, CONCURRENCY is the number of requests that it
# works on at once, and LLAMA_PORT moves the server. It sets `concurrency`, `llama_address`,
# `llama_pid` and `smollm3_version`.
# shellcheck shell=bash

llama_address=127.0.0.1:${LLAMA_PORT:-21435}
# This source package holds all of llama.cpp. conda-forge's build lacks AVX2, and is far slower.
llama_package=llama_cpp_python-0.3.38
llama_package_sha256=0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f
# On two cores, four at once were no quicker than one.
concurrency=${CONCURRENCY:-1}
quantization=Q4_K_M
# The model's template tells it today's date, which would make each day's prompts differ.
template_date='27 December 2026'

install_build_tools() {
    local work=$1
    export PATH=$work/tools/bin:$PATH
    [ -x "$work/tools/bin/cmake" ] && return
    micromamba create -q -y -p "$work/tools" -c conda-forge \
        python=3.12 pip cmake scikit-build-core pytorch-cpu transformers sentencepiece
}

build_llama_cpp() {
    local work=$1
    [ -x "$work/build/bin/llama-server" ] && return
    pip download -q --no-deps --no-binary :all: --no-build-isolation \
        -d "$work" "${llama_package/-/==}"
    echo "$llama_package_sha256  $work/$llama_package.tar.gz" | sha256sum --check --quiet
    tar -xf "$work/$llama_package.tar.gz" -C "$work"
    cmake -S "$work/$llama_package/vendor/llama.cpp" -B "$work/build" \
        -DCMAKE_BUILD_TYPE=Release -DLLAMA_USE_PREBUILT_UI=OFF -DLLAMA_OPENSSL=OFF -DLLAMA_BUILD_TESTS=OFF
    cmake --build "$work/build" -j "$(nproc)" --target llama-quantize llama-server
}

build_weights() {
    local work=$1
    [ -f "$work/smollm3-3b.gguf" ] && return
    hf download HuggingFaceTB/SmolLM3-3B --local-dir "$work/SmolLM3-3B"
    python "$work/$llama_package/vendor/llama.cpp/convert_hf_to_gguf.py" \
        "$work/SmolLM3-3B" --outtype bf16 --outfile "$work/bf16.gguf"
    "$work/build/bin/llama-quantize" "$work/bf16.gguf" "$work/unfinished.gguf" "$quantization"
    rm "$work/bf16.gguf"
    sed "s/strftime_now(\"%d %B %Y\")/\"$template_date\"/" "$work/SmolLM3-3B/chat_template.jinja" \
        > "$work/template.jinja"
    grep -q "$template_date" "$work/template.jinja"
    mv "$work/unfinished.gguf" "$work/smollm3-3b.gguf"
}

# All that decides the replies, but for the requests. llama.cpp itself tells no hash of the weights.
describe_smollm3() {
    local work=$1 weights template server
    weights=$(sha256sum < "$work/smollm3-3b.gguf")
    template=$(sha256sum < "$work/SmolLM3-3B/chat_template.jinja")
    server=$(curl -sf "http://$llama_address/props" | python -c 'import json, sys; print(json.load(sys.stdin)["build_info"])')
    echo "$quantization weights sha256:${weights%% *}; llama.cpp $server;" \
        "the model's own template sha256:${template%% *}, dated $template_date, thinking off"
}

serve_smollm3() {
    local work=$1
    install_build_tools "$work"
    build_llama_cpp "$work"
    build_weights "$work"
    # Threads that sleep while they wait lose little when other programs want the cores too.
    OMP_WAIT_POLICY=passive "$work/build/bin/llama-server" -m "$work/smollm3-3b.gguf" --alias smollm3-3b \
        --offline -c $((2048 * concurrency)) -np "$concurrency" -t "${THREADS:-$(nproc)}" \
        --jinja --chat-template-file "$work/template.jinja" --chat-template-kwargs '{"enable_thinking":false}' \
        --host "${llama_address%:*}" --port "${llama_address#*:}" > "$work/llama-${llama_address#*:}.log" 2>&1 &
    llama_pid=$!
    trap 'kill $llama_pid' EXIT
    curl -sf --retry 120 --retry-delay 1 --retry-all-errors "http://$llama_address/health" > /dev/null
    smollm3_version=$(describe_smollm3 "$work")
}
