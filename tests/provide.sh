#!/usr/bin/env bash
# Installs a program that the tests or the benchmarks need, unless it is on PATH already:
# into .tools in the checkout where that is possible, and otherwise through apt.
set -euo pipefail
program=$1
tools="$(cd "$(dirname "$0")/.." && pwd)/.tools"
PATH="$PATH:$tools/bin:/usr/sbin"
if [[ "$program" = python3.* ]]; then
    # pyenv puts each of its Pythons on PATH, whether or not that one is switched on.
    PATH="$tools/bin:$PATH" "$program" -c "" 2>/dev/null && exit
    echo "$program is missing: installing it into .tools from conda-forge, with micromamba"
    micromamba create --yes --quiet --override-channels --channel conda-forge \
        --prefix "$tools/$program" "python=${program#python}"
    mkdir -p "$tools/bin" && ln -sf "../$program/bin/$program" "$tools/bin/"
    exit
fi
command -v "$program" >/dev/null && exit

if [ "$program" = b3sum ]; then
    echo "b3sum is missing: building it into .tools with cargo"
    cargo install --quiet --locked --root "$tools" b3sum && exit
elif [ "$program" = ffmpeg ] && command -v micromamba >/dev/null; then
    echo "$program is missing: installing it into .tools from conda-forge"
    micromamba create --yes --quiet --override-channels --channel conda-forge \
        --prefix "$tools/$program" "$program" &&
        mkdir -p "$tools/bin" && ln -sf "../$program/bin/$program" "$tools/bin/" && exit
fi

echo "$program is missing: installing it for the whole machine with apt"
# apt refuses to run twice at once, and make may ask for several programs together.
exec 9<"$0"
flock 9
as_root=()
[ "$(id -u)" = 0 ] || as_root=(sudo)
"${as_root[@]}" apt-get update --quiet
packages=("$program")
[ "$program" != slurmctld ] || packages+=(slurmd slurm-client munge)
"${as_root[@]}" apt-get install --yes --quiet --no-install-recommends "${packages[@]}" 9<&-
