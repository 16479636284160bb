#!/bin/bash
# Ordinary block tools on skua-blk, through nbdkit and the plugin. The argument names the case.
# shellcheck disable=SC2317  # The cases are called by name.
# shellcheck source=test/system/lib.sh
source "$(dirname "$0")/../system/lib.sh"
# shellcheck source=test/blk/client_lib.sh
source "$SKUA_SOURCE/test/blk/client_lib.sh"
need nbdkit nbdcopy nbdinfo fio jq python3
PLUGIN=$SKUA_BUILD/apps/nbdkit-skua-plugin.so
[[ -f $PLUGIN ]] || skip "the nbdkit plugin was not built"

DEVICE=udp:lo
TARGET=127.0.0.1:$(free_port)
URI="nbd+unix://?socket=$TMP/nbd"

start_target() {
  spawn target skua-blk serve --listen "$TARGET" --device "$DEVICE" "$@"
  wait_for 20 logged target Listening
}

start_nbdkit() {
  [[ -z ${PIDS[nbdkit]:-} ]] || stop nbdkit
  rm -f "$TMP"/nbd{,.pid}
  spawn nbdkit nbdkit -f -U "$TMP/nbd" -P "$TMP/nbd.pid" "$PLUGIN" target="$TARGET" \
    device="$DEVICE" "$@"
  wait_for 20 test -s "$TMP/nbd.pid"
}

# Writes at random, and then reads every block back against its checksum.
verify_with_fio() {
  (cd "$TMP" && timeout 120 fio --name=verify --ioengine=nbd --uri="$URI" --rw=randwrite \
    --bsrange=512-256k --iodepth=128 --verify=crc32c --verify_fatal=1 --end_fsync=1 "$@" \
    --output-format=json --output=fio.json)
  jq -e '.jobs[0] | .error == 0 and .read.io_bytes > 0 and .read.io_bytes == .write.io_bytes' \
    "$TMP/fio.json" >/dev/null || fail "fio did not verify what it wrote"
}

round_trip() {
  start_target "$@"
  start_nbdkit
  head -c 256M /dev/urandom >"$TMP/data"
  timeout 120 nbdcopy --flush "$TMP/data" "$URI"
  timeout 120 nbdcopy "$URI" - | cmp - "$TMP/data"
  [[ $1 == --ram ]] || cmp "$TMP/data" "$2"
  verify_with_fio --size=32M
}

bench() { skua-blk bench --connect "$TARGET" --device "$DEVICE" --warm-up 0 "$@"; }

list() { skua-blk list --connect "$TARGET" --device "$DEVICE" "$@"; }
export_uri() { echo "nbd+unix:///$1?socket=$TMP/nbd"; }
exports() { nbdinfo --list --json "$URI" | jq -c '[.exports[] | [."export-name", ."export-size"]]'; }

# expect_output TEXT COMMAND...
expect_output() {
  local output
  output=$("${@:2}")
  [[ $output == "$1" ]] || fail "${*:2}: wanted '$1', got '$output'"
}

case_file() {
  round_trip --file "$TMP/disk" --size 256M
  # Copying a hole discards.
  truncate -s 256M "$TMP/hole"
  nbdcopy "$TMP/hole" "$URI"
  cmp "$TMP/hole" "$TMP/disk"
  (($(stat -c %b "$TMP/disk") < 1000)) || fail "a discard freed nothing"
}

case_loss() {
  DEVICE=udp:lo,loss=1%
  round_trip --file "$TMP/disk" --size 256M
}

case_memif() {
  [[ -f $SKUA_BUILD/drivers/dpdk/libskua-dpdk.so ]] || skip "the DPDK driver was not built"
  DEVICE=memif:$UNIQUE
  round_trip --ram 256M
}

case_keys() {
  cd "$TMP"
  skua-info keygen target.key >/dev/null
  skua-info keygen wrong.key >/dev/null
  install -m 644 target.key client.key
  DEVICE=udp:lo,key_file=target.key
  start_target --ram 4M

  # Each would otherwise go on for ten minutes.
  local name refused=(timeout 60 skua-blk bench --peer-timeout 600s)
  for name in "$TARGET" "localhost:${TARGET#*:}"; do
    expect_exit 1 "wrong key" "${refused[@]}" --connect "$name" --device udp:lo,key_file=wrong.key
  done
  expect_exit 1 "has none: add key_file" "${refused[@]}" --connect "$TARGET" --device udp:lo
  # shellcheck disable=SC2016  # nbdkit sets $uri.
  expect_exit 1 "wrong key" timeout 60 nbdkit -U - "$PLUGIN" target="$TARGET" timeout=600s \
    device=udp:lo,key_file=wrong.key --run 'nbdinfo --size "$uri"'
  logged target "wrong key" || fail "the target does not say why"
  DEVICE=udp:lo,key_file=client.key
  expect_exit 0 "can read the key file" bench --duration 50ms

  # In the background, where nbdkit has left the folder of the file. Its id is in its own file.
  expect_exit 0 "can read the key file" nbdkit -U "$TMP/nbd" -P "$TMP/nbd.pid" "$PLUGIN" \
    target="$TARGET" device="$DEVICE" timeout=600s retry=600s
  wait_for 20 test -s nbd.pid
  PIDS[nbdkit]=$(<nbd.pid)
  head -c 4M /dev/urandom >data
  timeout 60 nbdcopy --flush data "$URI"

  # A careless rotation, in which the target is first, is only a pause for a client that is in.
  mkfifo pipe
  spawn writer bash -c "exec nbdcopy --flush - '$URI' <pipe"
  exec 3>pipe
  head -c 2M data >&3
  cp wrong.key target.key
  wait_for 20 logged target "took 1 key"
  expect_exit 1 "" timeout 60 nbdinfo --size "$URI"
  spawn rest bash -c 'exec tail -c 2M data >&3'
  exec 3>&-
  cp wrong.key client.key
  finish writer
  timeout 60 nbdcopy "$URI" - | cmp - data
}

# The writer reads a pipe, so the test knows that it is in mid-copy when the target dies.
case_restart() {
  head -c 32M /dev/urandom >"$TMP/flushed"
  head -c 32M /dev/urandom >"$TMP/later"
  start_target --file "$TMP/disk" --size 64M
  start_nbdkit timeout=1s
  nbdcopy --flush "$TMP/flushed" "$URI"
  spawn window nbdkit -f -U "$TMP/window" -P "$TMP/window.pid" --filter=offset "$PLUGIN" \
    target="$TARGET" device="$DEVICE" timeout=1s offset=32M
  wait_for 20 test -s "$TMP/window.pid"

  mkfifo "$TMP/pipe"
  # shellcheck disable=SC2016
  spawn writer sh -c 'exec nbdcopy --flush - "$0" <"$1"' "nbd+unix://?socket=$TMP/window" "$TMP/pipe"
  exec 3>"$TMP/pipe"
  head -c 16M "$TMP/later" >&3
  stop target KILL
  tail -c 16M "$TMP/later" >&3 &
  exec 3>&-
  cmp -n 32M "$TMP/flushed" "$TMP/disk"
  start_target --file "$TMP/disk"
  finish writer
  nbdcopy "$URI" - | cmp - <(cat "$TMP/flushed" "$TMP/later")

  # Again with a deep queue, and an absence longer than the timeout.
  verify_with_fio --offset=32M --size=32M --rate=,16m &
  local fio=$!
  wait_for 20 differs "$TMP/later" "$TMP/disk" 0 32M
  stop target KILL
  sleep 1.5
  start_target --file "$TMP/disk"
  wait "$fio"
  cmp -n 32M "$TMP/flushed" "$TMP/disk"
}

differs() { ! cmp -s "$@"; }

case_refusals() {
  head -c 1M /dev/urandom >"$TMP/disk"
  cp "$TMP/disk" "$TMP/original"
  local command
  for command in "" serve list bench; do
    expect_exit 0 "^Examples:" skua-blk $command --help
    expect_exit 0 "^skua-blk [0-9]" skua-blk $command --version
  done
  expect_exit 1 "does not answer" bench --peer-timeout 100ms
  expect_exit 1 "cannot write" bench --json "$TMP/absent/bench.json"
  expect_exit 1 "target=HOST:PORT is needed" nbdkit -U - "$PLUGIN" --run true
  expect_exit 1 "valid forms are" nbdkit -U - "$PLUGIN" "$TARGET" device=nonsense --run true
  expect_exit 2 "exactly one of" skua-blk serve --listen "$TARGET"

  start_target --file "$TMP/disk" --read-only
  start_nbdkit
  nbdinfo --is read-only "$URI"
  expect_exit 1 "exported read-only" bench --pattern write
  nbdcopy "$URI" - | cmp - "$TMP/original"

  # An initiator dies under load, while another reads on.
  stop target
  start_target --file "$TMP/disk" --peer-timeout 500ms
  spawn doomed skua-blk bench --connect "$TARGET" --device "$DEVICE" --depth 128 --duration 1min
  wait_for 20 has_used_cpu target 5
  stop doomed KILL
  bench --duration 100ms --json "$TMP/bench.json" >/dev/null
  jq -e '.iops > 0 and .latency_us.p50 <= .latency_us.p99' "$TMP/bench.json" >/dev/null
  wait_for 20 logged target "initiator .* is gone"
  nbdcopy "$URI" - | cmp - "$TMP/original"
  wait_for 20 is_asleep target
  wait_for 20 is_asleep nbdkit
}

cpu_ticks() { awk '{ print $14 + $15 }' "/proc/${PIDS[$1]}/stat"; }
has_used_cpu() { (($(cpu_ticks "$1") >= $2)); }
is_asleep() {
  local before
  before=$(cpu_ticks "$1")
  sleep 0.2
  (($(cpu_ticks "$1") == before))
}

case_full_disk() {
  isolate_network full_disk
  mkdir "$TMP/small"
  mount -t tmpfs -o size=2m skua "$TMP/small"
  start_target --file "$TMP/small/disk" --size 16M
  umount --lazy "$TMP/small"
  start_nbdkit
  head -c 1M /dev/urandom >"$TMP/first"
  nbdcopy "$TMP/first" "$URI"
  cat "$TMP/first" <(head -c 15M /dev/urandom) >"$TMP/all"
  # One request at a time: nbdkit 1.32 can abort when a client leaves with requests unanswered.
  expect_exit 1 "No space left" nbdcopy --synchronous "$TMP/all" "$URI"
  logged nbdkit "the target's disk is full" || fail "the plugin did not name the cause"
  logged target "No space left" || fail "the target did not name the cause"
  nbdcopy "$URI" "$TMP/read"
  cmp -n 1M "$TMP/first" "$TMP/read"

  # A discard makes room again.
  truncate -s 16M "$TMP/hole"
  nbdcopy "$TMP/hole" "$URI"
  verify_with_fio --offset=8M --size=1M
}

case_device() {
  need_root "to make a loop device"
  need losetup
  local loop
  truncate -s 8M "$TMP/disk"
  loop=$(losetup --find --show "$TMP/disk") || skip "needs a loop device"
  # It is detached when its last user closes it, however this test ends.
  exec 3<"$loop"
  losetup --detach "$loop"
  start_target --file "$loop"
  start_nbdkit
  verify_with_fio --size=8M
  # As mkfs and mount do.
  expect_exit 1 "resource busy" python3 -c 'import os, sys; os.open(sys.argv[1], os.O_EXCL)' "$loop"
  stop target KILL
  start_target --file "$loop"
  nbdcopy "$URI" - | cmp - "$TMP/disk"
}

case_names() {
  head -c 1M /dev/urandom >"$TMP/first"
  truncate -s 2M "$TMP/second"
  start_target --volume "first=$TMP/first" --volume "second=$TMP/second" --read-only-volume first
  expect_exit 0 "^first +1 MiB .* [0-9a-f]{16} +read-only, default" list
  expect_exit 0 "^second +2 MiB .* writable" list
  list --json >"$TMP/list.json"
  expect_output '[["first",1048576,true,true],["second",2097152,false,false]]' \
    jq -c '[.volumes[] | [.name, .size_bytes, .read_only, .default]]' "$TMP/list.json"

  expect_exit 1 "no volume 'third'.* first, second" bench --volume third
  expect_exit 1 "exported read-only" bench --pattern write
  bench --volume second --fill --duration 20ms --json "$TMP/bench.json" >/dev/null
  expect_output "1 second" jq -r '"\(.version) \(.volume)"' "$TMP/bench.json"
  differs -n 2M "$TMP/second" /dev/zero || fail "bench did not write to the volume that it named"

  start_nbdkit
  expect_output '[["first",1048576],["second",2097152]]' exports
  nbdcopy "$URI" - | cmp - "$TMP/first"
  nbdcopy "$(export_uri first)" - | cmp - "$TMP/first"
  nbdcopy "$(export_uri second)" - | cmp - "$TMP/second"
  expect_exit 1 "" nbdinfo --size "$(export_uri third)"
  logged nbdkit "no volume 'third'" || fail "the plugin did not name the cause"

  start_nbdkit volume=second
  expect_output '[["second",2097152]]' exports
  expect_output 2097152 nbdinfo --size "$URI"
  expect_exit 1 "" nbdinfo --size "$(export_uri first)"
  logged nbdkit "'first' is refused" || fail "the plugin did not name the cause"
}

case_no_name() {
  start_target --ram 1M
  expect_exit 0 '^\(none\) +1 MiB .* default' list
  start_nbdkit
  expect_output '[["",1048576]]' exports
  expect_output 1048576 nbdinfo --size "$(export_uri "any%20name")"

  # Beside a named volume, a mistyped name must not lead to the default one.
  stop target
  start_target --ram 1M --ram other=2M
  expect_output 1048576 nbdinfo --size "$URI"
  expect_exit 1 "" nbdinfo --size "$(export_uri otter)"
}

case_extents() {
  local mebi=1048576 gibi=1073741824
  truncate -s 4G "$TMP/disk"
  head -c 1M /dev/urandom | dd of="$TMP/disk" bs=1M seek=3072 iflag=fullblock conv=notrunc status=none
  (($(stat -c %b "$TMP/disk") < 8192)) || skip "the file system of $TMP has no holes"
  start_target --file "$TMP/disk"
  start_nbdkit --filter=log logfile="$TMP/requests.log"
  expect_output "[1,4096,67108864,true]" jq -c \
    '.exports[0] | [.block_size_minimum, .block_size_preferred, .block_size_maximum, .can_fast_zero]' \
    <(nbdinfo --no-content --json "$URI")
  expect_output "[[$((3 * gibi)),$mebi]]" jq -c 'map(select(.type == 0) | [.offset, .length])' \
    <(nbdinfo --map --json "$URI")
  nbdcopy --request-size=$mebi "$URI" "$TMP/copy"
  cmp -i 3071M -n 3M "$TMP/disk" "$TMP/copy"
  expect_output 1 grep -c " Read .* offset=" "$TMP/requests.log"

  connect_client "$URI"
  expect_answer "$mebi:3 $mebi:0 $mebi:3" "extents $((3 * gibi - mebi)) $((3 * mebi))"
  expect_answer "$mebi:3" "extents $((3 * gibi - mebi)) $((3 * mebi)) one"
  expect_answer "100:0" "extents $((3 * gibi + 1)) 100 one"

  # Zeros that must stay allocated are written, which is not fast.
  expect_answer ok "write 0 abcdef"
  expect_answer "error.*not supported" "zero 0 2 no-hole fast"
  expect_answer abcdef "read 0 6"
  expect_answer ok "zero 0 2 no-hole"
  expect_answer ok "zero 4 1 fast"
  expect_answer '\.\.cd\.f' "read 0 6"
  expect_answer ok "zero $((3 * gibi)) $mebi fast"
  expect_answer "$mebi:3" "extents $((3 * gibi)) $mebi"
}

# Each answer comes after its caller has gone to sleep, on several connections at once.
case_slow_target() {
  DEVICE=udp:lo,delay=1ms
  start_target --ram 16M
  start_nbdkit timeout=60s
  verify_with_fio --size=4M --numjobs=3 --offset_increment=4M --group_reporting

  connect_client "$URI"
  expect_answer ok "write 0 before"
  kill -STOP "${PIDS[target]}"
  ask "read 0 6"
  wait_for 20 is_asleep nbdkit
  ! is_answered || fail "a stopped target answered: $(<"$TMP/answers")"
  kill -CONT "${PIDS[target]}"
  expect_answer before
}

case_dead_target() {
  start_target --file "$TMP/disk" --size 1M
  start_nbdkit timeout=1s retry=0
  connect_client "$URI"
  expect_answer ok "write 0 before"
  expect_answer ok flush
  stop target KILL
  expect_answer "error.*Input/output error" "read 0 6"
  logged nbdkit "a read of 6 bytes at 0 failed" || fail "the plugin did not name the request"
  expect_exit 1 "does not answer" list --peer-timeout 100ms
  expect_exit 1 "" nbdinfo --list "$URI"
  logged nbdkit "list the volumes failed.*does not answer" || fail "the plugin did not name the cause"
  wait_for 20 is_asleep nbdkit
  start_target --file "$TMP/disk"
  expect_answer before "read 0 6"
}

case_compare() {
  (($(nproc) > 1)) || skip "needs two cores"
  [[ -x $SKUA_BUILD/bench/pair/fabric-bench ]] || skip "fabric-bench was not built"
  "$SKUA_SOURCE/bench/compare" block --stacks "nbdcopy,skua udp" --rounds 1 --seconds 0.01 \
    --output "$TMP"
  ! grep "Skipped nbdcopy" "$TMP/block.md" || skip "needs root or user namespaces"
  grep -Eq '\| Sparse copy +\| nbdcopy, nbdkit on TCP +\| [0-9.]+x' "$TMP/block.md" ||
    fail "the copies have no ratio"
  jq -e '.["skua udp, tagged"]["stream:131072"][0].gb_per_s > 0' "$TMP/block.json" >/dev/null
}

"case_$1"
