#!/bin/bash
# Runs a test program under libfabric 2.x, with the provider that was built for the system's.
#
#   libfabric2_test.sh PROGRAM [ARGUMENT...]
# shellcheck source=test/system/lib.sh
source "$(dirname "$0")/../system/lib.sh"

library=${SKUA_CONDA_PREFIX:-}/lib/libfabric.so.1
[[ -n ${SKUA_CONDA_PREFIX:-} && -f $library ]] ||
  skip "set SKUA_CONDA_PREFIX to an environment with libfabric 2.x"
version=$(LD_PRELOAD=$library fi_info --version)
[[ $version == *"libfabric: 2."* ]] || fail "$library is not libfabric 2.x: $version"
LD_PRELOAD=$library "$@"
