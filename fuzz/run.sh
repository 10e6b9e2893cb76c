#!/usr/bin/env bash
# Fuzzes parsers for so many seconds each. It needs cargo-fuzz.
#
#     fuzz/run.sh SECONDS [reply|gate|proxy|frames|bundle|events|approvals|conversations|notes]...
set -euo pipefail
cd "$(dirname "$0")"

seconds=${1:?give the seconds for each parser}
shift
# Several targets write a real ledger for each input, and would mostly wait for the disk.
if [ -z "${TMPDIR:-}" ] && [ -d /dev/shm ]; then
    export TMPDIR=/dev/shm
fi
[ -f Cargo.lock ] || cp ../Cargo.lock .
for parser in ${@:-reply gate proxy frames bundle events approvals conversations notes}; do
    mkdir -p "corpus/$parser"
    # The crate has no unsafe code, so a sanitizer would only slow the search for panics.
    PARSER=$parser CORPUS=corpus/$parser GATELEDGER_THREADS=1 \
        cargo fuzz run --sanitizer none --codegen-units 16 parsers "corpus/$parser" -- \
        -max_total_time="$seconds" -timeout=10 -rss_limit_mb=1024 -close_fd_mask=2 -print_final_stats=1
done
