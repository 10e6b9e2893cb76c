#!/usr/bin/env bash
# Installs the last commit from git and from its package, and with pip, and runs each one's demo in an empty folder.
set -euo pipefail
cd "$(dirname "$0")/.."

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# Both builds share their dependencies.
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}

cargo install --locked --root "$work/from-git" --git "file://$PWD" gateledger
git clone -q . "$work/clone"
(cd "$work/clone" && cargo package --locked --no-verify --target-dir "$work/target")
tar -xf "$work"/target/package/gateledger-*.crate -C "$work"
cargo install --locked --root "$work/from-package" --path "$work"/gateledger-*
rm -rf "$work/clone" "$work"/gateledger-*
python3 -m venv "$work/with-pip"
"$work/with-pip/bin/pip" install -q "git+file://$PWD"

for root in "$work/from-git" "$work/from-package" "$work/with-pip"; do
    mkdir "$root/empty"
    (cd "$root/empty" && env -i HOME="$root/home" "$root/bin/gateledger" demo > /dev/null && test -s exports/report.html)
    echo "demo works, installed ${root##*/}"
done
