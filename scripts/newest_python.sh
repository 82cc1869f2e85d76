#!/bin/sh
# Prints the path of a Python that the newest JAX runs on: from PATH, pyenv or micromamba.
set -eu

offer() {
    # Running it also weeds out pyenv shims for versions that are not selected.
    if "$1" -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 12))' 2>/dev/null; then
        command -v "$1"
        exit 0
    fi
}

for version in 3.13 3.12; do
    offer "python$version"
    if command -v pyenv >/dev/null; then
        for python in "$(pyenv root)/versions/$version".*/bin/python; do
            offer "$python"
        done
    fi
done
offer python3

prefix="$PWD/.venv-python"
offer "$prefix/bin/python"
if command -v micromamba >/dev/null; then
    micromamba create -q -y -p "$prefix" -c conda-forge python=3.13 >&2
    offer "$prefix/bin/python"
fi

echo "The newest JAX needs Python 3.12 or later. Put one, pyenv or micromamba on PATH." >&2
exit 1
