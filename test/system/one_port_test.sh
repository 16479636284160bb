#!/bin/bash
# FI_EP_MSG through a router that masquerades the client and passes one port of the server.
# The argument is the server's kind of link, or "release" for the release at one end.
# shellcheck source=test/system/lib.sh
source "$(dirname "$0")/lib.sh"
need nft
if [[ $1 == release ]]; then
  RELEASE=$("$SKUA_SOURCE/scripts/build-release" lib/runtime/libskua.so.0.1.0 lib/fabric/libskua-fi.so)
fi
isolate_network "$@"

peer=$SKUA_BUILD/test/fabric/connection_peer
client_env=() server_env=()

# join HOST IFACE SUBNET: the host is number 2 there, in both families, and the router number 1.
join() {
  ip netns add "$1"
  ip link add "$2" netns router type veth peer name eth0 netns "$1"
  ip -n router address add "10.$3.0.1/24" dev "$2"
  ip -n router address add "fd00:$3::1/64" dev "$2" nodad
  ip -n "$1" address add "10.$3.0.2/24" dev eth0
  ip -n "$1" address add "fd00:$3::2/64" dev eth0 nodad
  ip -n router link set "$2" up
  ip -n "$1" link set eth0 up
  ip -n "$1" link set lo up
  ip -n "$1" route add default via "10.$3.0.1"
  ip -n "$1" route add default via "fd00:$3::1"
}
ip netns add router
ip netns exec router sysctl -qw net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1 \
  net.ipv6.conf.default.accept_dad=0
join client inside 1
join server outside 2
ip -n server address add 10.2.0.3/24 dev eth0

# route_with PORTS: only calls to these pass. The router's port 9000 leads to the server's 7000.
route_with() {
  ip netns exec router nft -f - <<RULES || skip "this kernel or user cannot set up NAT"
flush ruleset
table inet test {
  counter strays {}
  chain before {
    type nat hook prerouting priority -100
    ip daddr 10.1.0.1 udp dport 9000 dnat ip to 10.2.0.2:7000
  }
  chain through {
    type filter hook forward priority 0; policy drop
    ct state established,related accept
    iifname inside udp dport $1 accept
    meta l4proto udp counter name strays
  }
  chain here {
    type filter hook input priority 0
    iifname outside meta l4proto udp udp sport != 7000 counter name strays
  }
  chain after {
    type nat hook postrouting priority 100
    oifname outside masquerade fully-random
  }
}
RULES
}

# converse LISTEN_ON DOMAINS PORT HOST...
converse() {
  echo "$*"
  spawn server ip netns exec server env "${server_env[@]}" "$peer" serve "$1" 7000 "$2" $(($# - 3))
  wait_for 30 logged server listening
  spawn client ip netns exec client env "${client_env[@]}" "$peer" ask "${@:3}"
  finish client
  finish server
}

route_with 7000
if [[ $1 == release ]]; then
  client_env=("FI_PROVIDER_PATH=$RELEASE/lib/fabric")
  converse 10.2.0.2 1 7000 10.2.0.2 10.2.0.2
  converse any 1 9000 10.1.0.1
else
  if [[ $1 != udp ]]; then
    output=$(ip netns exec server skua-info --device "$1:eth0" 2>&1) || skip "$output"
    server_env=("FI_SKUA_DEVICE=$1:eth0")
  fi
  converse 10.2.0.2 2 7000 10.2.0.2 10.2.0.2 10.2.0.2 10.2.0.2
  converse any 2 9000 10.1.0.1 10.1.0.1
  converse any 2 7000 10.2.0.3 10.2.0.3 10.2.0.2 10.2.0.2
  converse :: 2 7000 fd00:2::2 fd00:2::2
fi
if [[ $1 == udp ]]; then
  ip -n router link set inside mtu 576 # A further domain hears no ICMP.
  converse 10.2.0.2 2 7000 10.2.0.2 10.2.0.2
fi
[[ $(ip netns exec router nft list counter inet test strays) == *'packets 0 '* ]] ||
  fail "a packet was for another port than the listener's, or from one"

if [[ $1 == release ]]; then
  # Its client needs a second port of a further domain, but a NAT is no obstacle.
  route_with 1-65535
  converse 10.2.0.2 2 7000 10.2.0.2 10.2.0.2
fi
