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

step() { echo "--- at $SECONDS s: $*"; }

# cases PROGRAM FILTER: runs those of a GoogleTest program under test/drivers.
cases() {
  step "$@"
  "$SKUA_BUILD/test/drivers/$1" --gtest_filter="$2"
}

pingpong() {
  step fi_pingpong
  check_pingpong "${SKUA_TEST_NEAR:?}" "${SKUA_TEST_FAR:?}" 127.0.0.1
}
