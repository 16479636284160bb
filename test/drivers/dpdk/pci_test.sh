#!/bin/bash
# pci_test.sh NIC: the pci and xdp links on two emulated NICs that are wired together, in a guest.
# shellcheck source=test/drivers/guest.sh
source "$(dirname "$0")/../guest.sh"

if [[ -z ${GUEST_PCI0:-} ]]; then
  need jq qemu-system-x86_64
  qemu-system-x86_64 -device "$1,help" 2>&1 | grep "^$1 options" >/dev/null ||
    skip "this QEMU has no $1; Debian 13's has"
  GUEST_NIC=$1 in_guest --pci "$1"
  exit
fi

# give_to_kernel PCI_ADDRESS HOST IFACE IP
give_to_kernel() {
  local device=/sys/bus/pci/devices/$1 interface
  echo >"$device/driver_override"
  echo "$1" >"$device/driver/unbind"
  echo "$1" >/sys/bus/pci/drivers_probe
  interface=$(find "$device/" -path '*/net/*' -prune -printf %f)
  add_host "$2"
  ip link set "$interface" netns "$2" name "$3" up
  ip -n "$2" address add "$4/24" dev "$3"
}

export SKUA_TEST_NEAR=pci:$GUEST_PCI0,ip=10.0.0.1/24 SKUA_TEST_FAR=pci:${GUEST_PCI1:?},ip=10.0.0.2/24
if [[ $1 == igb ]]; then # Intel's own driver, with a late link, several queues and RSS.
  SKUA_TEST_FAR_PREFIX='' cases contract_test '*EverySize*:*Capacity*:*NeverSleeps*'
  cases dpdk/dpdk_test 'Nic.*:NicRss.*'
  exit
elif [[ $1 == vmxnet3 ]]; then # It has checksum offload and several queues, and can send without a copy.
  SKUA_TEST_FAR_PREFIX='' cases contract_test '*EverySize*:*Capacity*:*NeverSleeps*:*HeldTails*'
  SKUA_TEST_NIC_OPTIONS=,queues=2,mtu=9000,vlan=7 cases dpdk/dpdk_test 'Nic.*'
  cases worker_test '*ZeroCopy*'
  step "skua-info's cure for a lack of hugepages"
  echo 0 >/proc/sys/vm/nr_hugepages
  expect_exit 1 "no hugepages are free" skua-info --device "$SKUA_TEST_NEAR"
  cure=$(skua-info --format json | jq -r '.checks[] | select(.subject == "hugepages").cure')
  eval "${cure//sudo /}"
  skua-info --strict
else
  SKUA_TEST_FAR_PREFIX='' cases contract_test '*'
  modprobe tun
  cases dpdk/dpdk_test 'Nic.*:NicSteering.*'
  pingpong
fi

modprobe -a virtio_net vmxnet3
give_to_kernel "$GUEST_PCI1" b "$IFACE_B" "$IP_B"
export SKUA_TEST_FAR=udp:$IFACE_B SKUA_TEST_FAR_PREFIX='ip netns exec b'
if [[ $1 == vmxnet3 ]]; then
  step "against the kernel, which verifies the NIC's checksums"
  SKUA_TEST_NEAR=pci:$GUEST_PCI0,ip=$IP_A/24 cases contract_test '*EverySize*'
fi

step "xdp on a NIC, which is busy-polled; virtio-net runs XDP itself, and vmxnet3 has two queues"
give_to_kernel "$GUEST_PCI0" a "$IFACE_A" "$IP_A"
# Counted at the far end: where vmxnet3 runs XDP itself, taking the program off clears its counters.
arrivals() { ip netns exec b cat "/sys/class/net/$IFACE_B/statistics/rx_packets"; }
before=$(arrivals)
SKUA_TEST_NEAR=xdp:$IFACE_A ip netns exec a \
  "$SKUA_BUILD/test/drivers/contract_test" --gtest_filter='*EverySize*:*NeverSleeps*'
check_bypass a "$IFACE_A" $(($(arrivals) - before))
step "the end"
