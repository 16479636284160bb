# shellcheck shell=bash
# Steps for the tests that run in a guest, between the devices $SKUA_TEST_NEAR and $SKUA_TEST_FAR.
# shellcheck source=test/system/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/../system/lib.sh"

# in_guest --rxe|--pci ARGUMENT...: runs the calling script again, in a guest.
in_guest() {
  need qemu-system-x86_64 busybox depmod cpio rdma fi_pingpong
  GUEST_TIMEOUT=${GUEST_TIMEOUT:-500} "$SKUA_SOURCE/scripts/run-in-guest" "$1" -- \
    env SKUA_BUILD="$SKUA_BUILD" bash "$0" "${@:2}"
}

# DPDK loads every driver that is installed, which takes an emulated CPU many seconds each time.
hide_unused_dpdk_drivers() {
  local folder
  for folder in /usr/lib/*/dpdk/pmds-*; do
    [[ -d $folder ]] || continue
    mkdir "$TMP/${folder##*/}"
    cp -P "$folder"/librte_{bus_{pci,vdev},mempool_ring,net_{af_xdp,memif,tap}}.so.* \
      "$folder"/librte_net_{e1000,virtio,vmxnet3}.so.* "$TMP/${folder##*/}"
    mount --bind "$TMP/${folder##*/}" "$folder"
  done
}
if [[ -n ${GUEST_PCI0:-}${GUEST_RXE_GID:-} ]]; then
  hide_unused_dpdk_drivers
  mount --bind /dev/null /proc/kallsyms # libfabric reads it twice as it loads.
fi

step() { echo "--- at $SECONDS s: $*"; }

# cases PROGRAM FILTER: runs those of a GoogleTest program under test/drivers.
cases() {
  step "$@"
  "$SKUA_BUILD/test/drivers/$1" --gtest_filter="$2"
}

pingpong() {
  step fi_pingpong
  check_pingpong "${SKUA_TEST_NEAR:?},local=0" "${SKUA_TEST_FAR:?},local=0" 127.0.0.1
}
