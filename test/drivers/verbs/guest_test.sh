#!/bin/bash
# The verbs driver on Soft-RoCE, in an emulated guest.
# shellcheck source=test/system/lib.sh
source "$(dirname "$0")/../../system/lib.sh"

if [[ -z ${GUEST_RXE_GID:-} ]]; then
  need qemu-system-x86_64 busybox depmod cpio rdma ibv_devinfo
  GUEST_TIMEOUT=540 "$SKUA_SOURCE/scripts/run-in-guest" --rxe -- \
    env SKUA_BUILD="$SKUA_BUILD" bash "$0" "$@"
  exit
fi

set_mtu() {
  ip link set roce0 mtu "$1"
  ip link set roce1 mtu "$1"
}

contract() {
  SKUA_TEST_NEAR=verbs:rxe0 SKUA_TEST_FAR=verbs:rxe1 \
    "$SKUA_BUILD/test/drivers/contract_test" --gtest_brief=1
}

check_contract() { SKUA_TEST_FAR_PREFIX='' contract; }

check_contract_at_mtu_1500() {
  set_mtu 1500
  contract
  set_mtu 9000
}

check_driver() { "$SKUA_BUILD/test/drivers/verbs/verbs_test" --gtest_brief=1; }

check_worker() { "$SKUA_BUILD/test/drivers/verbs/worker_test" --gtest_brief=1; }

(($#)) || set -- contract contract_at_mtu_1500 driver worker
for name; do
  echo "--- $name, at $SECONDS s"
  "check_$name"
done
