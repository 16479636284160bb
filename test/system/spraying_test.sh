#!/bin/bash
# paths=N through routers with four equal uplinks. The arguments are the case and the kind of link.
# shellcheck disable=SC2317  # The cases are called by name.
# shellcheck source=test/system/lib.sh
source "$(dirname "$0")/lib.sh"
isolate_network "$@"
# shellcheck source=test/system/paths_lib.sh
source "$SKUA_SOURCE/test/system/paths_lib.sh"
[[ -e /proc/sys/net/ipv4/fib_multipath_hash_fields ]] || skip "the kernel has no ECMP by ports"
four_uplinks
for router in left right; do
  limit_ports "$router" 100mbit up{0..3} || skip "the kernel has no tbf"
done
need_links "$2"

# With 64 ports, one run in 20 million leaves an uplink without any.
SPRAY_A=$2:$IFACE_A,paths=64
PLAIN_B=$2:$IFACE_B SPRAY_B=$2:$IFACE_B,paths=64

# await_spread ROUTER...: each sends data on all its uplinks.
await_spread() {
  local router
  for router; do await_bytes "$router" up{0..3}; done
}

# The peer's spraying was not taken for a move.
expect_no_move() {
  holds "$1" 'all(.counters.migrations == 0 and all(.peers[]; .moved_to == null))' ||
    fail "the $1 takes its peer to have moved"
}

case_the_receiver_needs_no_setting() {
  serve "$PLAIN_B"
  generate "$SPRAY_A" "$FAR_B"
  await_spread left
  await 'rails[0].paths | length > 4 and all(.bytes_sent > 0) and any(.round_trip_ns > 0)' client
  expect_exit 0 "^ *0 +[1-9][0-9]* +$IP_A:[0-9]+ +$FAR_B:7000 " skua-info "${PIDS[client]}"
  expect_exit 0 '^skua_path_bytes_sent_total\{.*,rail="0",path="[1-9][0-9]*"\} [1-9]' \
    skua-info "${PIDS[client]}" --format prometheus
  expect_no_move server
  end_traffic
  [[ $1 == udp ]] || check_bypass a "$IFACE_A" "$(($(bytes_on left edge rx) / 1514))"
}

case_keys_and_ipv6() {
  local key
  key=$(new_key right)
  [[ -e /proc/sys/net/ipv6 ]] || skip "the kernel has no IPv6"
  uplinks_with_ipv6
  serve "$SPRAY_B,$key"
  generate "$SPRAY_A,$key" "[fd79::2]"
  await_spread left right
  expect_no_move server
  expect_no_move client
  end_traffic
}

case_a_dead_uplink_is_left_out() {
  serve "$SPRAY_B"
  generate "$SPRAY_A" "$FAR_B"
  await_spread left right
  for router in left right; do
    ip netns exec "$router" nft -f - <<<'table netdev dead {
      chain port { type filter hook ingress device up2 priority 0; policy drop; }
    }'
  done
  await 'rails[0].paths | any(.in_use == 0 and .packets_lost > 0) and any(.in_use == 1)'
  end_traffic
}

case_shards_share_a_port() {
  local cores
  cores=$(python3 -c 'import os; print(*sorted(os.sched_getaffinity(0))[:2], sep=",")')
  [[ $cores == *,* ]] || skip "needs two cores"
  serve "$SPRAY_B" --one-port --cores "$cores"
  generate "$SPRAY_A" "$FAR_B" --peers 24
  await 'length == 2 and all(.counters.messages_received > 20)' server
  await_spread left right
  expect_no_move server
  holds server 'all(.counters.drop_unknown_connection == 0)' || fail "packets met the wrong shard"
  end_traffic
}

# The usual rule for a server: its port is open to any source port, and it may send anything.
case_a_firewall_opens_only_the_real_port() {
  ip netns exec right nft -f - <<RULES || skip "nftables cannot track connections here"
table ip firewall {
  chain through {
    type filter hook forward priority 0; policy drop
    iifname edge accept
    udp dport 7000 accept
    ct state established accept
  }
}
RULES
  serve "$SPRAY_B"
  generate "$SPRAY_A" "$FAR_B"
  await_spread left right
  end_traffic
}

# The NAT passes the client's ports. Of the server's, it passes only the one that the client called.
case_a_client_is_behind_nat() {
  ip netns exec left nft -f - <<RULES || skip "nftables has no NAT here"
table ip nat {
  chain out { type nat hook postrouting priority 100; oifname "up*" snat to 10.77.0.254 random; }
}
RULES
  serve "$SPRAY_B"
  generate "$SPRAY_A" "$FAR_B"
  await_spread left
  await 'rails[0].paths | .[0].share_percent > 50 and any(.in_use == 0)' server
  expect_no_move server
  end_traffic
}

"case_$1" "$2"
