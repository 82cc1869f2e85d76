#!/bin/sh
# Prints the path of Python 3.14, from PATH, pyenv or micromamba. Failing that, it prints that of
# another Python that the newest JAX runs on.
set -eu

# offer PYTHON OLDEST: ends the script if that Python works, and is at least version 3.OLDEST.
offer() {
    # Running it also weeds out pyenv shims for versions that are not selected.
    if "$1" -c "import sys, ensurepip; sys.exit(sys.version_info < (3, $2))" 2>/dev/null; then
        echo "The newest JAX will run on $("$1" --version)." >&2
        command -v "$1"
        exit 0
    fi
}

offer_installed() {
    offer "python3.$1" "$1"
    if command -v pyenv >/dev/null; then
        for python in "$(pyenv root)/versions/3.$1".*/bin/python; do
            offer "$python" "$1"
        done
    fi
    offer python3 "$1"
}

offer_installed 14

prefix="$PWD/.venv-python3.14"
offer "$prefix/bin/python" 14
if command -v micromamba >/dev/null &&
    micromamba create -q -y -p "$prefix" --override-channels -c conda-forge python=3.14 pip >&2; then
    offer "$prefix/bin/python" 14
fi

offer_installed 13
offer_installed 12

echo "The newest JAX needs Python 3.12 or later. Put one, pyenv or micromamba on PATH." >&2
exit 1
