#!/bin/bash
# skua-perf packets and rfc2544 as a user runs them. The argument names the case.
# shellcheck disable=SC2317  # The cases are called by name.
# shellcheck source=test/apps/perf_lib.sh
source "$(dirname "$0")/perf_lib.sh"

ON_A=()

# packets [OPTION...]: 1000 frames to $SERVER unless told, into $RESULT. A busy machine may hold the
# generator up, which gives status 3 and fewer frames; the counts must be true all the same.
packets() {
  "${ON_A[@]}" skua-perf packets --connect "$SERVER" --json "$RESULT" --rate 5k --duration 200ms \
    --wait 250ms "$@" || { (($? == 3)) && expect '.steps | any(.unsent > 0)'; }
  expect '.steps | all(.sent + .unsent > 0 and .sent == .received + .lost)'
  expect '.steps | all((.timeline.lost // [] | add // 0) == .lost)'
}

# begin_step OPTION...: starts a step that lasts until end_step, however slow this shell is.
begin_step() {
  spawn client skua-perf packets --connect "$SERVER" --json "$RESULT" --duration 100s --wait 250ms "$@"
  wait_for 20 logged client "^ *[0-9]+ s "
}

# end_step STATUS [COMMAND...]: interrupts it, runs the command, and checks the exit status.
end_step() {
  local status=0
  kill -INT "${PIDS[client]}"
  "${@:2}"
  wait "${PIDS[client]}" || status=$?
  unset 'PIDS[client]'
  ((status == $1)) || fail "exit status $status"
}

# serve_on_b KIND: a server on host b, and generators on host a from now on.
serve_on_b() {
  spawn server ip netns exec b skua-perf serve --listen "$IP_B:7000" --device "$1:$IFACE_B"
  wait_for 20 logged server "Listening on"
  SERVER=$IP_B:7000
  ON_A=(ip netns exec a env "FI_SKUA_DEVICE=$1:$IFACE_A")
}

# on_bridge RULE...: these nftables rules see every frame that enters the bridge.
on_bridge() {
  printf '%s\n' 'flush ruleset' 'table netdev loss { chain ports {' \
    'type filter hook ingress devices = { "to-a", "to-b" } priority 0' "$@" '}' '}' |
    ip netns exec switch nft -f -
}

usable_kinds() {
  local kind
  for kind in udp packet xdp; do
    ip netns exec a skua-info --device "$kind:$IFACE_A" &>/dev/null && echo "$kind"
  done
}

every_frame_is_counted_on_every_link() {
  local device
  for device in udp:lo "memif:$UNIQUE,dir=$TMP"; do
    serve --device "$device" --once --json "$TMP/server.json"
    packets --device "$device" --frame-size 64,imix,9018 --rate 1k --duration 100ms
    finish server
    expect '.steps | all(.sent + .unsent == 100 and .lost == 0 and .corrupt + .duplicated == 0)'
    expect '.steps | all(.forward.received == .sent and .return.received == .sent)'
    expect '.answered == .sent and .round_trip_us.p50 > 0 and (.sent < 2 or .jitter_us >= 0)'
    expect ".frames == $(jq '[.steps[].sent] | add' "$RESULT")" "$TMP/server.json"
  done
  serve
  packets --direction one-way --arrival poisson
  expect '.lost == 0 and .return == null and .answered == .sampled and .sampled < .sent / 50 + 1'
}

# With the veth's offloads as they come, under which a train of datagrams counts as one.
the_kernel_counts_what_was_sent() {
  local kind before frames bytes
  isolate_network "${FUNCNAME[0]}"
  veth_pair
  sent_by_a() { ip -n a -json -stats link show "$IFACE_A" | jq -c .[0].stats64.tx; }
  for kind in $(usable_kinds); do
    serve_on_b "$kind"
    before=$(sent_by_a)
    packets --frame-size 1518 --burst 20
    frames=$(sent_by_a | jq ".packets - $before.packets")
    bytes=$(sent_by_a | jq ".bytes - $before.bytes")
    echo "$kind: $frames frames and $bytes bytes"
    # The kernel leaves out the FCS, and under XDP the Ethernet header. The rest is control.
    expect ".lost == 0 and ($frames - .sent | 0 < . and . < 100)"
    expect "$bytes - .sent * 1500 | 0 < . and . < 40000"
    stop server
  done
}

loss_equals_what_nftables_dropped() {
  local kind counts
  isolate_network "${FUNCNAME[0]}"
  need nft ethtool
  lossy_bridge 0
  for kind in $(usable_kinds); do
    serve_on_b "$kind"
    on_bridge 'udp dport 5000 meta length 46 counter' \
      'udp dport 5000 numgen inc mod 10 0 counter drop' \
      'udp sport 5000 numgen inc mod 7 0 counter drop'
    packets --destination-ports 5000 --burst 10
    counts="[$(bridge_drops | paste -sd,)]"
    echo "$kind: $counts"
    expect "[.sent, .forward.lost, .return.lost] == $counts and .lost_in_tester == 0"
    expect_exit 3 "over the limit of 20%" packets_strictly --destination-ports 5000 --max-loss 20%
    stop server
  done
}

packets_strictly() {
  "${ON_A[@]}" skua-perf packets --connect "$SERVER" --json "$RESULT" --rate 5k --duration 200ms \
    --wait 250ms "$@"
}

faults_are_counted_in_their_direction() {
  serve --device udp:lo,duplicate=5%,reorder=5%
  packets --device udp:lo,corrupt=5% --frame-size 64,200
  expect '.steps | all(.forward | .lost_in_network == .corrupt and .duplicated + .foreign == 0)'
  expect '.return | .lost_in_network + .corrupt == 0'
  expect '.steps | all(.unsent > 0 or ([.forward.corrupt, .return.duplicated, .return.reordered] | min > 0))'
  serve
  packets --device udp:lo,duplicate=5%,reorder=5%
  expect '.lost_in_network == 0 and (.unsent > 0 or (.forward | .duplicated > 0 and .reordered > 0))'
  expect '.return.duplicated + .return.reordered == 0'
  expect_exit 3 "too few were answered" packets_strictly --device udp:lo,loss=10% --max-p99 10s
}

# The reflector's socket overflows while it is stopped, up to the last frame.
the_testers_own_loss_is_told_apart() {
  local port
  port=$(free_port)
  overflowed() { [[ $(ss -Huamn "sport = :$port") =~ ,d[1-9] ]]; }
  resume() { sleep 0.1 && kill -CONT "${PIDS[server]}"; }
  serve
  begin_step --frame-size 9000 --rate 3k --direction one-way --destination-ports "$port"
  kill -STOP "${PIDS[server]}"
  wait_for 20 overflowed
  end_step 130 resume
  expect '.lost > 0 and .lost_in_tester == .lost and .lost_in_network == 0'
}

an_outage_is_the_longest_gap() {
  isolate_network "${FUNCNAME[0]}"
  need nft ethtool
  lossy_bridge 0
  serve_on_b udp
  # One flow of four loses 125 frames in a row, which are due over 100 ms.
  on_bridge 'udp sport 4001 numgen inc mod 1000 50-174 drop'
  packets --source-ports 4000-4003
  expect '.unsent > 0 or .lost_in_network == 125'
  expect '.unsent > 0 or .longest_gap_us + .longest_lag_us + .round_trip_us.max >= 100000'
}

a_slow_generator_does_not_pass() {
  serve
  expect_exit 3 "could not reach its rate" packets_strictly --rate 900M --duration 20ms
  expect '.thresholds_met == false and .reached_rate == false and .sent + .unsent == 18e6'
  expect_exit 3 "could not reach its rate" packets_strictly --rate 900M,1k --duration 20ms
  skua-perf report "$RESULT" --output "$TMP/page.html"
  grep -q '<details open><summary>64 B at 900 M/s' "$TMP/page.html" || fail "the page hides the step"
  packets --rate max --duration 20ms
  expect '.reached_rate'
}

frames_that_never_left_do_not_pass() {
  isolate_network "${FUNCNAME[0]}"
  need nft
  veth_pair
  serve_on_b udp
  ip netns exec a nft 'add table ip own; add chain ip own out { type filter hook output priority 0; }
    add rule ip own out udp dport 5000 drop'
  expect_exit 3 "its own link refused" packets_strictly --destination-ports 5000
  expect '.refused == .sent and .lost_in_tester == .sent and .reached_rate == false'
  expect_exit 3 "its own link refused" packets_strictly --reflector none --connect "$IP_B:5000"
}

no_step_begins_without_a_carrier() {
  [[ -f $SKUA_BUILD/drivers/dpdk/libskua-dpdk.so ]] || skip "the DPDK driver was not built"
  expect_exit 1 "the link has no carrier" skua-perf packets --reflector none --rate 1k \
    --device "memif:$UNIQUE" --connect 127.0.0.1:5000 --timeout 100ms
}

# The server is killed in the middle of a step, and then another takes its port or none does.
a_server_that_dies_fails_the_run() {
  local successor
  for successor in serve true; do
    serve
    begin_step --rate 200 --timeout 2s --max-loss 100%
    stop server KILL
    "$successor" --listen "$SERVER"
    end_step 1
    expect '.thresholds_met == false and (.error | test("counts are missing")) and .received > 0'
    [[ $successor == true ]] || stop server
  done
}

flows_spread_over_ports_and_cores() {
  local cores
  cores=$(python3 -c 'import os; print(*sorted(os.sched_getaffinity(0))[:2], sep=",")')
  [[ $cores == *,* ]] || skip "needs two cores"
  isolate_network "${FUNCNAME[0]}"
  need nft ethtool
  lossy_bridge 0
  serve_on_b udp
  on_bridge 'udp sport 4003 udp dport 5001 counter' 'udp dport 5000-5001 counter'
  packets --cores "$cores" --source-ports 4000-4003 --destination-ports 5000-5001 --rate 4k
  expect '.flows == 8 and .lost_in_network == 0 and .reordered == 0'
  expect ".unsent > 0 or [100, 800] == [$(bridge_drops | paste -sd,)]"
  packets --cores "$cores" --flows 300
  expect '.flows == 300 and .lost_in_network == 0'
}

a_plain_echo_reflects() {
  SERVER=127.0.0.1:$(free_port)
  expect_exit 1 "no frame came back" packets_strictly --reflector echo --timeout 100ms
  spawn echo python3 -c '
import socket, sys
echo = socket.socket(type=socket.SOCK_DGRAM)
echo.bind(("127.0.0.1", int(sys.argv[1])))
while True:
    echo.sendto(*echo.recvfrom(9000))' "${SERVER#*:}"
  packets --reflector echo --rate 500 --frame-size imix
  expect '.lost == 0 and .forward == null and .answered == .sent'
  skua-perf report "$RESULT" --output "$TMP/page.html"
  grep -q Duplicated "$TMP/page.html" || fail "the page has no count of duplicates"
  packets_strictly --reflector none --rate max --duration 1ms
  expect '.sent > 0 and .received == null and .lost == null'
}

the_reflector_answers_no_stranger() {
  local port
  port=$(free_port)
  serve
  ! listening udp "$port" || fail "the port is open before a trial"
  begin_step --destination-ports "$port" --rate 1k
  expect_exit 1 "no frame came back" skua-perf packets --connect "127.0.0.1:$port" --rate 1k \
    --reflector echo --timeout 300ms
  end_step 130
  expect '.forward.foreign > 0 and .lost_in_network == 0'
  ! listening udp "$port" || fail "the port is open after the trial"
}

rfc2544_runs_every_benchmark() {
  serve
  expect_exit 0 "% +0:00:[0-9]+ left +64 B +back-to-back" skua-perf rfc2544 --connect "$SERVER" \
    --line-rate 1Mbps --frame-size 64,512 --duration 100ms --repeat 1 --json "$RESULT"
  expect '.results | map(.theoretical_per_s | floor) == [1488, 234]'
  expect '.results | all(.throughput.achieved_per_s > 0 and .latency.answered > 0)'
  expect '.results | all((.loss_curve | length >= 2) and .back_to_back.frames > 0)'
  expect '.departures | any(startswith("Trials lasted 100 ms"))'
  skua-perf report "$RESULT" --output "$TMP/page.html" --csv "$TMP/page.csv"
  grep -q 'Departures from RFC 2544' "$TMP/page.html" || fail "the page has no departures"
  grep -q ',back_to_back,"512 B"' "$TMP/page.csv" || fail "the CSV has no bursts"
  expect_exit 3 "under the limit" skua-perf rfc2544 --connect "$SERVER" --line-rate 1Mbps \
    --frame-size 64 --duration 50ms --tests throughput --min-rate 2Mbps
}

mistakes_get_a_message() {
  SERVER=127.0.0.1:$(free_port)
  expect_exit 2 "--connect HOST:PORT is needed" skua-perf packets --rate 1k
  expect_exit 2 "--connect HOST:PORT is needed" skua-perf rfc2544
  expect_exit 2 "--rate is needed" skua-perf packets --connect "$SERVER"
  expect_exit 2 "from 64 to 9234 bytes" packets_strictly --frame-size 60
  expect_exit 2 "needs --line-rate" packets_strictly --rate 50%
  expect_exit 2 "write it as 10Gbps" packets_strictly --rate 10G
  expect_exit 2 "write it as 1Gbps" packets_strictly --rate 1G
  expect_exit 2 "list the sizes" packets_strictly --frame-size 64-1518
  expect_exit 2 "list the sizes" packets_strictly --frame-size 64..256
  expect_exit 2 "'0.1' is ambiguous" packets_strictly --max-loss 0.1
  expect_exit 2 "not a port" packets_strictly --source-ports 6000-5000
  expect_exit 2 "no threshold can hold" packets_strictly --reflector none --max-loss 1%
  expect_exit 1 "needs a host" packets_strictly --connect "0.0.0.0:${SERVER#*:}"
  expect_exit 1 "frames of up to 1518 bytes" packets_strictly --device udp:lo,mtu=1500 --frame-size 1519
  expect_exit 1 "running at $SERVER" packets_strictly --timeout 100ms
  serve --device udp:lo,mtu=1500
  expect_exit 1 "server refused: .* 1518 bytes" packets_strictly --frame-size 1519
  expect_exit 1 "server refused: .* in use" packets_strictly --destination-ports "${SERVER#*:}"
}

"$1"
