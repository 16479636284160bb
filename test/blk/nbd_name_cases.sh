#!/bin/bash
# Volumes by name, in skua-blk and as NBD exports. The argument names the case.
# shellcheck disable=SC2317  # The cases are called by name.
# shellcheck source=test/system/lib.sh
source "$(dirname "$0")/../system/lib.sh"
# shellcheck source=test/blk/nbd_lib.sh
source "$SKUA_SOURCE/test/blk/nbd_lib.sh"

export_uri() { echo "nbd+unix:///$1?socket=$TMP/nbd"; }
exports() { nbdinfo --list --json "$URI" | jq -c '[.exports[] | [."export-name", ."export-size"]]'; }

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

"case_$1"
