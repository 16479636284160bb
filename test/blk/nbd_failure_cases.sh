#!/bin/bash
# What NBD clients see when a target, a disk or a key fails. The argument names the case.
# shellcheck disable=SC2317  # The cases are called by name.
# shellcheck source=test/system/lib.sh
source "$(dirname "$0")/../system/lib.sh"
# shellcheck source=test/blk/nbd_lib.sh
source "$SKUA_SOURCE/test/blk/nbd_lib.sh"

cpu_ticks() { awk '{ print $14 + $15 }' "/proc/${PIDS[$1]}/stat"; }
has_used_cpu() { (($(cpu_ticks "$1") >= $2)); }
is_asleep() {
  local before
  before=$(cpu_ticks "$1")
  sleep 0.2
  (($(cpu_ticks "$1") == before))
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
  expect_exit 2 "a volume is needed" skua-blk serve --listen "$TARGET"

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

"case_$1"
