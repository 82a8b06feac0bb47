#!/bin/bash
# The action's first step. Its output names the Python that has clperf.
set -euo pipefail

fail() {
    echo "::error title=clperf::$1"
    exit 4
}

if [ "$CLPERF_INSTALL" = true ]; then
    command -v apt-get >/dev/null ||
        fail "there is no apt here. Install an OpenCL runtime and a C compiler, and set install: false"
    # The C compiler builds the recorder. A container may lack even Python and git.
    packages=(pocl-opencl-icd ocl-icd-opencl-dev gcc libc6-dev python3-venv git ca-certificates)
    if [ "${CLPERF_COMMENT:-}" = true ] && ! command -v gh >/dev/null; then packages+=(gh); fi
    as_root=(env DEBIAN_FRONTEND=noninteractive)
    [ "$(id -u)" = 0 ] || as_root=(sudo "${as_root[@]}")
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" apt-get install -y -qq --no-install-recommends "${packages[@]}" ||
        fail "apt could not install all of: ${packages[*]}. Install them in an earlier step, and set install: false"
fi

# With no target given, the project's own settings may name one.
case "$CLPERF_TARGET/$CLPERF_INSTALL" in
    none/* | /false) extra= ;;
    *) extra='[simulate]' ;;
esac

python=$(command -v python || command -v python3) || fail "there is no Python. Add actions/setup-python"
if "$python" -I -c 'import pytest_clperf' 2>/dev/null; then
    # The project has chosen the version, which stays.
    if [ "$CLPERF_INSTALL" = true ] && [ -n "$extra" ] && ! "$python" -I -c 'import ziglang' 2>/dev/null; then
        "$python" -m pip install -q "pytest-clperf$extra"
    fi
else
    # A pytest suite needs the plugin beside its own packages, unless those are the system's.
    in_place='import os, sys, sysconfig
marker = os.path.join(sysconfig.get_path("stdlib"), "EXTERNALLY-MANAGED")
sys.exit(sys.prefix == sys.base_prefix and os.path.exists(marker))'
    if [ "$CLPERF_TESTS" != pytest ] || ! "$python" -I -c "$in_place"; then
        shared=()
        [ "$CLPERF_TESTS" != pytest ] || shared=(--system-site-packages)
        "$python" -m venv "${shared[@]}" "$RUNNER_TEMP/clperf-venv"
        python=$RUNNER_TEMP/clperf-venv/bin/python
    fi
    "$python" -m pip install -q "$GITHUB_ACTION_PATH$extra"
fi
echo "python=$python" >>"$GITHUB_OUTPUT"
