# shellcheck shell=bash
# A target and an nbdkit on loopback. Source it after test/system/lib.sh.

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

bench() { skua-blk bench --connect "$TARGET" --device "$DEVICE" --warm-up 0 "$@"; }

list() { skua-blk list --connect "$TARGET" --device "$DEVICE" "$@"; }

# expect_output TEXT COMMAND...
expect_output() {
  local output
  output=$("${@:2}")
  [[ $output == "$1" ]] || fail "${*:2}: wanted '$1', got '$output'"
}

differs() { ! cmp -s "$@"; }
