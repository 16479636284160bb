#!/bin/bash
# Follows a guide of doc/guides, after that folder's README: cases.sh GUIDE [PROGRAM...]
# The programs are those that the guide needs. Its fixed ports are safe in a network of its own.
# shellcheck source=test/system/lib.sh
source "$(dirname "$0")/../system/lib.sh"
need python3 "${@:2}"
isolate_network "$@"

# A checkout whose build/ is the one under test. Only the guides' own steps may lead to it.
mkdir "$TMP/skua"
cd "$TMP/skua"
ln -s "$SKUA_SOURCE/doc" doc
ln -s "$SKUA_BUILD" build
PATH=${PATH//"$SKUA_BUILD/apps:"/}
unset FI_PROVIDER_PATH FI_SKUA_DEVICE LD_LIBRARY_PATH

need_two_cores() {
  python3 -c 'import os; exit(not {0, 1} <= os.sched_getaffinity(0))' || skip "needs cores 0 and 1"
}

case $1 in
  appliance)
    need_two_cores
    (($(wc -l <doc/examples/kv.cc) < 200)) || fail "kv.cc has outgrown the guide's 200 lines"
    [[ -f build/drivers/dpdk/libskua-dpdk.so ]] || skip "built without DPDK"
    ;;
  stress-test)
    need_two_cores
    unshare --map-root-user --net true || skip "needs user namespaces"
    ;;
  storage-target) [[ -f build/apps/nbdkit-skua-plugin.so ]] || skip "built without nbdkit" ;;
  mpi-job) allow_any_mpirun ;;
esac

HOME=$TMP TMPDIR=$TMP "$SKUA_SOURCE/test/guides/follow.py" doc/guides/{README,"$1"}.md
