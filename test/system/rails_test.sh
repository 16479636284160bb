#!/bin/bash
# Devices with two rails, as a user runs them. The first argument names the case.
# shellcheck disable=SC2317  # The cases are called by name.
# shellcheck source=test/system/lib.sh
source "$(dirname "$0")/lib.sh"
isolate_network "$@"
# shellcheck source=test/system/paths_lib.sh
source "$SKUA_SOURCE/test/system/paths_lib.sh"
# shellcheck source=test/apps/tshark_lib.sh
source "$SKUA_SOURCE/test/apps/tshark_lib.sh"
two_rails
# With no limit, the processors would be the bottleneck and one rail would do.
limit_ports switch 200mbit a0 b0 a1 b1 || skip "the kernel has no tbf"

RAILS_A=udp:$IFACE_A+udp:$IFACE_A1
RAILS_B=udp:$IFACE_B+udp:$IFACE_B1

start_on_both() {
  serve "${2:-$RAILS_B}"
  generate "${1:-$RAILS_A}" "${3:-$IP_B}"
  await_bytes switch a0 b0 a1 b1
}

silence() { drop_at_switch "" "$@"; }

await_failure_of() {
  await "rails | .[$1].in_use == 0 and .[1 - $1].in_use == 1"
  await_traffic
}

await_return_of() {
  await "rails[$1].in_use == 1"
  await_bytes switch "a$1" "b$1"
}

# news_of RAIL: filters a log.
news_of() { sed -n "s/.*the rail from 10.7$((7 + $1))[^ ]* to [^ ]* //p"; }

has_warned() { [[ $(news_of "$2" <"$TMP/$1.log" | tail -n 1) == "does not answer"* ]]; }

# One for each outage. On a slow machine, a rail may have been declared well between two failures.
expect_one_warning() {
  local name
  for name in client server; do
    wait_for 20 has_warned "$name" "$1"
    [[ -z $(news_of "$1" <"$TMP/$name.log" | uniq -d) ]] || fail "the $name repeats itself"
  done
}

expect_idle_second_rail() {
  (($(bytes_on switch a1 rx) + $(bytes_on switch b1 rx) < 10000)) || fail "the second rail was used"
}

case_both_carry_data_and_skua_info_shows_them() {
  ip -n a link set "$IFACE_A1" mtu 3000
  ip -n b link set "$IFACE_B1" mtu 9000
  for port in a1 b1; do ip -n switch link set "$port" mtu 9000; done
  expect_exit 0 "rail 1: address $IP_A1" ip netns exec a skua-info --device "$RAILS_A"
  start_on_both
  await 'rails | map(.frame_bytes) == [1472, 2972] and all(.round_trip_ns > 0 and .window_bytes > 0)
    and (map(.share_percent) | add | . >= 99 and . <= 101)'
  await "rails | map(.remote) == [\"$IP_B:7000\", \"$IP_B1:7000\"]" client
  expect_exit 0 "^ *1 +all +$IP_B1:7000 +$IP_A1:[0-9]+ +1 " skua-info "${PIDS[server]}"
  expect_exit 0 '^skua_rail_bytes_sent_total\{.*,rail="1"\} [1-9]' \
    skua-info "${PIDS[server]}" --format prometheus
  end_traffic
}

case_a_peer_with_one_rail_uses_that() {
  serve "$RAILS_B"
  generate "udp:$IFACE_A" "$IP_B"
  end_traffic
  serve "udp:$IFACE_B"
  generate "$RAILS_A" "$IP_B"
  end_traffic
  expect_idle_second_rail
  ip -n a link set "$IFACE_A1" down
  expect_exit 0 "doing without a rail" ip netns exec a skua-info --device "$RAILS_A"
}

# test/compat/cases.sh gives the release's skua-perf.
case_the_release_gets_one_rail_and_one_port() {
  local ours='all(.[].peers[]; (.rails // []) == [])'
  CLIENT_PERF=$1
  serve "udp:$IFACE_B,paths=8+udp:$IFACE_B1"
  generate "udp:$IFACE_A" "$IP_B"
  holds server "$ours" || fail "the server has rails or paths to the release"
  end_traffic
  CLIENT_PERF=skua-perf SERVER_PERF=$1
  serve "udp:$IFACE_B"
  generate "udp:$IFACE_A,paths=8+udp:$IFACE_A1" "$IP_B"
  holds client "$ours" || fail "the client has rails or paths to the release"
  end_traffic
  expect_idle_second_rail
}

# Each end has the DPDK link on another rail, so the two drivers also meet on each.
case_drivers_mix() {
  need_links "$1"
  start_on_both "$1:$IFACE_A+udp:$IFACE_A1" "udp:$IFACE_B+$1:$IFACE_B1"
  ip -n switch link set a0 down
  await_failure_of 0
  ip -n switch link set a0 up
  await_return_of 0
  end_traffic
}

# fails_and_returns RAIL: in each way, and then it flaps.
case_fails_and_returns() {
  local interfaces=("$IFACE_A" "$IFACE_A1") before
  start_on_both
  echo "Silent in one direction"
  silence "a$1"
  await_failure_of "$1"
  expect_one_warning "$1"
  drop_nothing
  await_return_of "$1"

  echo "Its link is down"
  ip -n a link set "${interfaces[$1]}" down
  await_failure_of "$1"
  ip -n a link set "${interfaces[$1]}" up
  await_return_of "$1"

  echo "Silent in both directions"
  silence "a$1" "b$1"
  await_failure_of "$1"
  expect_one_warning "$1"

  echo "Flapping"
  before=$(cat "$TMP"/{client,server}.log | news_of "$1")
  for _ in 1 2 3; do
    drop_nothing
    await_traffic
    silence "a$1" "b$1"
    await_traffic
  done
  [[ $(cat "$TMP"/{client,server}.log | news_of "$1") == "$before" ]] || fail "the flaps are logged"
  end_traffic
}

case_one_key_serves_all_rails() {
  local key wrong
  key=$(new_key right) wrong=$(new_key wrong)
  start_on_both "udp:$IFACE_A,$key+udp:$IFACE_A1" "$RAILS_B,$key"
  await '.[0].peers[0].key_id != null'
  silence a0 b0
  await_failure_of 0
  end_traffic
  drop_nothing
  expect_exit 1 "wrong key" ip netns exec a skua-perf latency --connect "$IP_B:7000" \
    --device "$RAILS_A,$wrong"
  expect_exit 1 "different key files" ip netns exec a skua-info \
    --device "udp:$IFACE_A,$key+udp:$IFACE_A1,$wrong"
}

case_ipv6_fails_over() {
  add_addresses a "$IFACE_A" fd77::1/64 || skip "the kernel has no IPv6"
  add_addresses b "$IFACE_B" fd77::2/64
  add_addresses a "$IFACE_A1" fd78::1/64
  add_addresses b "$IFACE_B1" fd78::2/64
  ip -n a -4 address flush scope global
  ip -n b -4 address flush scope global
  start_on_both "$RAILS_A" "$RAILS_B" "[fd77::2]"
  await 'rails[1].remote | startswith("[fd78::")'
  silence a0 b0
  await_failure_of 0
  end_traffic
}

# The client prefers IPv4, and the server names its rail by IPv6.
case_dual_stack_hosts_pair_their_rails() {
  add_addresses a "$IFACE_A" fd77::1/64 || skip "the kernel has no IPv6"
  add_addresses b "$IFACE_B" fd77::2/64
  add_addresses a "$IFACE_A1" fd78::1/64
  add_addresses b "$IFACE_B1" fd78::2/64
  LISTEN="[fd77::2]" start_on_both "$RAILS_A" "$RAILS_B" "[fd77::2]"
  await 'rails[1].remote | startswith("[fd78::")'
  end_traffic
}

case_libfabric_has_one_domain() {
  need fi_info fi_pingpong ss
  ip netns exec a env FI_SKUA_DEVICE="$RAILS_A" fi_info -p skua >"$TMP/fi_info.log"
  [[ $(sed -n 's/^ *domain: //p' "$TMP/fi_info.log" | sort -u) == "$RAILS_A" ]] ||
    fail "the domains are not just $RAILS_A"
  check_pingpong "$RAILS_B" "$RAILS_A" "$IP_B" b a
  (($(bytes_on switch a1 rx) > 100000)) || fail "the second rail carried no data"
}

# The switch marks some packets as congested, so that acks list them.
case_tshark_decodes_probes_and_marks() {
  need tshark setpriv
  ip netns exec switch nft -f - <<RULES || skip "nftables cannot mark here"
table netdev marks {
  chain ports {
    type filter hook ingress devices = { a0, a1 } priority 0
    ip ecn ect0 ip length > 1000 quota until 300 kbytes numgen inc mod 8 < 3 ip ecn set ce
  }
}
RULES
  serve "$RAILS_B"
  spawn capture skua-info "${PIDS[server]}" --capture "$TMP/run.pcapng" --limit 1M
  wait_for 20 logged capture Capturing
  generate "$RAILS_A,paths=4" "$IP_B"
  finish capture
  end_traffic
  stop server
  expect_no_fault "$TMP/run.pcapng"
  dissect "$TMP/run.pcapng" -T fields -e skua.rail.port -e skua.rail.largest_frame \
    -e skua.marked_count -e skua.rail.host >"$TMP/fields"
  expect_values "the further rail's port" 1 7000
  expect_values "largest frames" 2 1472
  expect_values "counts of marks" 3 "[1-9].*"
  grep -q "::ffff:$IP_B1" "$TMP/fields" || fail "no probe shows the further rail's host"
}

"case_$1" "${@:2}"
