#!/usr/bin/env bash
# Installs seedprobe in each way that the manual gives, outside the checkout and with the manual's
# own commands, and has each result probe a real renderer.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
install=$root/docs/install.md
rust=$root/docs/rust.md

# Prints the Nth block of a language in a page.
block() {
    awk -v opening="\`\`\`$2" -v wanted="$3" '
        $0 == "```" { inside = 0 }
        inside { print; found = 1 }
        $0 == opening { inside = ++count == wanted }
        END { exit !found }' "$1"
}

follow() {
    local lines
    lines=$(block "$1" sh "$2")
    echo "$lines" | sed 's/^/$ /'
    eval "$lines"
}

# Fails unless the seedprobe on PATH lies under $1, and finds the fault in the target that follows.
convicts() {
    [[ $(command -v seedprobe) == "$1"/* ]]
    (cd "$work" && seedprobe check --json --expect seed-ignored "${@:2}") | grep '"overwritten"' >/dev/null
    echo "ok: $(command -v seedprobe)"
}

# The files as they are now, committed or not, in a repository of their own.
mkdir "$work/repository"
(cd "$root" && git ls-files -z --cached --others --exclude-standard |
    tar --null --ignore-failed-read -T - -c) | tar -x -C "$work/repository"
git -C "$work/repository" init --quiet
git -C "$work/repository" add --all
git -C "$work/repository" -c user.name=test -c user.email=test@example.invalid commit --quiet -m test
REPO=file://$work/repository
git clone --quiet "$REPO" "$work/clone"
cp "$root/sample_models/static.py" "$root/sample_models/exported/overwritten.pt" "$work"
static=(-- python3 static.py --seed '{seed}' --out '{out}')

# The builds share their dependencies, which are most of the time.
export CARGO_TARGET_DIR=$root/target/install
export UV_TOOL_DIR=$work/uv/tools UV_TOOL_BIN_DIR=$work/uv/bin
unset LIBTORCH LD_LIBRARY_PATH VIRTUAL_ENV
cd "$work/clone"

(
    python3 -m venv "$work/pip"
    PATH=$work/pip/bin:$PATH
    before=$(pip freeze --all)
    follow "$install" 1
    [[ $(pip freeze --all | grep -v '^seedprobe') == "$before" ]]
    convicts "$work/pip" "${static[@]}"
    pip uninstall --quiet --yes seedprobe
    follow "$install" 2
    convicts "$work/pip" "${static[@]}"

    # The harness is built once, for the torch at hand.
    export XDG_CACHE_HOME=$work/cache
    PATH=$PATH:$root/.venv/bin VIRTUAL_ENV=$root/.venv convicts "$work/pip" overwritten.pt 2>"$work/said"
    grep 'built the harness' "$work/said"
    VIRTUAL_ENV=$root/.venv follow "$install" 6 2>"$work/said" | grep "^ok  *harness .*$work/cache"
    [[ ! -s $work/said ]]

    follow "$install" 3
    "$root/tests/wheel.sh" dist/*.whl
)
(
    PATH=$work/uv/bin:$PATH:$root/.venv/bin
    follow "$install" 4
    convicts "$work/uv" "${static[@]}"
)

cargo package --locked --no-verify -p seedprobe -p seedprobe-tch
for crate in "$CARGO_TARGET_DIR"/package/*.crate; do tar -xzf "$crate" -C "$work"; done
cd "$work"
(
    PATH=$work/packaged/bin:$PATH
    cargo install --locked --root packaged --path seedprobe-[0-9]*
    convicts "$work/packaged" "${static[@]}"
)

export CARGO_INSTALL_ROOT=$work/cargo
PATH=$work/cargo/bin:$PATH
follow "$install" 5
[[ $(ldd cargo/bin/seedprobe) != *torch* ]]
convicts "$work/cargo" "${static[@]}"

PATH=$root/.venv/bin:$PATH
follow "$install" 7
convicts "$work/cargo" overwritten.pt
follow "$install" 8
HOME=$work follow "$install" 9
bash -n "$work/.local/share/bash-completion/completions/seedprobe"

CRATE=$(echo "$work"/seedprobe-tch-*)
follow "$rust" 1
block "$rust" rust 1 >src/main.rs
block "$rust" rust 2 >build.rs
block "$rust" toml 1 >>Cargo.toml
ln -s "$CARGO_TARGET_DIR" target
follow "$rust" 2
sed -i 's/let video =/generator.manual_seed(42)?;\n&/' src/main.rs
cargo build --release
convicts "$work/cargo" --harness my-renderer/target/release/my-renderer
echo "every way of installing works"
