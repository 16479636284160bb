#!/bin/bash
# interface_address_test.sh packet|xdp: several addresses of both families, a router, opens
# that run out of descriptors, and interfaces that have only IPv6 or an MTU of 576.
# shellcheck source=test/system/lib.sh
source "$(dirname "$0")/lib.sh"
kind=$1
isolate_network "$@"
need ping prlimit
[[ -e /proc/net/if_inet6 ]] || skip "the kernel has no IPv6"
veth_pair
need_links "$kind"

on() { ip netns exec "$@"; }

add_wire b narrow b narrow-end
on b sysctl -qw net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1 net.ipv4.icmp_ratelimit=0 \
  net.ipv6.icmp.ratelimit=0
ip -n b -batch - <<END
link set narrow mtu 1300
address add 10.76.0.2/24 dev $IFACE_B
address add 10.78.0.1/24 dev narrow
address add fd76::2/64 dev $IFACE_B nodad
address add fd77::2/64 dev $IFACE_B nodad
address add fe80::2/64 dev $IFACE_B nodad
address add fd78::1/64 dev narrow nodad
route add 10.75.0.0/24 dev $IFACE_B
route add fd75::/64 dev $IFACE_B
route add prohibit 10.79.0.0/24
route add prohibit fd79::/64
END
ip -n a -batch - <<END
address add 10.77.0.11/24 dev $IFACE_A
address add 10.76.0.1/24 dev $IFACE_A
address add fd76::1/64 dev $IFACE_A nodad
address add fd77::1/64 dev $IFACE_A nodad
address add fe80::1/64 dev $IFACE_A nodad
route add default via $IP_B
route add ::/0 via fe80::2 dev $IFACE_A
END
SKUA_TEST_KIND=$kind on a "$SKUA_BUILD/test/drivers/dpdk/dpdk_test" --gtest_brief=1 \
  --gtest_filter='OnAVeth.*'

echo "An open that runs out of descriptors says so"
for ((limit = 5; ; limit += 3)); do
  output=$(on a prlimit --nofile="$limit" "$SKUA_BUILD/test/drivers/link-reflector" \
    "$kind:$IFACE_A,ip=$IP_A/24" 2>&1 </dev/null) && break
  [[ $output == *"ulimit -n"* && $output != *EAL* ]] || fail "with $limit descriptors: $output"
done

frames_at_d() { on d cat /sys/class/net/eth0/statistics/rx_packets; }
has_reached() { (($(frames_at_d) >= $1)); }

# load SERVER_DEVICE CLIENT_DEVICE HOST [MTU]: mixed sizes, every byte checked. The server's end gets
# that MTU on the way.
load() {
  spawn server ip netns exec d skua-perf serve --once --device "$1" --listen :7000
  spawn client ip netns exec c skua-perf load --device "$2" --connect "$3:7000" --rate 2k \
    --mix 64:90,4k:9,256k:1 --verify --duration 400ms
  if (($# == 4)); then
    wait_for 30 has_reached $(($(frames_at_d) + 100))
    ip -n d link set eth0 mtu "$4"
  fi
  finish client
  finish server
}

add_host c
add_host d
add_wire c eth0 d eth0
ip -n c address add fd66::1/64 dev eth0 nodad
ip -n d address add fd66::2/64 dev eth0 nodad
await_carrier c eth0
await_carrier d eth0

echo "With only IPv6, most frames bypass both kernels"
load "$kind:eth0" "$kind:eth0" '[fd66::2]'
by_kernel=$(on d grep -E '^Udp6(In|Out)Datagrams' /proc/net/snmp6 | awk '{ n += $2 } END { print n }')
by_wire=$(frames_at_d)
((by_kernel * 2 < by_wire)) || fail "the kernel carried $by_kernel of $by_wire frames"
load "$kind:eth0" udp '[fd66::2]'

echo "The far end narrows, and says nothing"
load "$kind:eth0" "$kind:eth0" '[fd66::2]' 1280

echo "An MTU of 576"
ip -n c link set eth0 mtu 576
ip -n d link set eth0 mtu 576
ip -n c address add 10.66.0.1/24 dev eth0
ip -n d address add 10.66.0.2/24 dev eth0
load "$kind:eth0" "$kind:eth0" 10.66.0.2
