#!/bin/bash
# Ordinary block tools on skua-blk, through nbdkit and the plugin. The argument names the case.
# shellcheck disable=SC2317  # The cases are called by name.
# shellcheck source=test/system/lib.sh
source "$(dirname "$0")/../system/lib.sh"
# shellcheck source=test/blk/nbd_lib.sh
source "$SKUA_SOURCE/test/blk/nbd_lib.sh"

round_trip() {
  start_target "$@"
  start_nbdkit
  head -c 256M /dev/urandom >"$TMP/data"
  timeout 120 nbdcopy --flush "$TMP/data" "$URI"
  timeout 120 nbdcopy "$URI" - | cmp - "$TMP/data"
  [[ $1 == --ram ]] || cmp "$TMP/data" "$2"
  verify_with_fio --size=32M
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

case_compare() {
  (($(nproc) > 1)) || skip "needs two cores"
  [[ -x $SKUA_BUILD/bench/pair/fabric-bench ]] || skip "fabric-bench was not built"
  "$SKUA_SOURCE/bench/compare" block --stacks "nbdcopy,skua udp" --rounds 1 --seconds 0.01 \
    --output "$TMP"
  ! grep "Skipped nbdcopy" "$TMP/block.md" || skip "needs root or user namespaces"
  grep -Eq '\| Sparse copy +\| nbdcopy, nbdkit on TCP +\| [0-9.e+-]+x' "$TMP/block.md" ||
    fail "the copies have no ratio"
  jq -e '.["skua udp, tagged"]["stream:131072"][0].gb_per_s > 0' "$TMP/block.json" >/dev/null
}

"case_$1"
