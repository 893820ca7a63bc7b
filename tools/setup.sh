# Sourced from the top folder by the other scripts. PYTHON names the interpreter.

# Make .venv, put it on PATH, and install `.` or `.[dev]` there at the pinned versions.
# pip runs again only when what it would install has changed.
install_project() {
    python=${PYTHON:-python3}
    if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
        echo "ptxtool needs Python 3.11 or later; set PYTHON to one" >&2
        exit 2
    fi
    [ -x .venv/bin/pip ] || "$python" -m venv .venv
    PATH=$PWD/.venv/bin:$PATH
    stamp=.venv/installed-$({ echo "$1"; cat pyproject.toml requirements-dev.txt; } | cksum | tr ' ' -)
    if [ ! -e "$stamp" ]; then
        echo "Installing into .venv; the first time takes a few minutes." >&2
        pip install --quiet --disable-pip-version-check -c requirements-dev.txt -e "$1"
        touch "$stamp"
    fi
}
