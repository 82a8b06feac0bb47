#!/bin/bash
# The action's first step. Its output names the Python that has clperf.
set -euo pipefail

if [ "$CLPERF_INSTALL" = true ]; then
    packages=(pocl-opencl-icd ocl-icd-opencl-dev python3-venv g++ liboclgrind-dev)
    case "$CLPERF_TARGET" in
        "" | none) ;;
        *) packages+=(clang-15 libclc-15 rocm-device-libs) ;;
    esac
    as_root=(env DEBIAN_FRONTEND=noninteractive)
    [ "$(id -u)" = 0 ] || as_root=(sudo "${as_root[@]}")
    "${as_root[@]}" apt-get update -qq
    # Releases name their compilers differently, and the gate says so if it lacks one.
    mapfile -t offered < <(apt-cache show "${packages[@]}" | sed -n 's/^Package: //p' | sort -u)
    "${as_root[@]}" apt-get install -y -qq --no-install-recommends "${offered[@]}"
fi

python=$(command -v python || command -v python3)
if ! "$python" -I -c 'import pytest_clperf' 2>/dev/null; then
    # A pytest suite needs the plugin beside its own packages. Programs need no Python of theirs.
    if [ "$CLPERF_TESTS" != pytest ]; then
        "$python" -m venv "$RUNNER_TEMP/clperf-venv"
        python=$RUNNER_TEMP/clperf-venv/bin/python
    fi
    "$python" -m pip install -q "$GITHUB_ACTION_PATH"
fi
if [ "$CLPERF_INSTALL" = true ] && [ -n "$CLPERF_TARGET" ] && ! command -v ptxas >/dev/null; then
    "$python" -m pip install -q nvidia-cuda-nvcc
fi
echo "python=$python" >>"$GITHUB_OUTPUT"
