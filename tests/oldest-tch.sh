#!/usr/bin/env bash
# Builds a copy of the workspace with the oldest tch that the harness accepts, against that
# release's torch, and runs every sample probe with it.
set -euo pipefail
cd "$(dirname "$0")/.."
tch=0.24.0
torch=2.11.0
copy=$PWD/target/oldest-tch

mkdir -p "$copy"
git ls-files -z --cached --others --exclude-standard | xargs -0 cp -pP --parents -t "$copy"
.venv/bin/uv venv --quiet --allow-existing --python .venv/bin/python "$copy/.venv"
sed "s/^torch==.*/torch==$torch/" sample_models/requirements.txt |
    .venv/bin/uv pip install --quiet --python "$copy/.venv" --compile-bytecode -r -

cd "$copy"
LIBTORCH=$(echo "$copy"/.venv/lib/python3*/site-packages/torch)
export LIBTORCH
cargo update --quiet tch --precise $tch
cargo update --quiet torch-sys --precise $tch
cargo build
.venv/bin/python sample_models/export.py
.venv/bin/python sample_models/export_ddpm.py
target/debug/seedprobe doctor
target/debug/seedprobe check probes
