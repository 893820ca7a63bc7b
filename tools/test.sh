#!/bin/sh
# Install ptxtool and its development tools into .venv, then run the tests on every core.
# Arguments go to pytest.
set -eu
cd "$(dirname "$0")/.."
. tools/setup.sh
install_project ".[dev]"

exec pytest -n auto "$@"
