#!/bin/bash
# SPDK's own test programs on Skua bdevs, and other initiators on SPDK's. The argument names the case.
# shellcheck disable=SC2317  # The cases are called by name.
# shellcheck source=test/spdk/lib.sh
source "$(dirname "$0")/lib.sh"

start_skua_blk() {
  need skua-blk
  spawn blk skua-blk serve --listen "$1" --device "$DEVICE" --file disk --size 32M
  wait_for 20 logged blk Listening
}

# start_bdevperf REACTORS [ARGUMENT...]: each reactor verifies a part of each bdev.
start_bdevperf() {
  need bdevperf
  start perf "$1" bdevperf -z -C -q 32 -o 4096 -w verify -t 2 "${@:2}"
}

# verify JOBS [PARAMETER=VALUE...]
verify() {
  check ".results | length == $1 and all(.status == \"finished\" and .io_failed == 0 and .iops > 0)" \
    perf perform_tests "${@:2}"
}

bdevio_passes_on_both_targets() {
  need bdevio
  create_target
  export_ram ram
  add_file file file
  export_bdev file
  serve
  local other
  other=127.0.0.1:$(free_port)
  start_skua_blk "$other"
  start bdevio 3 bdevio -w
  attach bdevio ram
  attach bdevio file
  tell bdevio bdev_skua_create name=blk target="$other" device="$DEVICE"
  check '. == 0' bdevio perform_tests
  shut_down bdevio
  logged bdevio '^ +suites +3 +3 ' || fail "bdevio did not run on three bdevs"
  shut_down target
}

bdevperf_verifies_on_two_reactors() {
  create_target 2
  export_ram ram
  add_file file file
  export_bdev file
  serve
  check '.[0].shards == 2' target skua_target_list
  start_bdevperf 2
  attach perf ram
  # Its blocks are smaller than those of the bdev beneath.
  attach perf file block_size=512
  verify 4 io_size='"1536"'
  verify 4 io_size='"2097152"' queue_depth=2
  shut_down perf
  shut_down target
}

bdevperf_verifies_on_skua_blk() {
  DEVICE=udp:lo,loss=1%
  start_skua_blk "$TARGET"
  start_bdevperf 2
  tell perf bdev_skua_create name=blk target="localhost:${TARGET#*:}" device="$DEVICE"
  verify 2 io_size='"65536"'
  shut_down perf
}

nbdcopy_reaches_a_bdev() {
  need nbdkit nbdcopy
  local plugin=$SKUA_BUILD/apps/nbdkit-skua-plugin.so
  [[ -f $plugin ]] || skip "the nbdkit plugin was not built"
  create_target
  add_file file file
  export_bdev file default=true
  serve
  head -c $((8 * 1024 * 1024 + 1001)) /dev/urandom >data
  # shellcheck disable=SC2016  # nbdkit sets $uri.
  timeout 120 nbdkit -U - "$plugin" target="$TARGET" device="$DEVICE" \
    --run 'nbdcopy --flush data "$uri" && nbdcopy "$uri" back'
  truncate -s 32M data
  cmp data file
  cmp data back
  shut_down target
}

has_traffic() { holds '.bdevs[0].num_write_ops > 200' target bdev_get_iostat name=file; }

# The saved configuration creates the target before its bdev, so retries arrive before the volume.
verification_survives_a_killed_target() {
  create_target 2
  add_file file file
  export_bdev file identity=disk-1
  serve
  rpc target framework_get_config name=bdev |
    jq '{subsystems: [{subsystem: "bdev", config: .}]}' >target.json
  start_bdevperf 2 -t 200
  attach perf file
  spawn run rpc perf perform_tests
  local ending
  for ending in KILL TERM KILL; do
    wait_for 60 has_traffic
    if [[ $ending == KILL ]]; then stop target KILL; else shut_down target; fi
    start target 2 nvmf_tgt --json target.json
  done
  wait_for 60 has_traffic
  has_exited run && fail "bdevperf gave up"
  shut_down perf
  logged perf 'Verification LBA range' || fail "bdevperf verified nothing"
  ! logged perf 'mismatch|ERROR|with error' || fail "bdevperf saw an error"
  shut_down target
}

resets_and_scarce_requests_lose_nothing() {
  # The target's bdev layer has fewer requests than the initiator keeps open.
  jq -n '{subsystems: [{subsystem: "bdev", config: [
    {method: "bdev_set_options", params: {bdev_io_pool_size: 15, bdev_io_cache_size: 2}}]}]}' >few.json
  create_target 1 --json few.json
  add_file file file
  export_bdev file
  serve
  start_bdevperf 2
  attach perf file
  verify 2
  # This workload resets the bdev every ten seconds, and SPDK fails what is submitted meanwhile.
  check '.results | all(.status == "finished" and .iops > 0)' \
    perf perform_tests workload_type=reset time_in_sec=12
  check '.bdevs[0].num_write_ops > 0' perf bdev_get_iostat
  ! logged perf 'mismatch|Reset blockdev.*failed' || fail "a reset went wrong"
  shut_down perf
  shut_down target
}

memif_runs_inside_spdks_eal() {
  [[ -f $SKUA_BUILD/drivers/dpdk/libskua-dpdk.so ]] || skip "the DPDK driver was not built"
  DEVICE=memif:$UNIQUE
  create_target 2
  export_ram ram
  serve
  TARGET=$(rpc target skua_target_list | jq -r '.[0].address')
  start_bdevperf 2
  attach perf ram
  verify 2 io_size='"65536"'
  shut_down perf
  shut_down target
}

run_case "$@"
