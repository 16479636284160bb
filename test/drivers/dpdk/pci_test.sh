#!/bin/bash
# pci_test.sh NIC: the pci link on two emulated NICs that are wired together, in a guest.
# shellcheck source=test/drivers/guest.sh
source "$(dirname "$0")/../guest.sh"

if [[ -z ${GUEST_PCI0:-} ]]; then
  GUEST_NIC=$1 in_guest --pci "$1"
  exit
fi

export SKUA_TEST_NEAR=pci:$GUEST_PCI0,ip=10.0.0.1/24 SKUA_TEST_FAR=pci:${GUEST_PCI1:?},ip=10.0.0.2/24
if [[ $1 == vmxnet3 ]]; then # It has checksum offload and several queues, and can send without a copy.
  SKUA_TEST_FAR_PREFIX='' cases contract_test '*EverySize*:*Capacity*:*NeverSleeps*:*HeldTails*'
  SKUA_TEST_NIC_OPTIONS=,queues=2,mtu=9000 cases dpdk/dpdk_test 'Nic.*'
  cases worker_test '*ZeroCopy*'
else
  SKUA_TEST_FAR_PREFIX='' cases contract_test '*'
  modprobe tun
  cases dpdk/dpdk_test 'Nic*'
  pingpong
fi
step "the end"
