# shellcheck shell=bash
# The cases of cases.sh in which the block programs of two versions meet.

# shellcheck source=test/blk/client_lib.sh
source "$SKUA_SOURCE/test/blk/client_lib.sh"

prepare_block() {
  need nbdkit nbdcopy nbdinfo fio jq python3
  [[ -f $SKUA_BUILD/apps/nbdkit-skua-plugin.so ]] || skip "the nbdkit plugin was not built"
  build_release apps/skua-blk apps/nbdkit-skua-plugin.so
  TARGET=127.0.0.1:$(free_port)
  URI="nbd+unix://?socket=$TMP/nbd"
  export FI_SKUA_DEVICE=udp:lo
}

# start_target BUILD OPTION...: in place of any earlier one.
start_target() {
  [[ -z ${PIDS[target]:-} ]] || stop target KILL
  spawn target "$1/apps/skua-blk" serve --listen "$TARGET" "${@:2}"
  wait_for 20 logged target Listening
}

# start_nbdkit BUILD PARAMETER...: likewise.
start_nbdkit() {
  [[ -z ${PIDS[nbdkit]:-} ]] || stop nbdkit KILL
  rm -f "$TMP"/nbd{,.pid}
  spawn nbdkit nbdkit -f -U "$TMP/nbd" -P "$TMP/nbd.pid" "$1/apps/nbdkit-skua-plugin.so" \
    target="$TARGET" "${@:2}"
  wait_for 20 test -s "$TMP/nbd.pid"
}

# block_round_trip TARGET_BUILD INITIATOR_BUILD
block_round_trip() {
  local address device=udp:lo,mtu=1500,loss=2%,reorder=2%,duplicate=2%
  local uri="nbd+unix://?socket=$TMP/nbd"
  address=127.0.0.1:$(free_port)
  local serve=("$1/apps/skua-blk" serve --listen "$address" --device "$device,seed=1"
    --file "$TMP/disk" --size 8M)
  rm -f "$TMP"/{disk,nbd,nbd.pid}
  spawn target "${serve[@]}"
  wait_for 20 logged target Listening
  spawn nbdkit nbdkit -f -U "$TMP/nbd" -P "$TMP/nbd.pid" "$2/apps/nbdkit-skua-plugin.so" \
    target="$address" device="$device,seed=2"
  wait_for 20 test -s "$TMP/nbd.pid"
  [[ $(nbdinfo --size "$uri") == 8388608 ]] || fail "the volume has another size"

  # Requests whose payload comes in place, and those whose payload is pulled.
  (cd "$TMP" && timeout 120 fio --name=verify --ioengine=nbd --uri="$uri" --rw=randwrite --size=4M \
    --bssplit=512/40:1k/20:4k/30:128k/10 --iodepth=32 --verify=crc32c --verify_fatal=1 \
    --end_fsync=1 --output-format=json --output=fio.json)
  jq -e '.jobs[0] | .error == 0 and .read.io_bytes > 0 and .read.io_bytes == .write.io_bytes' \
    "$TMP/fio.json" >/dev/null || fail "fio did not verify what it wrote"

  # Copying a hole discards.
  head -c 6M /dev/urandom >"$TMP/data"
  truncate -s 8M "$TMP/data"
  timeout 120 nbdcopy --request-size=1048576 --flush "$TMP/data" "$uri"
  cmp "$TMP/data" "$TMP/disk"

  # The plugin knows the volume again after a restart, and learns that it is now read-only.
  stop target
  spawn target "${serve[@]:0:8}" --read-only
  wait_for 20 logged target Listening
  timeout 120 nbdcopy "$uri" - | cmp - "$TMP/data"
  expect_exit 1 "exported read-only" "$2/apps/skua-blk" bench --connect "$address" \
    --device "$device" --pattern write
  stop nbdkit
  stop target
}

case_block() {
  prepare_block
  block_round_trip "$RELEASE" "$SKUA_BUILD"
  block_round_trip "$SKUA_BUILD" "$RELEASE"
}

case_block_volumes() {
  prepare_block
  head -c 1M /dev/urandom >"$TMP/disk"
  truncate -s 8M "$TMP/disk"

  start_target "$SKUA_BUILD" --volume "first=$TMP/disk" --ram second=1M
  start_nbdkit "$RELEASE"
  nbdcopy "$URI" - | cmp - "$TMP/disk"
  expect_exit 0 IOPS "$RELEASE/apps/skua-blk" bench --connect "$TARGET" --duration 20ms --warm-up 0

  start_target "$RELEASE" --file "$TMP/disk"
  expect_exit 0 IOPS skua-blk bench --connect "$TARGET" --duration 20ms --warm-up 0
  expect_exit 0 '^\(none\) +8 MiB .* writable, default$' skua-blk list --connect "$TARGET"
  expect_exit 1 "no volume 'first'.* a default one with no name" \
    skua-blk bench --connect "$TARGET" --volume first

  # The release knows no holes, so all is data.
  start_nbdkit "$SKUA_BUILD"
  expect_exit 0 '^export="":' nbdinfo --list "$URI"
  expect_exit 0 "^ *8388608 +100.0% +0 +data" nbdinfo --map --totals "$URI"
  nbdcopy "nbd+unix:///any?socket=$TMP/nbd" "$TMP/copy"
  cmp "$TMP/disk" "$TMP/copy"
  start_nbdkit "$SKUA_BUILD" volume=first
  expect_exit 1 "" nbdinfo --size "$URI"
  logged nbdkit "no volume 'first'" || fail "the plugin did not name the cause"
}

# The flush would fail if the new target seemed to have lost the write.
case_block_upgrade() {
  local build
  prepare_block
  for build in "$RELEASE" "$SKUA_BUILD"; do
    rm -f "$TMP/disk"
    start_target "$RELEASE" --file "$TMP/disk" --size 1M
    start_nbdkit "$build"
    connect_client "$URI"
    expect_answer ok "write 0 before"
    start_target "$SKUA_BUILD" --file "$TMP/disk"
    expect_answer ok "write 6 after"
    expect_answer ok flush
    expect_answer beforeafter "read 0 11"
  done
}

# The release gives every block device the id zero.
case_block_device() {
  local loop
  need_root "to make a loop device"
  need losetup
  prepare_block
  truncate -s 1M "$TMP/disk"
  loop=$(losetup --find --show "$TMP/disk") || skip "needs a loop device"
  # It is detached when its last user closes it, however this test ends.
  exec 3<"$loop"
  losetup --detach "$loop"
  start_target "$RELEASE" --file "$loop"
  expect_exit 0 "unidentified" skua-blk list --connect "$TARGET"
  start_nbdkit "$SKUA_BUILD"
  connect_client "$URI"
  expect_answer ok "write 0 first"

  kill -STOP "${PIDS[target]}"
  ask "write 0 pause"
  sleep 1
  kill -CONT "${PIDS[target]}"
  expect_answer ok
  expect_answer ok flush

  start_target "$RELEASE" --file "$loop"
  expect_answer "error.*Input/output error" "write 0 wrong"
  logged nbdkit "counts as another volume" || fail "the plugin did not name the cause"
  connect_client "$URI"
  expect_answer pause "read 0 5"
}
