#!/bin/sh
# Creates .venv on the version in .python-version, and replaces a .venv of any other version.
# If that version is not on PATH, it is installed from conda-forge into .python/.
set -eu
cd "$(dirname "$0")/.."
version=$(cat .python-version)
host_python=${PYTHON:-python3}

is_supported() {
    "$1" -c "import ensurepip, sys; sys.exit('%d.%d' % sys.version_info[:2] != '$version')" 2>/dev/null
}

find_python() {
    for candidate in "$host_python" "python$version" .python/bin/python; do
        if is_supported "$candidate"; then
            echo "$candidate"
            return
        fi
    done
    return 1
}

install_python() {
    echo "Python $version is not on PATH. Installing it from conda-forge into .python/"
    bootstrap=$(mktemp -d)
    trap 'rm -rf "$bootstrap"' EXIT
    # Inside the checkout, a pyenv shim fails if the version in .python-version is not installed.
    "$host_python" -m venv "$bootstrap" 2>/dev/null || (cd / && "$host_python" -m venv "$bootstrap") || return
    "$bootstrap/bin/python" -m pip install --quiet --constraint requirements/dev.txt py-rattler || return
    rm -rf .python
    "$bootstrap/bin/python" -m infra.conda "$PWD/.python" "$bootstrap/downloads" "python=$version"
}

if is_supported .venv/bin/python; then
    exit 0
fi
if ! find_python >/dev/null && ! install_python; then
    echo "Could not install Python $version. Install it, then run: make install PYTHON=/path/to/python$version" >&2
    exit 1
fi
python=$(find_python)
"$python" -m venv --clear .venv
