#!/bin/bash
# Keys as an operator uses them, with skua-info and skua-perf. The argument names the case.
# shellcheck disable=SC2317  # The cases are called by name.
# shellcheck source=test/apps/perf_lib.sh
source "$(dirname "$0")/perf_lib.sh"
# shellcheck source=test/apps/tshark_lib.sh
source "$(dirname "$0")/tshark_lib.sh"

KEY=$TMP/right.key
ID=$(skua-info keygen "$KEY")
skua-info keygen "$TMP/wrong.key" >/dev/null
KEYED=udp:lo,key_file=$KEY
WRONG=udp:lo,key_file=$TMP/wrong.key
BRIEF=(--duration 50ms --warm-up 0)

has_mode() { [[ $(stat -c %a "$1") == "$2" ]] || fail "$1 has the mode $(stat -c %a "$1")"; }

keygen_makes_private_files() {
  local mask second before
  cd "$TMP"
  for mask in 000 777; do
    (umask "$mask" && skua-info keygen "$mask.key" >/dev/null)
    has_mode "$mask.key" 600
  done
  [[ $ID =~ ^[0-9a-f]{16}$ && $(<"$KEY") =~ ^[0-9a-f]{64}$ ]] || fail "the id or the file is malformed"
  ! cmp -s "$KEY" wrong.key || fail "two keys are the same"

  before=$(<"$KEY")
  ln -s nowhere dangling
  ln -s "$KEY" link
  expect_exit 1 "exists" skua-info keygen "$KEY"
  expect_exit 1 "exists" skua-info keygen dangling
  expect_exit 1 "symbolic link" skua-info keygen --add link
  expect_exit 1 "cannot open" skua-info keygen --add nowhere
  expect_exit 1 "" prlimit --fsize=10 skua-info keygen nowhere
  expect_exit 1 "" prlimit --fsize=100 skua-info keygen --add "$KEY"
  [[ ! -e nowhere && $(cat "$KEY"*) == "$before" ]] || fail "a failure changed a file, or left one"
  expect_exit 2 "a file is needed" skua-info keygen

  printf '%s # and no line break' "$before" >"$KEY"
  chmod 640 "$KEY"
  second=$(skua-info keygen --add "$KEY" 2>/dev/null)
  has_mode "$KEY" 640
  [[ $(skua-info keys "$KEY" 2>warning | xargs) == "$ID $second" ]] || fail "the list is wrong"
  grep -q "other users can read" warning || fail "no warning"
  expect_exit 0 "2 keys from .* $ID" skua-info --device "$KEYED"
  echo abc >>"$KEY"
  expect_exit 1 "line 3" skua-info keygen --add "$KEY"
  expect_exit 1 "line 3" skua-info --device "$KEYED"
}

skua_perf_runs_keyed_and_says_why_it_refuses() {
  local api options
  chmod 644 "$KEY"
  for api in "" skua; do
    [[ -z $api || -e $FI_PROVIDER_PATH/libskua-fi.so ]] || continue
    serve --device "$KEYED" ${api:+--provider "$api"}
    logged server "can read the key file" || fail "the server gives no warning"
    options=(${api:+--provider "$api"} "${BRIEF[@]}")
    expect_exit 0 "can read the key file" skua-perf rate --connect "$SERVER" --device "$KEYED" \
      --mix 64:9,100k:1 --verify "${options[@]}"

    # Each would otherwise go on for ten minutes.
    options+=(--timeout 600s --connect "localhost:${SERVER#*:}")
    expect_exit 1 "wrong key" timeout 60 skua-perf latency --device "$WRONG" "${options[@]}"
    ! grep "running at" "$TMP/output" || fail "the cause is known, and yet it guesses"
    expect_exit 1 "has none: add key_file" timeout 60 skua-perf latency "${options[@]}"
    wait_for 20 logged server "wrong key"
    wait_for 20 logged server "the peer has no key"
  done
  options=(--connect "$SERVER" --device "$KEYED")
  expect_exit 1 "plain datagrams" skua-perf packets --rate 1k "${options[@]}"
  expect_exit 1 "plain datagrams" skua-perf rfc2544 --line-rate 1Gbps "${options[@]}"
  expect_exit 1 "plain datagrams" skua-perf latency --op datagram --provider skua "${options[@]}"
}

qualify_skips_only_its_datagrams() {
  spawn server skua-perf qualify --listen 127.0.0.1:0 --device "$KEYED"
  wait_for 20 logged server "Listening on"
  local qualify=(skua-perf qualify --json "$RESULT" --duration 20ms --workers 2
    --connect "$(sed -n 's/^Listening on //p' "$TMP/server.log")")
  expect_exit 1 "the same key file" "${qualify[@]}" --device "$WRONG"
  logged server "wrong key" || fail "the far host does not say why"
  "${qualify[@]}" --device "$KEYED" >/dev/null
  finish server
  expect '.checks | [.frames, .sleep] | all(.verdict == "skipped" and (.summary | test("key")))'
  expect '.checks | del(.frames, .sleep) | all(.verdict != "failed" and .verdict != "skipped")'
  expect '[.near, .far] | all(.mtu == 9000 and .counters.key_agreements > 0)'
}

# capture FILE [OPTION...]: starts one of the process `server`.
capture() {
  spawn capture skua-info "${PIDS[server]}" --capture "$@"
  wait_for 20 logged capture Capturing
}

no_link_carries_clear_text() {
  isolate_network no_link_carries_clear_text
  need nbdkit nbdcopy
  local plugin=$SKUA_BUILD/apps/nbdkit-skua-plugin.so secret="for your eyes only" kind far near host
  [[ -f $plugin && -f $SKUA_BUILD/drivers/dpdk/libskua-dpdk.so ]] || skip "needs DPDK and the plugin"
  veth_pair
  for _ in {1..4000}; do echo "$secret"; done >"$TMP/data"
  for kind in memif packet xdp; do
    far=$kind:$IFACE_B near=$kind:$IFACE_A host=$IP_B
    [[ $kind == memif ]] && far=memif:$UNIQUE,dir=$TMP near=$far host=127.0.0.1
    [[ $kind == memif ]] || need_links "$kind"
    spawn server ip netns exec b skua-blk serve --listen :7000 --ram 1M --device "$far,key_file=$KEY"
    wait_for 20 logged server Listening
    # shellcheck disable=SC2016  # nbdkit sets $uri.
    local copy=(timeout 60 ip netns exec a nbdkit -U - "$plugin" target="$host:7000"
      device="$near,key_file=$KEY"
      --run 'nbdcopy "$TMP/data" "$uri" && nbdcopy --no-extents "$uri" "$TMP/back"')

    # A capture that is killed leaves its wish behind, which the next must not inherit.
    install -m 644 /dev/null "$TMP/clear"
    capture "$TMP/clear" --clear-text
    has_mode "$TMP/clear" 600
    if [[ $kind == memif ]]; then
      TMP=$TMP "${copy[@]}"
      wait_for 20 grep -qa "$secret" "$TMP/clear"
    fi
    stop capture KILL
    capture "$TMP/sealed"
    TMP=$TMP "${copy[@]}"
    stop capture
    stop server
    cmp -n "$(stat -c %s "$TMP/data")" "$TMP/data" "$TMP/back"
    (($(stat -c %s "$TMP/sealed") > 1000000)) || fail "$kind: the capture missed the traffic"
    ! grep -qa "$secret" "$TMP/sealed" || fail "$kind carries clear text"
  done
}

shows_key() { skua-info "${PIDS[server]}" --format json | grep -q "\"key_id\":\"$1\""; }

tshark_decodes_sealed_and_signed_packets() {
  need tshark setpriv
  isolate_network tshark_decodes_sealed_and_signed_packets
  local next file
  next=$(skua-info keygen --add "$KEY")
  cp "$KEY" "$TMP/client.key"
  serve --device "$KEYED"
  capture "$TMP/all.pcapng" --clear-text
  expect_exit 1 "wrong key" skua-perf latency --connect "$SERVER" --device "$WRONG"
  expect_exit 1 "has none" skua-perf latency --connect "$SERVER"
  spawn client skua-perf load --connect "$SERVER" --device "udp:lo,key_file=$TMP/client.key" \
    --rate 50 --duration 100s
  wait_for 20 shows_key "$ID"
  expect_exit 0 "$ID" skua-info "${PIDS[server]}"
  expect_exit 0 "^skua_peer_keyed.*key_id=\"$ID\"" skua-info "${PIDS[server]}" --format prometheus
  tac "$KEY" >"$TMP/client.key"
  wait_for 20 shows_key "$next"
  stop capture
  # This one has no handshake and no checksum to go by.
  expect_exit 0 "which is the limit" skua-info "${PIDS[server]}" --capture "$TMP/late.pcapng" \
    --snap 40 --limit 2k
  for file in all late; do expect_no_fault "$TMP/$file.pcapng"; done

  dissect "$TMP/all.pcapng" -T fields -e skua.type -e skua.refusal -e skua.record.kind \
    -e skua.key_id -e skua.count >"$TMP/fields"
  expect_values types 1 "0 1 2 3 4 5 .*14 15"
  expect_values refusals 2 "4 5"
  expect_values records 3 0
  expect_values counts 5 "0 1 2 .*"
  grep -q "^15.*0x$next" "$TMP/fields" || fail "the key change does not show its key"
  for file in "$KEY" "$TMP/wrong.key"; do
    ! od -An -v -tx1 "$TMP/all.pcapng" | tr -d ' \n' | grep -qFf "$file" || fail "a key was captured"
  done
}

"$1"
