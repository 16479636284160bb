#!/bin/bash
# skua-info and the dissector as a user runs them. The argument names the case.
# shellcheck disable=SC2317  # The cases are called by name.
# shellcheck source=test/system/lib.sh
source "$(dirname "$0")/../system/lib.sh"
# shellcheck source=test/apps/tshark_lib.sh
source "$(dirname "$0")/tshark_lib.sh"
need jq

export FI_SKUA_DEVICE=udp:lo

# expect FILTER: is true of the JSON on standard input.
expect() {
  local json
  json=$(cat)
  jq -e "$1" <<<"$json" >/dev/null || fail "not true: $1: $json"
}

holds() { skua-info "${PIDS[$1]}" --format json 2>/dev/null | jq -e "$2" >/dev/null; }

# start_traffic [PROGRAM]: a server, which runs as PROGRAM, and a light load on it.
start_traffic() {
  local address
  address=127.0.0.1:$(free_port)
  spawn server "${1:-skua-perf}" serve --listen "$address"
  wait_for 20 logged server "Listening on"
  spawn client skua-perf load --connect "$address" --rate 2k --duration 100s
  wait_for 20 holds server '.workers[0].counters.messages_received > 10'
}

it_lists_devices_and_gives_cures_that_work() {
  skua-info --format json | expect '
    (.devices | any(.device == "udp:lo")) and
    (.checks | all(.verdict == "ok" or .cure != "")) and
    (["hugepages", "vfio", "numa", "locked memory", "libfabric provider"] - [.checks[].subject] == [])'
  skua-info --device udp:lo,mtu=1500 --format json |
    expect '.address == "127.0.0.1" and .max_datagram_bytes == 1472 and .wakes_on_arrival'

  local provider='.checks[] | select(.subject == "libfabric provider")'
  [[ -e $FI_PROVIDER_PATH/libskua-fi.so ]] || skip "the provider is not built"
  mkdir "$TMP/providers"
  export FI_PROVIDER_PATH=$TMP/providers
  expect_exit 1 "does not look where it is" skua-info --strict
  echo "not a library" >"$TMP/providers/libskua-fi.so"
  skua-info --format json | expect "$provider | .text | test(\"cannot be loaded\")"
  rm "$TMP/providers/libskua-fi.so"
  eval "$(skua-info --format json | jq -r "$provider | .cure")"
  skua-info --format json | expect "$provider | .verdict == \"ok\""
}

mistakes_get_a_message() {
  expect_exit 0 "^Examples:" skua-info --help
  expect_exit 0 "^skua-info [0-9]+\." skua-info --version
  expect_exit 2 "is not a process id" skua-info eth0
  expect_exit 2 "none of table, json, prometheus" skua-info --format xml
  expect_exit 2 "need a process id" skua-info --capture "$TMP/capture"
  expect_exit 1 "valid forms are" skua-info --device tcp:eth0
  expect_exit 1 "has no Skua worker" skua-info $$ --capture "$TMP/capture"
  [[ ! -e $TMP/capture ]] || fail "a refused capture left a file"
  expect_exit 1 "there is no process" skua-info 2147483647

  # Away from its modules, the library says which one is missing.
  mkdir -p "$TMP/a/b/c/d"
  cp -P "$SKUA_BUILD"/lib/api/libskua.so.? "$SKUA_BUILD"/lib/api/libskua.so.?.?.? "$TMP/a/b/c/d"
  expect_exit 1 "libskua-verbs.so is neither in|no RDMA device is named" \
    env LD_LIBRARY_PATH="$TMP/a/b/c/d" skua-info --device verbs:none
}

it_shows_a_running_process_in_every_format() {
  local name=$'a"b\\c\n<d>\xff'
  ln -s "$SKUA_BUILD/apps/skua-perf" "$TMP/$name"
  start_traffic "$TMP/$name"
  local server=${PIDS[server]}
  skua-info --processes --format json | expect ".workers | any(.pid == $server and .device == \"udp:lo\")"
  skua-info "$server" --format json | expect '.program == "a\"b\\c\n<d>\ufffd" and
    (.workers[0] | .answered and .gauges.peers == 1 and .peers[0].window_bytes > 0)'
  expect_exit 0 "messages_received +[0-9]+ +[0-9.]+( k)?/s" \
    skua-info "$server" --interval 100ms --duration 1500ms

  skua-info "$server" --format prometheus >"$TMP/metrics"
  grep -Fq 'program="a\"b\\c\n<d>' "$TMP/metrics" || fail "the program's name is not escaped"
  grep -Eq '^skua_peer_round_trip_ns\{.*remote="127.0.0.1:[0-9]+"\} [1-9]' "$TMP/metrics" ||
    fail "no round trip"
  local label='[a-z]+="([^"\\]|\\["\\n])*"'
  if grep -Ev "^# (HELP|TYPE) skua_[a-z_]+ .+$|^skua_[a-z_]+\{$label(,$label)*\} [0-9]+$" "$TMP/metrics"; then
    fail "those lines are not in Prometheus's format"
  fi

  kill -STOP "$server"
  holds server '.workers[0] | (.answered | not) and .counters.messages_received > 10' ||
    fail "a stopped process shows no counters"
  kill -CONT "$server"
}

it_shows_a_libfabric_program() {
  need fi_pingpong
  [[ -e $FI_PROVIDER_PATH/libskua-fi.so ]] || skip "the provider is not built"
  local port options=(-p skua -e rdm -m tagged -S 64 -I 1000000000)
  port=$(free_port)
  spawn server fi_pingpong "${options[@]}" -B "$port"
  wait_for 20 listening tcp "$port"
  spawn client fi_pingpong "${options[@]}" -P "$port" 127.0.0.1
  wait_for 30 holds client '.workers[0] | .answered and .peers[0].connected == 1'
  stop client KILL

  spawn perf skua-perf serve --listen 127.0.0.1:0 --provider skua
  wait_for 20 logged perf "Listening on"
  holds perf '.workers | length == 1' || fail "skua-perf shows a worker that it does not use"
}

another_user_is_kept_out() {
  need_root "to act as another user"
  need setpriv
  start_traffic
  cp -P "$SKUA_BUILD/apps/skua-info" "$SKUA_BUILD"/lib/api/libskua.so.? \
    "$SKUA_BUILD"/lib/api/libskua.so.?.?.? "$TMP"
  chmod a+rx "$TMP"
  local stranger=(setpriv --reuid=65534 --regid=65534 --clear-groups env LD_LIBRARY_PATH="$TMP"
    "$TMP/skua-info")
  expect_exit 1 "is not ours to inspect" "${stranger[@]}" "${PIDS[server]}"
  expect_exit 1 "is not ours to inspect" "${stranger[@]}" "${PIDS[server]}" --capture -
  "${stranger[@]}" --processes --format json | expect ".workers | all(.pid != ${PIDS[server]})"
}

# The ring is mapped exactly while the worker records.
is_recording() { (($(grep -c skua-worker "/proc/${PIDS[server]}/maps") == 2)); }
is_not_recording() { ! is_recording; }

a_capture_ends_however_its_reader_does() {
  start_traffic
  local capture=(skua-info "${PIDS[server]}" --capture)
  head -c 100000 /dev/zero >"$TMP/small"
  expect_exit 0 "which is the limit" "${capture[@]}" "$TMP/small" --limit 8k
  (($(stat -c %s "$TMP/small") <= 8192)) || fail "the capture passed its limit"
  expect_exit 1 "No space left" "${capture[@]}" /dev/full
  local signal
  for signal in TERM KILL; do
    wait_for 20 is_not_recording
    spawn capture "${capture[@]}" "$TMP/$signal"
    wait_for 20 logged capture Capturing
    wait_for 20 is_recording
    expect_exit 1 "being captured already" "${capture[@]}" "$TMP/second"
    stop capture "$signal"
  done
  wait_for 20 is_not_recording
  [[ $(stat -c %a "$TMP/TERM") == 600 ]] || fail "others can read the capture"
}

tshark_decodes_every_kind_of_packet() {
  need tshark text2pcap setpriv
  isolate_network tshark_decodes_every_kind_of_packet
  local snap
  for snap in 64k 48; do
    rm -f "$TMP/go"
    spawn run "$SKUA_BUILD/test/apps/mixed-run" "$TMP/go"
    wait_for 20 logged run ready
    spawn capture skua-info "${PIDS[run]}" --capture "$TMP/$snap.pcapng" --snap "$snap"
    wait_for 20 logged capture Capturing
    touch "$TMP/go"
    finish run
    finish capture
    expect_no_fault "$TMP/$snap.pcapng"
  done

  dissect "$TMP/64k.pcapng" -T fields -e skua.type -e skua.lane -e skua.record.kind \
    -e skua.notice.kind -e skua.handler -e skua.notice.error -e skua.tag >"$TMP/fields"
  expect_values types 1 "$(seq -s ' ' 0 10)"
  expect_values lanes 2 "0 1 2 3"
  expect_values records 3 "0 1 2 3 4 5"
  expect_values notices 4 "0 1 2 3 5"
  expect_values handlers 5 "1 2 99"
  expect_values errors 6 "0 9 15( 16)?"
  expect_values tags 7 0x0000000000000abc

  # Another protocol on a port of its own is still decoded.
  echo "0 00 00 00 00 00 01 00 00 00 00 00 00 01 61 05 6c 6f 63 61 6c 00 00 01 00 01" |
    text2pcap -q -u 40000,5353 - "$TMP/other.pcapng" >/dev/null 2>&1
  dissect "$TMP/other.pcapng" -Y 'dns.qry.name == "a.local"' | grep -q . || fail "mDNS was hidden"

  # The check for faults can fail: spoil the middle of the file, which is bulk payload.
  python3 -c 'import sys; f = open(sys.argv[1], "r+b"); t = f.read()
f.seek(t.index(bytes(4000), len(t) // 2) + 2000); f.write(b"!")' "$TMP/64k.pcapng"
  dissect "$TMP/64k.pcapng" -Y '!skua || skua.bad_checksum' | grep -q . || fail "a flipped bit passed"
}

# The server listens on all hosts, and the relay asks one that the route would not choose.
ipv6_peers_that_move_and_split_are_shown_and_decoded() {
  need tshark setpriv python3
  isolate_network ipv6_peers_that_move_and_split_are_shown_and_decoded
  local host
  for host in 1 2; do ip address add "2001:db8::$host" dev lo nodad || skip "needs IPv6"; done
  spawn server skua-perf serve --listen :7000
  wait_for 20 logged server "Listening on"
  spawn capture skua-info "${PIDS[server]}" --capture "$TMP/run.pcapng"
  wait_for 20 logged capture Capturing
  spawn relay python3 "$SKUA_SOURCE/test/apps/moving_relay.py" 2001:db8::1 2001:db8::2 7000 "$TMP/move"
  wait_for 20 listening udp 7001
  spawn client skua-perf load --connect "[2001:db8::1]:7001" --size 1000 --rate 100 --duration 100s
  wait_for 20 holds server '.workers[0] | .counters.messages_received > 5 and (.peers[0] |
    .remote == "[2001:db8::1]:7002" and .moved_to == null and (.local | endswith(":7000")))'
  touch "$TMP/move"
  wait_for 60 holds server '.workers[0].peers[0] |
    .remote == "[2001:db8::1]:7002" and .moved_to == "[2001:db8::1]:7003"'
  wait_for 60 holds client '.workers[0] | .counters.packets_split > 0 and .peers[0].path_bytes <= 700'
  expect_exit 0 '::1\]:7002 +\[2001:db8::1\]:7003' skua-info "${PIDS[server]}"
  expect_exit 0 '^skua_peer_moved\{.*moved_to="\[2001:db8::1\]:7003"\} 1' \
    skua-info "${PIDS[server]}" --format prometheus
  stop capture

  expect_no_fault "$TMP/run.pcapng"
  dissect "$TMP/run.pcapng" -T fields -e skua.type -e skua.features.path_validation \
    -e skua.features.split_resends -e ipv6.src -e udp.srcport -e ipv6.dst -e udp.dstport >"$TMP/fields"
  expect_values types 1 ".* 11 12 13"
  grep -Eq $'^4\t(1,1|True,True)\t(1,1|True,True)\t' "$TMP/fields" || fail "the features are not named"
  if cut -f 4- "$TMP/fields" | grep -Ev $'::2\t7000\t.*::1\t700[23]$|::1\t700[23]\t.*::2\t7000$'; then
    fail "those frames have wrong addresses"
  fi
}

# Only libfabric makes connections, and at once, so the kernel has to capture them.
tshark_decodes_connections_from_the_kernel() {
  need tshark dumpcap ethtool setpriv fi_pingpong
  isolate_network tshark_decodes_connections_from_the_kernel
  ethtool -K lo tx-udp-segmentation off
  local pingpong=(fi_pingpong -p skua -e msg -I 2 -S 64)
  spawn capture dumpcap -i lo -f udp -w "$TMP/kernel.pcapng"
  wait_for 20 logged capture "^File:"
  spawn server "${pingpong[@]}"
  wait_for 20 listening tcp 47592
  timeout 60 "${pingpong[@]}" 127.0.0.1
  finish server
  wait_for 60 shows_a_goodbye
  stop capture
  expect_no_fault "$TMP/kernel.pcapng" -o udp.check_checksum:FALSE # Loopback fills in none.
  dissect "$TMP/kernel.pcapng" -T fields -e skua.signal >"$TMP/fields"
  expect_values signals 1 "0( 2 3)? 4 5"
}

shows_a_goodbye() { [[ -n $(dissect "$TMP/kernel.pcapng" -Y 'skua.signal == 5' 2>/dev/null) ]]; }

# shows_frames FILE PATTERN: it has frames in both directions, and each one's addresses match.
shows_frames() {
  dissect "$1" -T fields -e _ws.col.Source -e _ws.col.Destination | sort -u >"$TMP/ends"
  if [[ $(wc -l <"$TMP/ends") != 2 ]] || grep -Evq "$2" "$TMP/ends"; then fail "saw: $(cat "$TMP/ends")"; fi
}

a_capture_has_the_source_that_the_route_chose() {
  need tshark setpriv
  isolate_network a_capture_has_the_source_that_the_route_chose
  veth_pair
  need_links packet
  local device
  ip -n a address add 2001:db8:1::1/64 dev "$IFACE_A" nodad
  ip -n b address add 2001:db8:1::2/64 dev "$IFACE_B" nodad
  ip -n b address add 2001:db8:2::2/64 dev "$IFACE_B" nodad
  spawn server ip netns exec a skua-perf serve --device udp --listen :7000
  wait_for 20 logged server "Listening on"
  for device in udp "packet:$IFACE_B"; do
    spawn client ip netns exec b skua-perf load --device "$device" --connect "[2001:db8:1::1]:7000" \
      --rate 200 --duration 100s
    wait_for 30 holds client '.workers[0].counters.messages_received > 5'
    expect_exit 0 "which is the limit" skua-info "${PIDS[client]}" --capture "$TMP/run" --limit 8k
    shows_frames "$TMP/run" $'^2001:db8:1::[12]\t2001:db8:1::[12]$'
    stop client KILL
  done
}

# ask_telemetry COMMAND: prints the answer of the server's DPDK.
ask_telemetry() {
  python3 -c 'import glob, socket, sys
s = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
s.connect(glob.glob(sys.argv[1] + "/dpdk/*/dpdk_telemetry.v2")[0])
s.recv(65536); s.send(sys.argv[2].encode()); print(s.recv(65536).decode())' "$TMP" "$1"
}

dpdk_telemetry_has_the_statistics() {
  [[ -e $SKUA_BUILD/drivers/dpdk/libskua-dpdk.so ]] || skip "built without DPDK"
  expect_exit 1 "letters, digits" skua-info --device "memif:$UNIQUE,telemetry=../x"
  export RUNTIME_DIRECTORY=$TMP
  spawn server skua-perf serve --listen :7000 --device "memif:$UNIQUE,telemetry=$UNIQUE"
  wait_for 20 logged server "Listening on"
  spawn client skua-perf load --connect 127.0.0.1:7000 --device "memif:$UNIQUE" --rate 2k --duration 100s
  wait_for 20 holds server '.workers[0].counters.messages_received > 10'
  local id
  id=$(skua-info "${PIDS[server]}" --format json | jq '.workers[0].id')
  ask_telemetry /skua/workers | expect ".[] == [$id]"
  ask_telemetry "/skua/worker,$id" | expect '.[] | .messages_received > 10 and (.device | test("^memif"))'
  ask_telemetry "/skua/peers,$id" | expect '.[]["0"] | .local == "127.0.0.1:7000" and .window_bytes > 0'
  ask_telemetry /skua/worker,7777 | expect '.[] == null'
  ask_telemetry /skua/worker | expect '.[] == null'
}

"$1"
