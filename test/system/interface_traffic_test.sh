#!/bin/bash
# interface_traffic_test.sh udp|packet|xdp: reliable messages on a veth, through a link flap and
# through a router.
# shellcheck source=test/system/lib.sh
source "$(dirname "$0")/lib.sh"
kind=$1
isolate_network "$@"
veth_pair
need_links "$kind"

# serve HOST DEVICE
serve() {
  spawn server ip netns exec "$1" skua-perf serve --once --device "$2" --listen :7000
}

# generate HOST DEVICE SERVER_IP DURATION: mixed sizes, every byte checked.
generate() {
  spawn client ip netns exec "$1" skua-perf load --device "$2" --connect "$3:7000" \
    --rate 2k --mix 64:90,4k:9,256k:1 --verify --duration "$4"
}

frames_sent() { ip netns exec a cat "/sys/class/net/$IFACE_A/statistics/tx_packets"; }
has_sent() { (($(frames_sent) >= $1)); }

echo "A flap of each end loses nothing"
serve b "$kind:$IFACE_B"
generate a "$kind:$IFACE_A" "$IP_B" 4s
for end in "a $IFACE_A" "b $IFACE_B"; do
  wait_for 30 has_sent $(($(frames_sent) + 300))
  ip -n "${end% *}" link set "${end#* }" down
  sleep 0.3 # The outage.
  has_exited client && fail "the client ended during the outage"
  ip -n "${end% *}" link set "${end#* }" up
done
finish client
finish server
[[ $kind != udp ]] || exit 0

echo "Through a router: the kernel's route at one end, and gateway= at the other"
for host in left router right; do add_host "$host"; done
add_wire left uplink router to-left
add_wire right uplink router to-right
ip -n left address add 10.1.0.2/24 dev uplink
ip -n router address add 10.1.0.1/24 dev to-left
ip -n router address add 10.2.0.1/24 dev to-right
ip netns exec router sysctl -qw net.ipv4.ip_forward=1
await_carrier left uplink
await_carrier router to-left
await_carrier router to-right
ip -n left route add default via 10.1.0.1
serve right "$kind:uplink,ip=10.2.0.2/24,gateway=10.2.0.1"
generate left "$kind:uplink" 10.2.0.2 300ms
finish client
finish server
check_bypass left uplink
