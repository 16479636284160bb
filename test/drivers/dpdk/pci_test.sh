#!/bin/bash
# pci_test.sh [NIC...]: the pci link on two emulated NICs that are wired together, in a guest.
# shellcheck source=test/system/lib.sh
source "$(dirname "$0")/../../system/lib.sh"

if [[ -z ${GUEST_PCI0:-} ]]; then
  need qemu-system-x86_64 busybox depmod cpio
  (($#)) || set -- virtio-net-pci vmxnet3
  for nic; do
    GUEST_NIC=$nic GUEST_TIMEOUT=400 "$SKUA_SOURCE/scripts/run-in-guest" --pci -- \
      env SKUA_BUILD="$SKUA_BUILD" bash "$0" "$nic"
  done
  exit
fi

nic=$1
near=pci:$GUEST_PCI0,ip=10.0.0.1/24 far=pci:${GUEST_PCI1:?},ip=10.0.0.2/24

contract() {
  echo "--- $nic: the contract, at $SECONDS s"
  SKUA_TEST_NEAR=$near SKUA_TEST_FAR=$far SKUA_TEST_FAR_PREFIX='' \
    "$SKUA_BUILD/test/drivers/contract_test" --gtest_brief=1 --gtest_filter="$1"
}

driver_tests() {
  echo "--- $nic: $1, at $SECONDS s"
  "$SKUA_BUILD/test/drivers/dpdk/dpdk_test" --gtest_brief=1 --gtest_filter="$1"
}

case $nic in
  virtio-net-pci)
    contract '*'
    modprobe tun
    driver_tests 'Nic.*:NicSteering.*'
    ;;
  *) # vmxnet3 has checksum offload and several queues, and can send without a copy.
    contract '*EverySize*:*Capacity*:*NeverSleeps*:*HeldTails*'
    SKUA_TEST_NIC_OPTIONS=,queues=2,mtu=9000 driver_tests 'Nic.*:NicZeroCopy.*'
    ;;
esac
echo "--- $nic: done at $SECONDS s"
