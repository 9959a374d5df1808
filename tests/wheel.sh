#!/usr/bin/env bash
# Installs a wheel outside the checkout, and uses its command, its package and its pytest plugin.
set -euo pipefail
wheel=$(realpath "$1")
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp "$root"/sample_models/static.py "$root"/tests/fixtures/python/loading/{frames,leak}.py .

"${PYTHON:-python3}" -m venv env
env/bin/pip install --quiet --no-index "$wheel"
files=$(env/bin/pip show --files seedprobe)
[[ $files == *seedprobe/py.typed* && $files != *sitecustomize* ]]
env/bin/pip install --quiet pytest

# Neither Rust nor the checkout is within reach from here on.
export PATH=/usr/bin:/bin
unset PYTHONPATH SEEDPROBE_PROGRAM
env/bin/seedprobe check --json --expect seed-ignored -- env/bin/python static.py --seed '{seed}' --out '{out}' |
    grep '"overwritten"' >/dev/null
[[ $(env/bin/python -c 'import leak, seedprobe; print(seedprobe.check(leak.render).verdict)') == seed-leaky ]]

cat >test_plugin.py <<END
import leak, pytest

def test_a_leak_fails_unless_it_is_expected(seedprobe):
    seedprobe.check(leak.render, expect="seed-leaky")
    with pytest.raises((AssertionError, pytest.fail.Exception), match="seed-leaky"):
        seedprobe.check(leak.render)
END
env/bin/python -m pytest --quiet
echo "$(basename "$wheel") works"
