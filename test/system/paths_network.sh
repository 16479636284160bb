# shellcheck shell=bash
# shellcheck disable=SC2153  # network.sh sets the names that end in A and B.
# Networks with several ways between hosts a and b, for the system tests and bench/compare.
# Source it after scripts/lib/network.sh.

# shellcheck disable=SC2034  # For the scripts that source this file.
readonly IFACE_A1=skua-a1 IFACE_B1=skua-b1 IP_A1=10.78.0.1 IP_B1=10.78.0.2 FAR_B=10.79.0.2

# add_plain_wire HOST IFACE HOST IFACE: it carries frames, as a cable does, and no trains of them.
add_plain_wire() {
  local end
  add_wire "$@"
  for end in "$1 $2" "$3 $4"; do
    ip netns exec "${end% *}" ethtool -K "${end#* }" tso off gso off tx-udp-segmentation off \
      >/dev/null
  done
}

# add_addresses HOST IFACE ADDRESS...: of either family, with prefixes.
add_addresses() {
  local address
  for address in "${@:3}"; do
    if [[ $address == *:* ]]; then
      ip -n "$1" address add "$address" dev "$2" nodad
    else
      ip -n "$1" address add "$address" dev "$2"
    fi
  done
  await_carrier "$1" "$2"
}

# two_rails: each is a bridge in host `switch`. Rail 0 has the ports a0 and b0, and the hosts' usual
# interfaces and addresses. Rail 1 has a1 and b1.
two_rails() {
  local host rail
  for host in a b switch; do add_host "$host"; done
  add_plain_wire a "$IFACE_A" switch a0
  add_plain_wire b "$IFACE_B" switch b0
  add_plain_wire a "$IFACE_A1" switch a1
  add_plain_wire b "$IFACE_B1" switch b1
  for rail in 0 1; do
    ip -n switch -batch - <<COMMANDS
link add rail$rail type bridge mcast_snooping 0
link set a$rail master rail$rail
link set b$rail master rail$rail
link set rail$rail addrgenmode none up
COMMANDS
  done
  address_hosts
  add_addresses a "$IFACE_A1" "$IP_A1/24"
  add_addresses b "$IFACE_B1" "$IP_B1/24"
  for rail in 0 1; do await_carrier switch "rail$rail"; done
}

# drop_at_switch MATCH PORT...: the switch drops what enters by those ports and fits nftables' MATCH.
# It replaces any earlier such rule, and the carrier stays.
drop_at_switch() {
  local ports=${*:2}
  ip netns exec switch nft -f - <<RULES
flush ruleset
table netdev silence {
  chain ports { type filter hook ingress devices = { ${ports// /, } } priority 0; $1 drop; }
}
RULES
}

drop_nothing() { ip netns exec switch nft flush ruleset; }

# limit_ports HOST RATE PORT...: RATE as tc has it. Each port queues 256 KiB.
limit_ports() {
  local port
  for port in "${@:3}"; do
    tc -n "$1" qdisc replace dev "$port" root tbf rate "$2" burst 32k limit 256k
  done
}

# four_uplinks: a -- left == right -- b, where b has $FAR_B. The two routers are joined by up0 to up3,
# and choose among them by a hash of addresses and ports, as ECMP does.
four_uplinks() {
  local host
  for host in a left right b; do add_host "$host"; done
  add_plain_wire a "$IFACE_A" left edge
  add_plain_wire b "$IFACE_B" right edge
  for host in 0 1 2 3; do add_plain_wire left "up$host" right "up$host"; done
  route_uplinks ipv4 10.77.0. 10.79.0. 10.80.%d. 24
}

# After four_uplinks: a has fd77::1, and b has fd79::2.
uplinks_with_ipv6() {
  local port
  # A router looks for its neighbours from a link-local address.
  for port in edge up{0..3}; do
    ip -n left address add fe80::a/64 dev "$port" nodad
    ip -n right address add fe80::b/64 dev "$port" nodad
  done
  route_uplinks ipv6 fd77:: fd79:: fd80:%d:: 64
}

# route_uplinks FAMILY NET_OF_A NET_OF_B NET_OF_EACH_UPLINK PREFIX_LENGTH
route_uplinks() {
  local uplink net rightward=() leftward=() router
  add_addresses a "$IFACE_A" "${2}1/$5"
  add_addresses left edge "${2}254/$5"
  add_addresses b "$IFACE_B" "${3}2/$5"
  add_addresses right edge "${3}254/$5"
  for uplink in 0 1 2 3; do
    net=${4/\%d/$uplink}
    add_addresses left "up$uplink" "${net}1/$5"
    add_addresses right "up$uplink" "${net}2/$5"
    rightward+=(nexthop via "${net}2")
    leftward+=(nexthop via "${net}1")
  done
  # Policy 1 would take the hash that the sender's kernel has left in the packet.
  for router in left right; do
    ip netns exec "$router" sysctl -qw "net.$1.conf.all.forwarding=1" \
      "net.$1.fib_multipath_hash_fields=0x37" "net.$1.fib_multipath_hash_policy=3"
  done
  ip -n left route add "${3}0/$5" "${rightward[@]}"
  ip -n right route add "${2}0/$5" "${leftward[@]}"
  ip -n a route add default via "${2}254"
  ip -n b route add default via "${3}254"
}
