#!/bin/bash
# skua-perf qualify as a user runs it. The argument names the case.
# shellcheck disable=SC2317  # The cases are called by name.
# shellcheck source=test/apps/perf_lib.sh
source "$(dirname "$0")/perf_lib.sh"

ON_NEAR=()
ON_FAR=()

# listen [OPTION...]: starts the far host, whose address is then in $SERVER.
listen() {
  spawn server "${ON_FAR[@]}" skua-perf qualify --listen :0 "$@"
  wait_for 20 logged server "Listening on"
  SERVER=$(sed -n 's/^Listening on //p' "$TMP/server.log")
}

qualify() {
  "${ON_NEAR[@]}" skua-perf qualify --connect "$SERVER" --json "$RESULT" --duration 50ms \
    --workers 3 "$@"
}

# advises CHECK PATTERN: a problem or a cure of that check matches, in the file and in the output.
advises() {
  expect ".checks.$1.advice | any(.problem + .cure | test(\"$2\"))"
  grep -Eq -- "$2" "$TMP/output" || fail "'$2' was not printed: $(cat "$TMP/output")"
}

# A busy machine wakes late and loses packets, so only these verdicts are certain.
expect_every_payload_intact() {
  expect '.checks | [.tagged, .am, .write, .read] | all(.verdict == "ok" and .sizes == 10268)'
  expect '.checks.atomics | .verdict == "ok" and .applied == 100'
  expect '.checks | .load.corrupt == 0 and .workers.messages == 6000 and .workers.corrupt == 0'
  expect '.checks | all(.verdict != "failed" and .verdict != "skipped")'
}

a_sound_link_passes() {
  listen --device "memif:$UNIQUE"
  expect_exit 0 "Wrote $RESULT" qualify --device "memif:$UNIQUE"
  finish server
  expect_every_payload_intact
  expect '.checks.frames | .verdict == "ok" and .path_mtu == 9000 and .sizes == 8972'
  expect '.checks.cores.summary | test("near host.*far host")'
  expect '.checks.sleep | has("near_wake_us") and has("far_wake_us")'
  expect '.checks | .latency.run.configuration.command == "latency" and (.rate | has("achieved_per_s"))'
  expect '.checks | .bandwidth_in.run.configuration.op == "read" and (.bandwidth_out | has("bytes_per_s"))'
  expect '[.near, .far] | all(.mtu == 9000 and .facts.kernel != null and .counters.packets_sent > 0)'
}

a_narrow_path_is_diagnosed() {
  isolate_network a_narrow_path_is_diagnosed
  need nft ethtool
  lossy_bridge 0
  ip -n a link set "$IFACE_A" mtu 9000
  ip -n b link set "$IFACE_B" mtu 8000
  ip -n switch link set to-a mtu 9000
  ip -n switch link set to-b mtu 9000
  ip netns exec switch nft insert rule netdev loss ports ip length gt 4000 drop
  ON_NEAR=(ip netns exec a)
  ON_FAR=(ip netns exec b)
  listen --device "udp:$IFACE_B"
  expect_exit 0 "Verdict: warning" qualify --device "udp:$IFACE_A"
  finish server
  expect_every_payload_intact
  advises frames "add mtu=4000"
  advises frames "9000 on the near host and 8000 on the far"
  expect ".far.facts | .interface == \"$IFACE_B\" and .driver == \"veth\""

  echo "A veth passes a train whatever the size of its frames, so a probe must go alone"
  ip -n switch link set to-a mtu 1500
  ip -n switch link set to-b mtu 1500
  ip netns exec switch nft flush ruleset
  ip netns exec a ethtool -K "$IFACE_A" tso on gso on tx-udp-segmentation on >/dev/null
  ip netns exec b ethtool -K "$IFACE_B" tso on gso on tx-udp-segmentation on >/dev/null
  listen --device "udp:$IFACE_B"
  expect_exit 0 "Verdict: warning" qualify --device "udp:$IFACE_A"
  finish server
  expect_every_payload_intact
  advises frames "add mtu=1500"
}

damaged_frames_fail() {
  listen
  expect_exit 1 "Verdict: failed" qualify --device udp:lo,corrupt=0.3%
  finish server
  advises frames "frames arrive damaged"
  advises loss "the near host sends is lost"
  advises loss "the far host dropped [0-9]+ damaged packets"
  expect '.verdict == "failed" and .checks.tagged.verdict == "ok"'
}

a_plain_server_gives_part_of_the_checks() {
  serve --device udp:lo
  expect_exit 0 "skipped +frames" qualify
  advises contact "qualify --listen"
  expect '.far == null and .verdict != "passed" and .checks.write.verdict == "ok"'
}

a_run_that_ends_early_writes_its_file() {
  listen
  spawn client skua-perf qualify --connect "$SERVER" --json "$RESULT" --duration 1min
  wait_for 60 logged client "atomics"
  stop client INT
  expect '.verdict == "interrupted" and .checks.atomics.verdict == "ok" and .checks.load == null'
  finish server

  listen
  spawn client skua-perf qualify --connect "$SERVER" --json "$RESULT" --duration 1min --timeout 2s
  wait_for 60 logged client "atomics"
  stop server KILL
  wait_for 60 has_exited client
  expect '.verdict == "failed" and .checks.latency.verdict == "skipped"'
  logged client "no longer answers" || fail "the cause was not printed"
}

mistakes_get_a_message() {
  expect_exit 2 "--listen .* --connect" skua-perf qualify
  expect_exit 2 "--listen .* --connect" skua-perf qualify --listen :0 --connect 127.0.0.1:1
  expect_exit 2 "is not HOST:PORT" skua-perf qualify --connect nothing
  expect_exit 2 "belong with --connect" skua-perf qualify --listen :0 --json "$RESULT"
  expect_exit 2 "no room" skua-perf qualify --listen :65530
  SERVER=127.0.0.1:7000
  local device=(--device "memif:$UNIQUE")
  expect_exit 2 "one rail at a time" qualify --device udp:lo+udp
  expect_exit 1 "one rail and one path" skua-perf packets --connect "$SERVER" --rate 1k --device udp:lo,paths=2
  expect_exit 2 "one core" qualify "${device[@]}" --cores 0-1
  expect_exit 2 "from 2 to 16" skua-perf qualify --connect "$SERVER" "${device[@]}" --workers 17
  expect_exit 1 "cannot write" skua-perf qualify --connect "$SERVER" "${device[@]}" --json "$TMP/no/file"
  expect_exit 1 "Verdict: failed" qualify --device udp:nonesuch
  advises device "nonesuch"
  expect '.checks.set_up.verdict == "skipped"'
  expect_exit 1 "Verdict: failed" qualify "${device[@]}" --timeout 1s
  advises contact "same device string"
}

"$1"
