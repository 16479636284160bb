#!/bin/bash
# skua-perf as a user runs it. The argument names the case.
# shellcheck disable=SC2317  # The cases are called by name.
# shellcheck source=test/apps/perf_lib.sh
source "$(dirname "$0")/perf_lib.sh"

# measure COMMAND [OPTION...]: a short verified run against $SERVER, into $RESULT.
measure() {
  "${LAUNCHER[@]}" skua-perf "$1" --connect "$SERVER" --json "$RESULT" --duration 200ms \
    --warm-up 0 --verify "${@:2}"
}
LAUNCHER=()

expect_all_verified() {
  expect '.steps | all(.sent > 0 and .answered == .sent and .verified == .sent and .corrupt == 0)'
}

every_kind_of_traffic_is_verified() {
  local op
  serve
  for op in tagged am call write read; do
    measure rate --op "$op" --mix 0:1,64:4,2k:2,9k:1,300k:1
    expect_all_verified
    measure latency --op "$op" --size 1,100k --duration 50ms
    expect_all_verified
  done
}

open_loop_offers_the_rate_it_was_asked_for() {
  serve --once
  measure load --rate 1k,2k --size 64..128 --duration 0.25s --label $'<b>"x"\\\n'
  finish server
  expect_all_verified
  expect '[.steps[] | [.sizes[0].bytes, .sent]] == [[64, 250], [64, 500], [128, 250], [128, 500]]'
  expect '.version == 1 and .configuration.rates_per_s == [1000, 2000] and .offered_per_s == 2000'
  expect '.round_trip_us | 0 < .p50 and .p50 <= .p99 and .p99 <= .["p99.999"]'
  expect '.label == "<b>\"x\"\\\n"'
  skua-perf report "$RESULT" --output "$TMP/page.html"
  grep -q '<h2>&lt;b&gt;' "$TMP/page.html" || fail "the label is not text in the page"
}

# A window of 8 keeps all but 8 messages from leaving during the stall: only counting from the
# time at which each was due can show it.
a_stall_shows_in_the_percentiles() {
  serve
  spawn client skua-perf load --connect "$SERVER" --rate 2k --depth 8 --duration 2s --json "$RESULT"
  wait_for 20 logged client " 1 s .*round trip"
  kill -STOP "${PIDS[server]}"
  sleep 0.1
  kill -CONT "${PIDS[server]}"
  finish client
  expect '.round_trip_us.max >= 95000 and .round_trip_us.p99 >= 70000'
  expect '.answered + .unsent == 4000'
}

# Each message takes several frames, so there are thousands however the messages are batched.
counters_agree_with_injected_loss() {
  serve --once --json "$TMP/server.json" --device udp:lo,mtu=1500,loss=2%,seed=1
  measure load --rate 2k --size 4k --duration 1s --device udp:lo,mtu=1500,loss=2%,seed=2
  finish server
  expect_all_verified
  expect '.frames_sent >= 3 * .sent and .frames_resent > 0 and .wire_bytes_sent > 4096 * .sent'
  expect '(.steps[0].timeline.sent | add) == .sent'
  local file
  for file in "$RESULT" "$TMP/server.json"; do
    jq -c '.counters | with_entries(select(.value > 0))' "$file"
    expect '.counters | .fault_dropped / (.link_frames_sent + .fault_dropped) | 0.01 < . and . < 0.03' "$file"
    # Each dropped frame is sent again, unless it was an ack. A probe may be sent in vain.
    expect '.counters | .packets_resent >= 0.5 * 0.02 * .packets_sent' "$file"
    expect '.counters | .packets_resent <= 1.25 * .fault_dropped + .tail_probes + .timeouts' "$file"
  done
}

thresholds_and_searches_set_the_exit_status() {
  serve
  expect_exit 0 "round trip" measure load --rate 1k --max-p99 10s --min-rate 1
  expect_exit 3 "over the limit of 1 ns" measure load --rate 1k --max-p99 1ns
  expect '.thresholds_met == false'
  expect_exit 3 "under the limit" measure load --rate 1k --min-rate 1M
  expect_exit 3 "under the limit|nothing arrived" measure load --rate 100 --burst 1000 --warm-up 0 --min-rate 101
  expect_exit 3 "none of those tried" measure load --search --max-p99 1ns --duration 10ms
}

an_interrupt_gives_a_summary() {
  local status=0
  serve
  spawn client skua-perf load --connect "$SERVER" --rate 1k --duration 1h --json "$RESULT"
  wait_for 20 logged client " 1 s "
  kill -INT "${PIDS[client]}"
  wait "${PIDS[client]}" || status=$?
  ((status == 130)) || fail "exit status $status"
  logged client "interrupted" || fail "no summary"
  expect '.interrupted and .answered > 500 and .duration_s < 60'
}

a_vanished_generator_harms_no_other() {
  serve
  spawn client skua-perf bandwidth --connect "$SERVER" --duration 1h --reply echo --warm-up 0
  wait_for 20 logged client " 1 s "
  stop client KILL
  measure latency
  expect_all_verified
}

cores_share_one_port() {
  local cores
  cores=$(python3 -c 'import os; print(*sorted(os.sched_getaffinity(0))[:2], sep=",")')
  [[ $cores == *,* ]] || skip "needs two cores"
  serve --cores "$cores" --one-port
  SERVER=${SERVER%%,*}
  measure load --peers 16 --rate 2k
  expect_all_verified
  [[ $(sort -u "$TMP/server.log" | grep -c "Listening on") == 1 ]] || fail "there are several ports"
}

many_peers_and_cores_share_the_load() {
  local cores
  cores=$(python3 -c 'import os; print(*sorted(os.sched_getaffinity(0))[:2], sep=",")')
  [[ $cores == *,* ]] || skip "needs two cores"
  serve --json "$TMP/server.json" --once
  measure load --peers 2000 --burst 2000 --rate 10k
  finish server
  expect_all_verified
  expect '.counters.peers_up == 2000' "$TMP/server.json"
  serve
  measure load --cores "$cores" --rate 2k --pattern all-to-all
  expect_all_verified
  expect '.configuration.members == 2 and .sent == 400'
  measure load --cores "$cores" --rate 2k --pattern all-to-all --op call
  expect_all_verified
}

a_job_spreads_under_mpirun() {
  local pattern
  need mpirun.openmpi
  keep_mpi_on_loopback a_job_spreads_under_mpirun
  LAUNCHER=(mpirun.openmpi --allow-run-as-root --oversubscribe "${MPI_ON_LOOPBACK[@]}" -n 4)
  serve
  for pattern in incast all-to-all; do
    measure load --rate 2k --pattern "$pattern"
    expect_all_verified
    expect '.configuration.members == 4 and .sent == 400'
  done
}

it_runs_on_other_providers() {
  local provider op
  for provider in skua 'tcp;ofi_rxm' 'udp;ofi_rxd'; do
    serve --provider "$provider"
    for op in tagged write read; do
      measure load --provider "$provider" --op "$op" --rate 500 --mix 64,20k --duration 100ms
      expect_all_verified
    done
    stop server
  done
}

lost_datagrams_are_counted() {
  serve --provider skua
  measure load --op datagram --rate 2k --device udp:lo,loss=10%
  expect '.sent == 400 and .lost > 10 and .answered > 0 and .answered + .lost == .sent'
  expect '.verified == .answered and .corrupt == 0'
  expect '(.steps[0].timeline.lost | add) == .lost'
  expect_exit 3 "lost or never sent" measure load --op datagram --rate 2k --max-loss 1% \
    --device udp:lo,loss=10%
}

calls_that_miss_their_deadline_are_lost() {
  serve
  measure bandwidth --op call --reply echo --deadline 1min --duration 50ms
  expect_all_verified
  measure load --op call --rate 10k --peers 1000 --deadline 1min
  expect_all_verified
  expect '.configuration | .op == "call" and .deadline_s == 60'
  expect_exit 3 "calls missed their deadline" measure rate --op call --deadline 1ns --max-loss 1%

  spawn client skua-perf load --connect "$SERVER" --op call --deadline 100ms --rate 200 \
    --mix 64,20k --duration 2s --verify --json "$RESULT"
  wait_for 20 logged client " 1 s .*round trip"
  kill -STOP "${PIDS[server]}"
  sleep 0.3
  kill -CONT "${PIDS[server]}"
  finish client
  expect '.lost > 0 and .answered > 0 and .answered + .lost == .sent and .corrupt == 0'
  expect '(.steps[0].timeline.lost | add) == .lost'
  skua-perf report "$RESULT" --output "$TMP/page.html"
  grep -q "deadline <b>" "$TMP/page.html" || fail "the page lacks the deadline"

  serve --provider skua
  expect_exit 1 "calls need Skua's own API" measure latency --op call
}

mistakes_get_a_message() {
  local command
  SERVER=127.0.0.1:$(free_port)
  for command in "" serve latency rate bandwidth load packets rfc2544 report; do
    expect_exit 0 "^Examples:" skua-perf $command --help
    expect_exit 0 "^skua-perf [0-9]" skua-perf $command --version
  done
  expect_exit 2 "'10' is ambiguous" measure load --rate 1k --duration 10
  expect_exit 2 "'4kB' is ambiguous" measure latency --size 4kB
  expect_exit 2 "'1,024' is ambiguous" measure latency --size 1,024
  expect_exit 2 "'1,500' is ambiguous" measure load --rate 1,500
  expect_exit 2 "'laod' is none of serve, " skua-perf laod
  expect_exit 2 "'laod' is none of serve, " skua-perf laod --help
  expect_exit 2 "unknown option '-help'" skua-perf load -help
  expect_exit 2 "unknown option '--bogus'" skua-perf load --bogus --help
  expect_exit 0 "^Usage: " skua-perf load --help --rate
  expect_exit 2 "--rate is needed" measure load
  expect_exit 2 "only one of --size and --mix" measure rate --size 64 --mix 1k,2k
  expect_exit 2 "could never fail" measure rate --max-loss 1%
  expect_exit 2 "libfabric has no calls" measure rate --op call --provider skua
  expect_exit 2 "--deadline needs --op call" measure rate --deadline 1s
  expect_exit 2 "--deadline must not be zero" measure rate --op call --deadline 0
  expect_exit 2 "--burst needs" measure load --rate 1k --burst 4 --arrival poisson
  expect_exit 2 "faults are Skua's" measure rate --provider tcp --device udp,loss=2%
  expect_exit 2 "that the server printed" measure rate --connect :7000
  expect_exit 2 "is not HOST:PORT" skua-perf serve --listen 7000
  expect_exit 1 "memif:NAME" measure latency --device nonsense
  FI_SKUA_KEY_FILE=key expect_exit 1 "FI_SKUA_KEY_FILE is no setting.*add ,key_file=" \
    measure latency --provider skua --timeout 100ms
  expect_exit 1 "no provider 'nonsense'" measure latency --provider nonsense
  expect_exit 1 "cannot write" measure latency --json "$TMP/absent/result.json"
  expect_exit 1 "running at $SERVER" measure latency --timeout 100ms
  echo '{"format": "skua-perf", "version": 1}' >"$RESULT"
  expect_exit 1 "is damaged" skua-perf report "$RESULT" --output "$TMP/page.html"
  expect_exit 1 "is not a result" skua-perf report "$0" --output "$TMP/page.html"
  expect_exit 1 "Is a directory" skua-perf report "$TMP" --output "$TMP/page.html"
  expect_exit 2 "would overwrite" skua-perf report "$RESULT" --output "$RESULT"
}

the_demo_verifies_and_prints_its_figures() {
  "$SKUA_SOURCE/scripts/demo" | tee "$TMP/demo"
  (($(grep -Ec 'verified +[1-9][0-9]* payloads, 0 corrupt' "$TMP/demo") == 3)) ||
    fail "three verified runs were wanted"
}

compare_prints_ratios_to_the_floor() {
  [[ -x $SKUA_BUILD/bench/pair/floor ]] || skip "the floor was not built"
  (($(nproc) > 1)) || skip "needs two cores"
  expect_exit 0 '\| skua memif +\| 64 B rate +\| floor memif +\| [0-9.e+-]+x' \
    "$SKUA_SOURCE/bench/compare" memif --stacks memif --rounds 1 --seconds 0.01 --output "$TMP"
  [[ -s $TMP/memif.md && -s $TMP/memif.svg ]] || fail "no table or no plot"
}

compare_finds_that_calls_do_not_allocate() {
  [[ -x $SKUA_BUILD/bench/pair/native-bench && -x $SKUA_BUILD/bench/pair/floor ]] ||
    skip "native-bench or DPDK was not built"
  (($(nproc) > 1)) || skip "needs two cores"
  "$SKUA_SOURCE/bench/compare" calls --stacks memif --rounds 1 --seconds 0.01 --output "$TMP"
  ! grep Skipped "$TMP/calls.md" || skip "needs root or user namespaces"
  (($(grep -Ec '\| [0-9.e+-]+x ' "$TMP/calls.md") == 2)) || fail "two ratios were wanted"
  # On a busy machine, a queue may still reach a new depth and grow.
  expect '.["skua memif, calls"]["allocations:64"][0] | .client + .server < .thousand_calls' \
    "$TMP/calls.json"
}

"$1"
