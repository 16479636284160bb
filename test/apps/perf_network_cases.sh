#!/bin/bash
# skua-perf over IPv6, by name, through a NAT and between hosts with two networks. The argument
# names the case.
# shellcheck disable=SC2317  # The cases are called by name.
# shellcheck source=test/apps/perf_lib.sh
source "$(dirname "$0")/perf_lib.sh"
isolate_network "$@"
# shellcheck source=test/apps/hosts_lib.sh
source "$SKUA_SOURCE/test/apps/hosts_lib.sh"
veth_pair
private_names
unset FI_SKUA_DEVICE

CLIENT=b

# listen COMMAND HOST:PORT [OPTION...]: on host a, in place of any earlier server.
listen() {
  [[ -z ${PIDS[server]:-} ]] || stop server
  spawn server ip netns exec a skua-perf "$1" --listen "${@:2}"
  wait_for 20 logged server "Listening on"
}

# run COMMAND HOST:PORT [OPTION...]
run() { on "$CLIENT" skua-perf "$1" --json "$RESULT" --connect "${@:2}"; }

measure() {
  run latency "$@" --quiet --duration 50ms --warm-up 0 --verify
  expect '.answered > 0'
}

# Status 3 is of a generator that a busy machine has held up.
packets() {
  run packets "$@" --quiet --rate 1k --duration 50ms || (($? == 3))
  expect '.sent > 0 and .received == .sent'
}

case_every_command_runs_over_ipv6() {
  add_ipv6
  ip -n a -4 address flush dev "$IFACE_A"
  ip -n b -4 address flush dev "$IFACE_B"
  listen serve '[::]:7000'
  logged server "^Listening on \[$IP6_A\]:7000$" || fail "the server gave another address"
  measure "[$IP6_A]:7000,[fe80::1%$IFACE_B]:7000"
  measure "[$IP6_A]:7000" --provider skua
  listen serve "[$IP6_A]:7000" --provider skua
  measure "[$IP6_A]:7000"
  measure "[$IP6_A]:7000" --op datagram
  listen qualify :7000
  spawn client ip netns exec b skua-perf qualify --connect "[$IP6_A]:7000" --json "$RESULT"
  wait_for 60 logged client "path MTU"
  stop client INT
  expect "[.. | .path_mtu? // empty] == [1500] and ([.. | .interface? // empty] | length) == 2"
}

case_ipv6_frames_are_20_bytes_longer() {
  need nft
  add_ipv6
  listen serve :7000
  packets "[$IP6_A]:7000" --flows 2 --destination-ports 8000-8001
  expect '.sizes[0].bytes == 84 and .configuration.ipv6'
  packets "[$IP6_A]:7000" --frame-size imix
  skua-perf report "$RESULT" --csv "$TMP/report.csv" --output "$TMP/report.html"

  # The longest frame fills the MTU exactly.
  packets "[$IP6_A]:7000" --frame-size 1518
  expect_exit 1 "up to 1518 bytes" run packets "[$IP6_A]:7000" --rate 1k --frame-size 1519
  expect_exit 1 "at least 84 bytes" run packets "[$IP6_A]:7000" --rate 1k --frame-size 64
  on b nft -f - <<RULES || skip "nftables cannot filter here"
table ip6 sizes {
  chain out { type filter hook output priority 0; udp dport 9 ip6 length 142 counter drop; }
}
RULES
  run packets "[$IP6_A]:9" --reflector none --rate 1k --duration 50ms --frame-size 200 || true
  on b nft list table ip6 sizes | grep -q 'packets [1-9]' || fail "no frame had 200 bytes"
}

case_a_names_addresses_are_tried_in_turn() {
  add_ipv6
  set_names "10.1.0.5 server" "$IP_A server" "$IP6_A server"
  listen serve "[$IP6_A]:7000" --once
  measure server:7000
  finish server
  listen serve "[$IP6_A]:7000"
  measure server:7000 --provider skua
  packets server:7000
  listen serve :7000
  packets server:7000 --frame-size 64
  listen serve :7000 --provider skua
  measure "[$IP6_A]:7000"
  measure "[fe80::1%$IFACE_B]:7000" --provider skua
  measure "[$IP6_A]:7000" --op datagram
}

# Host c is behind b, which also forwards a public address to the second address of a.
case_a_wildcard_server_is_reached_through_nat() {
  need nft
  add_host c
  add_wire b inside c inside
  ip -n a address add 10.77.0.9/24 dev "$IFACE_A"
  ip -n b address add 192.168.9.1/24 dev inside
  ip -n c address add 192.168.9.2/24 dev inside
  await_carrier c inside
  ip -n c route add default via 192.168.9.1
  on b sysctl -qw net.ipv4.ip_forward=1
  on b nft -f - <<RULES || skip "nftables has no NAT here"
table ip nat {
  chain in { type nat hook prerouting priority -100; ip daddr 203.0.113.1 dnat to 10.77.0.9; }
  chain out { type nat hook postrouting priority 100; oifname "$IFACE_B" masquerade random; }
}
RULES
  CLIENT=c
  listen serve :7000
  logged server "every address" || fail "the server does not say where it listens"
  measure 203.0.113.1:7000
  packets 203.0.113.1:7000 --flows 3
  listen serve :7000 --provider skua
  measure 203.0.113.1:7000 --provider skua
  listen qualify :7000
  run qualify 203.0.113.1:7000 --duration 20ms --workers 2
  finish server
}

case_clients_keep_to_the_servers_network() {
  local rank
  add_management_network
  listen serve :7000
  measure "$IP_A:7000"
  measure "$IP_A:7000" --provider skua
  packets "$IP_A:7000"
  for rank in 0 1; do
    spawn "rank$rank" ip netns exec "$([[ $rank == 0 ]] && echo a || echo b)" env PMI_SIZE=2 \
      PMI_RANK=$rank skua-perf latency --connect "$IP_A:7000" --pattern all-to-all --duration 50ms \
      --warm-up 0
  done
  finish rank0
  finish rank1
  listen serve :7000 --provider skua
  measure "$IP_A:7000"
  measure "$IP_A:7000" --op datagram
  expect_quiet_management_network
}

case_failures_name_their_cause() {
  local command
  for command in latency "latency --provider skua" "packets --rate 1k"; do
    # shellcheck disable=SC2086
    expect_exit 1 "nothing listens" on b skua-perf $command --connect "$IP_A:7000" --timeout 200ms
    # shellcheck disable=SC2086
    expect_exit 1 "[Nn]o route" on b skua-perf $command --connect 10.1.0.5:7000 --timeout 200ms
  done
  expect_exit 1 "nothing listens" run qualify "$IP_A:7000" --timeout 1s
  expect_exit 1 "cannot find" run latency server:7000 --provider skua
  expect_exit 2 '\[fd00::2\]:7000' run latency "$IP6_A:7000"
}

"case_$1"
