#!/bin/bash
# interface_link_test.sh packet|xdp: the link on a veth, with the kernel's address and with its own.
# shellcheck source=test/system/lib.sh
source "$(dirname "$0")/lib.sh"
kind=$1
isolate_network "$@"
need ethtool ping python3 setpriv
veth_pair
need_links "$kind"

drivers=$SKUA_BUILD/test/drivers
near=$kind:$IFACE_A far=$kind:$IFACE_B own_ip=10.77.0.9
mkfifo "$TMP/never-ends"

on() { ip netns exec "$@"; }
probe() { on "$1" python3 "$SKUA_SOURCE/test/system/wire_probe.py" "${@:2}"; }

# contract NEAR_DEVICE FAR_DEVICE FAR_HOST [GTEST_FILTER]
contract() {
  echo "The contract on $1, against $2"
  SKUA_TEST_NEAR=$1 SKUA_TEST_FAR=$2 SKUA_TEST_FAR_PREFIX="ip netns exec $3" \
    on a "$drivers/contract_test" --gtest_brief=1 --gtest_filter="${4:-*}"
}

# reflect DEVICE [NAME]: starts a reflector on host b, and sets $port.
reflect() {
  local name=${2:-reflector}
  # shellcheck disable=SC2016
  spawn "$name" ip netns exec b sh -c 'exec "$0" "$1" 0<>"$2"' \
    "$drivers/link-reflector" "$1" "$TMP/never-ends"
  wait_for 30 logged "$name" '^ready'
  port=$(awk '/^ready/ { print $3 }' "$TMP/$name.log")
}

# refused WORDS COMMAND...: it fails on host b, and says so.
refused() {
  local output
  output=$(on b "${@:2}" 2>&1 </dev/null) && fail "not refused: ${*:2}"
  [[ $output == *"$1"* ]] || fail "\"$1\" is not in: $output"
}

set_mtu() {
  ip -n a link set "$IFACE_A" mtu "$1"
  ip -n b link set "$IFACE_B" mtu "$1"
}

has_xdp_program() { ip -n b link show "$IFACE_B" | grep -q xdp; }

some='*EverySize*:*Capacity*:*NeverSleeps*'
contract "$near" "$far" b
contract "$near" "udp:$IFACE_B" b "$some"
contract "$near,ip=10.77.0.8/24" "$far,ip=$own_ip/24" b "$some:*FurtherLink*:*OwnPorts*"
# A second process on the same interface.
contract "$near" "$([[ $kind == packet ]] && echo packet || echo udp):$IFACE_A" a "$some"
set_mtu "$([[ $kind == packet ]] && echo 9216 || echo 3502)" # The largest of each.
contract "$near" "$far" b "$some"
set_mtu 1500
if [[ $kind == packet ]]; then
  echo "No frame is larger than the veth's peer takes"
  ip -n a link set "$IFACE_A" mtu 9000
  expect_exit 0 "has an MTU of only 1500" on a skua-info --device "$near"
  contract "$near" "$far" b '*EverySize*'
  set_mtu 1500
fi
has_xdp_program && fail "a clean exit left the XDP program attached"

echo "The kernel's traffic goes on, and a process that was killed can be restarted"
reflect "udp:$IFACE_B" bystander
kernels_port=$port
for _ in 1 2; do
  reflect "$far"
  probe a echo "$IP_B" "$kernels_port" 20
  on a ping -q -c 1 -w 20 "$IP_B" >/dev/null
  probe a echo "$IP_B" "$port" 20
  stop reflector KILL
done
probe a echo "$IP_B" "$kernels_port"
stop bystander

echo "The interface keeps its static neighbours and its flags"
ip -n b neighbour add 10.77.0.77 lladdr 02:00:00:00:00:77 dev "$IFACE_B"
ip -n b link set "$IFACE_B" promisc on
reflect "$far"
stop reflector
[[ $(ip -n b neighbour show 10.77.0.77) == *PERMANENT* ]] || fail "the neighbour was deleted"
[[ $(ip -n b link show "$IFACE_B") == *PROMISC* ]] || fail "promiscuous mode was turned off"
ip -n b link set "$IFACE_B" promisc off
if [[ $kind == packet ]]; then
  expect_exit 0 "packet:$IFACE_B" on b setpriv --bounding-set=-net_admin skua-info --device "$far"
fi

echo "A datagram that goes by the kernel keeps its mark"
SKUA_TEST_SHARED=$far \
  on b "$drivers/dpdk/dpdk_test" --gtest_brief=1 --gtest_filter='*AnInterfaceMarks*'

echo "Reopening leaks nothing"
add_wire a loop0 a loop1
SKUA_TEST_NEAR=$kind:loop0,ip=10.9.0.1/24 SKUA_TEST_FAR=$kind:loop1,ip=10.9.0.2/24 \
  on a "$drivers/dpdk/dpdk_test" --gtest_brief=1 --gtest_filter='*ReopensAnInterface*'

echo "An address of its own"
ip -n b address flush dev "$IFACE_B"
spawn listener ip netns exec a python3 "$SKUA_SOURCE/test/system/wire_probe.py" \
  announcement "$IFACE_A" "$own_ip"
wait_for 30 logged listener listening
reflect "$far,ip=$own_ip/24"
finish listener
on a ping -q -c 2 -i 0.01 -s 1472 -w 20 "$own_ip" >/dev/null
probe a echo "$own_ip" "$port"
stop reflector
reflect "$far,ip=$own_ip/24,vlan=100,dscp=46"
probe a tagged "$IFACE_A" "$own_ip" "$port" 100 46
stop reflector

echo "Refusals"
open=$drivers/link-reflector
refused "ip=A.B.C.D/PREFIX" "$open" "$far"
ip -n b address add "$IP_B/24" dev "$IFACE_B"
refused "no interface is named" "$open" "$kind:nowhere"
refused "not an Ethernet interface" "$open" "$kind:lo"
refused "need an ip=" "$open" "$far,vlan=5"
refused "mtu 9000" "$open" "$far,mtu=9000"
refused "secondary process" "$open" "$far,eal=--proc-type=secondary"
refused "end the process" "$open" "$far,eal=--help"
refused "ip link set $IFACE_B mtu 9000" "$open" "udp:$IFACE_B,mtu=9000"
refused CAP_NET_RAW setpriv --bounding-set=-net_raw "$open" "$far"
[[ $kind == xdp ]] || exit 0

reflect "$far"
refused "another process" "$open" "$far"
probe a echo "$IP_B" "$port"
stop reflector

echo '__attribute__((section("xdp"))) int stranger(void* frame) { return 2; }' |
  clang -target bpf -O2 -x c -c - -o "$TMP/stranger.o"
ip -n b -force link set "$IFACE_B" xdp object "$TMP/stranger.o" section xdp 2>/dev/null
refused "someone else's XDP program" "$open" "$far"
has_xdp_program || fail "someone else's XDP program was removed"

ip -n b link add name wide numrxqueues 2 type veth peer name wide-peer
ip -n b link set wide up
on b ethtool -L wide rx 2
refused "ethtool -L wide rx 1" "$open" "xdp:wide,ip=$own_ip/24"

[[ -w /dev/net/tun ]] || exit 0
echo "Every receive queue is covered, or the interface is refused"
spawn prober ip netns exec b python3 "$SKUA_SOURCE/test/system/wire_probe.py" tap tap0 "$own_ip" 64
wait_for 30 logged prober listening
ip -n b link set tap0 up
if on b ethtool -l tap0 &>/dev/null; then
  reflect "xdp:tap0,ip=$own_ip/24"
  wait_for 60 logged prober answered
  stop reflector
  expect_exit 0 "warning +every poll looks at all 64 queues" \
    on b skua-info --device "xdp:tap0,ip=$own_ip/24"
  grep -q "64 AF_XDP sockets in copy mode" "$TMP/output" || fail "the mode is not shown"
  grep -q "echo 2 >napi_defer_hard_irqs" "$TMP/output" || fail "busy polling's cure is not shown"
else # In older kernels, its driver does not report its queues.
  refused "cannot cover all 64" "$open" "xdp:tap0,ip=$own_ip/24"
fi
