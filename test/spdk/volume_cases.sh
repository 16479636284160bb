#!/bin/bash
# What a volume promises, one operation at a time. The argument names the case.
# shellcheck disable=SC2317  # The cases are called by name.
# shellcheck source=test/spdk/lib.sh
source "$(dirname "$0")/lib.sh"

has_no_bdev() { holds "all(.name != \"$2\")" "$1" bdev_get_bdevs; }

# A bdev that wraps a file is of a kind that may lose unflushed writes with its process.
serve_wrapped_file() {
  create_target
  add_file file file
  tell target bdev_error_create base_name=file
  tell target skua_target_add_volume target=t name=v bdev=EE_file identity=disk-1
  serve
}

a_flush_notices_another_threads_loss() {
  serve_wrapped_file
  start_host
  attach host v
  gives 0 v write
  stop target KILL
  serve_wrapped_file
  expect_exit 1 'Input/output error' io v flush
  gives 0 v flush

  gives 0 v write
  gives 0 v flush
  gives 0 v fua
  stop target KILL
  serve_wrapped_file
  gives 0 v flush
  shut_down host
}

# serve_disks FILE IDENTITY
serve_disks() {
  create_target
  export_ram ram
  add_file bare "bare-$1"
  export_bdev bare
  add_file named "named-$1"
  export_bdev named identity="$2"
  add_file kept kept
  export_bdev kept identity=kept
  serve
}

# Every bdev has the same name, size and UUID as before.
another_disk_is_never_written() {
  serve_disks old disk-1
  logged target 'bare.*give the volume an "identity"' || fail "the log does not say how to vouch"
  start_host
  local volume
  for volume in ram bare named kept; do
    attach host $volume
    gives 0 $volume write byte=1
  done
  stop target KILL
  serve_disks new disk-2
  for volume in ram bare named; do
    expect_exit 1 'Stale file handle' io $volume write byte=2
    wait_for 20 has_no_bdev host $volume
  done
  check '.bdevs[0].num_write_ops == 0' target bdev_get_iostat name=ram
  cmp -n 32M bare-new /dev/zero
  cmp -n 32M named-new /dev/zero
  gives 1 kept read
  gives 0 kept flush
  shut_down host
}

# Clusters have 256 blocks.
create_logical_volume() {
  add_file file file
  tell target bdev_lvol_create_lvstore bdev_name=file lvs_name=store cluster_sz=1048576
  tell target bdev_lvol_create lvs_name=store lvol_name=thin size_in_mib=16 thin_provision=true
}

a_logical_volume_keeps_its_identity() {
  create_target
  create_logical_volume
  tell target skua_target_add_volume target=t name=v bdev=store/thin
  serve
  start_host
  attach host v
  gives 0 v write byte=7
  stop target KILL

  create_target
  tell target skua_target_add_volume target=t name=v bdev=store/thin wait=true
  serve
  check '.[0] | .state == "waiting" and (.volumes[0].waiting | test("no bdev"))' \
    target skua_target_list
  spawn reader io v read
  add_file file file
  finish reader
  logged reader '^7$' || fail "the read did not wait for the volume"
  shut_down host
  shut_down target
}

discards_read_as_zeros_and_holes_are_found() {
  create_target
  create_logical_volume
  tell target skua_target_add_volume target=t name=thin bdev=store/thin holes_are_zeros=true
  add_file plain plain
  export_bdev plain
  add_file sparse sparse fallocate=true
  export_bdev sparse
  serve
  start_host
  local volume
  for volume in thin plain sparse; do
    attach host $volume
    gives 0 $volume write block=512 count=512 byte=9
    gives 0 $volume unmap block=513 count=510
    gives 0 $volume read block=513 count=510
    gives 9 $volume read block=512
    gives 9 $volume read block=1023
  done
  (($(stat -c %b sparse) < 1000)) || fail "a discard freed nothing"
  gives 512 thin seek_data
  gives 600 thin seek_data block=600
  gives 0 thin seek_hole
  gives 1024 thin seek_hole block=512
  gives -1 thin seek_data block=1024

  # A clone has allocated nothing, and reads its parent's data.
  tell target skua_target_remove_volume target=t name=thin
  tell target bdev_lvol_snapshot lvol_name=store/thin snapshot_name=parent
  tell target skua_target_add_volume target=t name=clone bdev=store/thin
  tell host bdev_skua_delete name=thin
  attach host clone
  gives 9 clone read block=512
  gives 512 clone seek_data block=512
  shut_down host
  shut_down target
}

zeros_reach_a_disk_that_cannot_discard() {
  need_root "to mount ramfs"
  isolate_network "${FUNCNAME[0]}"
  mkdir ram
  mount -t ramfs skua ram
  head -c 32M /dev/zero | tr '\0' '\7' >ram/disk
  spawn blk skua-blk serve --listen "$TARGET" --device "$DEVICE" --volume v=ram/disk
  wait_for 20 logged blk Listening
  umount --lazy ram
  start_host
  attach host v block_size=4096
  gives 0 v unmap block=1 count=5000
  gives 0 v zero block=1 count=5000
  gives 0 v read block=1 count=5000
  gives 7 v read block=0
  gives 7 v read block=5001
  shut_down host
}

an_identity_does_not_hide_another_uuid() {
  create_target
  create_logical_volume
  tell target bdev_lvol_create lvs_name=store lvol_name=other size_in_mib=16 thin_provision=true
  tell target skua_target_add_volume target=t name=v bdev=store/thin identity=mine
  serve
  start_host
  attach host v
  gives 0 v write
  tell target skua_target_remove_volume target=t name=v
  tell target skua_target_add_volume target=t name=v bdev=store/other identity=mine
  expect_exit 1 'Stale file handle' io v write
}

# The record is made here, since nothing makes an AIO bdev's flush fail.
a_recorded_loss_outlives_the_target() {
  need_root "to mount tmpfs"
  isolate_network "${FUNCNAME[0]}"
  mount -t tmpfs skua /dev/shm
  create_target 2
  add_file v file
  export_bdev v identity=mine
  serve
  start_host
  attach host v
  gives 0 v write
  touch "/dev/shm/skua-blk.lost.$(rpc host bdev_get_bdevs | jq -r '.[0].driver_specific.skua.id').0"
  tell target skua_target_remove_volume target=t name=v
  export_bdev v identity=mine
  expect_exit 1 'Input/output error' io v flush
  gives 0 v flush
}

a_failed_flush_fails_fua_and_later_flushes() {
  serve_wrapped_file
  start_host
  attach host v
  tell target bdev_error_inject_error name=EE_file io_type=write error_type=failure
  expect_exit 1 'Input/output error' io v write
  tell target bdev_error_inject_error name=EE_file io_type=flush error_type=failure
  gives 0 v write
  expect_exit 1 'Input/output error' io v fua
  expect_exit 1 'Input/output error' io v flush
  tell target skua_target_remove_volume target=t name=v
  tell target skua_target_add_volume target=t name=v bdev=EE_file identity=disk-1
  gives 0 v fua
  gives 0 v flush
}

keys_have_their_rights() {
  local key
  declare -A ids
  for key in reader writer stranger; do
    skua-info keygen $key.key >/dev/null
    ids[$key]=$(skua-info keys $key.key | grep -Eom1 '\b[0-9a-f]{16}\b')
  done
  (umask 077 && cat reader.key writer.key stranger.key >all.key)
  DEVICE=udp:lo,key_file=$TMP/all.key
  create_target
  export_ram ram read_keys="[\"${ids[reader]}\"]" write_keys="[\"${ids[writer]}\"]"
  export_ram fixed read_only=true
  serve
  start_host

  DEVICE=udp:lo,key_file=$TMP/writer.key
  attach host ram
  gives 0 ram write byte=3
  tell host bdev_skua_delete name=ram
  attach host fixed
  expect_exit 1 'Read-only' io fixed write

  DEVICE=udp:lo,key_file=$TMP/reader.key
  attach host ram
  check '.[0].supported_io_types.write == false' host bdev_get_bdevs name=ram
  expect_exit 1 'Read-only|Permission denied' io ram write byte=4
  gives 3 ram read
  tell host bdev_skua_delete name=ram

  DEVICE=udp:lo,key_file=$TMP/stranger.key
  expect_exit 1 'volume|key' attach host ram
  shut_down host
  shut_down target
}

has_traffic() { holds '.bdevs[0].num_write_ops > 200' target bdev_get_iostat name=going; }

a_removed_bdev_takes_its_volume() {
  need bdevperf
  create_target 2
  add_file going going
  export_bdev going
  export_ram staying
  serve
  start perf 1 bdevperf -z -q 32 -o 4096 -w randwrite -t 200
  attach perf going
  spawn run rpc perf perform_tests
  wait_for 60 has_traffic
  tell target bdev_aio_delete name=going
  check '.[0].volumes | map(.name) == ["staying"]' target skua_target_list
  wait_for 60 has_exited perf
  logged perf 'going ended .* with error' || fail "bdevperf did not hear of it"
  start_host
  attach host staying
  gives 0 staying read
  shut_down target
}

run_case "$@"
