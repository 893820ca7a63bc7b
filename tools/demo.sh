#!/bin/sh
# Install ptxtool into .venv, then check, lower and build an example for sm_90.
set -eu
cd "$(dirname "$0")/.."
. tools/setup.sh
install_project .

mkdir -p build
set -x
ptxtool check examples/saxpy.ptx --arch sm_90
ptxtool lower examples/saxpy.ptx --arch sm_90 -o build/saxpy.ll
ptxtool build examples/saxpy.ptx --arch sm_90 -o build/saxpy.cubin
