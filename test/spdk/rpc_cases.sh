#!/bin/bash
# The JSON-RPC calls themselves. The argument names the case.
# shellcheck disable=SC2317  # The cases are called by name.
# shellcheck source=test/spdk/lib.sh
source "$(dirname "$0")/lib.sh"

bad_targets_are_refused() {
  local create=(target skua_target_create name=u device="$DEVICE")
  refused "'name' is required" target skua_target_create
  refused "'listen' must be a string" "${create[@]}" listen=7000
  refused "'listen' is no address" "${create[@]}" listen=127.0.0.1:port
  refused "'listen' needs an IP address" "${create[@]}" listen=localhost:0
  refused "in use" "${create[@]}" listen="$TARGET"
  create+=(listen=127.0.0.1:0)
  refused "'mask' is not a parameter.*cpumask" "${create[@]}" mask=0x1
  refused "'cpumask' has core 2" "${create[@]}" cpumask=0x4
  refused "'cpumask' has no core" "${create[@]}" cpumask=0x0
  refused "'cpumask' must be a mask" "${create[@]}" cpumask=all
  refused "'peer_timeout_ms' must be a whole number" "${create[@]}" peer_timeout_ms=-1
  refused "pigeon" "${create[@]}" device=pigeon
  refused "already a target 't'" "${create[@]}" name=t
  refused "no target 'u'" target skua_target_start name=u
  refused "no target 'u'" target skua_target_delete name=u
}

bad_volumes_are_refused() {
  local add=(target skua_target_add_volume target=t name=v)
  tell target bdev_null_create name=tagged num_blocks=64 block_size=512 md_size=8
  tell target bdev_null_create name=odd num_blocks=64 block_size=1536
  tell target bdev_null_create name=void num_blocks=64 block_size=512
  refused "8 bytes of metadata" "${add[@]}" bdev=tagged
  refused "blocks of 1536 bytes" "${add[@]}" bdev=odd
  refused "no bdev 'absent'" "${add[@]}" bdev=absent
  refused "is claimed" "${add[@]}" bdev=ram
  add+=(bdev=void)
  refused "can have no identity" "${add[@]}" identity=disk-1
  refused "already has a volume 'ram'" "${add[@]}" name=ram
  refused "name" "${add[@]}" name="a b"
  refused "'read_only' must be true or false" "${add[@]}" read_only=yes
  refused "'read_keys' must be an array of strings" "${add[@]}" read_keys='[["a"], 1]'
  refused "16 hex digits" "${add[@]}" write_keys='["secret"]'
  refused "key_file=" "${add[@]}" write_keys='["0123456789abcdef"]'
  refused "no volume 'v'" target skua_target_remove_volume target=t name=v
}

bad_bdevs_are_refused() {
  local create=(target bdev_skua_create name=b target="$TARGET" device="$DEVICE")
  refused "'target' is required" target bdev_skua_create name=b
  refused "absent" "${create[@]}" volume=absent
  create+=(volume=ram)
  refused "'name' must be a string" "${create[@]}" name='"a\u0000b"'
  refused "'block_size' must be a power of two" "${create[@]}" block_size=520
  refused "already a bdev 'ram'" "${create[@]}" name=ram
  refused "pigeon" "${create[@]}" device=pigeon
  tell target skua_target_create name=silent listen=127.0.0.1:0 device="$DEVICE"
  local silent
  silent=$(rpc target skua_target_list | jq -r '.[] | select(.name == "silent").address')
  refused "$silent" "${create[@]}" target="$silent" peer_timeout_ms=200
  tell target skua_target_delete name=silent
  tell "${create[@]}"
  refused "already the bdev 'b'" "${create[@]}" name=twin
  refused "no Skua bdev 'ram'" target bdev_skua_delete name=ram
  tell target bdev_skua_delete name=b
}

bad_calls_are_refused_with_a_reason() {
  create_target 2
  export_ram ram
  serve
  bad_targets_are_refused
  bad_volumes_are_refused
  bad_bdevs_are_refused
  check 'length == 1 and (.[0].volumes | length == 1)' target skua_target_list
  check 'map(select(.claimed).name) == ["ram"]' target bdev_get_bdevs
  tell target skua_target_delete name=t
  check 'all(.claimed | not)' target bdev_get_bdevs
  shut_down target
}

saved() {
  rpc target framework_get_config name=bdev | jq '{subsystems: [{subsystem: "bdev", config: .}]}'
}

# The process is its own initiator, so the bdev's creation has to wait for the target.
a_saved_configuration_loads() {
  skua-info keygen disk.key >/dev/null
  local key
  key=$(skua-info keys disk.key | grep -Eom1 '\b[0-9a-f]{16}\b')
  DEVICE=udp:lo,key_file=$TMP/disk.key
  start target 2 nvmf_tgt
  tell target skua_target_create name=t listen="$TARGET" device="$DEVICE" cpumask=0x2 \
    peer_timeout_ms=20000
  add_file file file
  export_bdev file identity=disk-1 default=true write_keys="[\"$key\"]"
  serve
  tell target bdev_skua_create name=b target="$TARGET" device="$DEVICE" block_size=512 retry_ms=0
  saved >first.json
  local targets bdev
  targets=$(rpc target skua_target_list)
  bdev=$(rpc target bdev_get_bdevs name=b)
  shut_down target

  start target 2 nvmf_tgt --json first.json
  saved | cmp - first.json
  check ". == $targets" target skua_target_list
  check ". == $bdev" target bdev_get_bdevs name=b
  shut_down target
}

is_creating() { holds 'any(.threads[].timed_pollers[]; .name == "skua_create")' target thread_get_pollers; }

a_stop_ends_a_creation() {
  create_target
  spawn creation attach target ram peer_timeout_ms=600000
  wait_for 20 is_creating
  shut_down target
}

the_plugin_makes_every_call() {
  need rpc.py
  plugin() {
    PYTHONPATH=$SKUA_SOURCE/apps/spdk PYTHONDONTWRITEBYTECODE=1 \
      rpc.py -s "$TMP/target.sock" --plugin skua_rpc "$@"
  }
  start target 1 nvmf_tgt
  add_file file file
  plugin skua_target_create t "$TARGET" --device "$DEVICE" --cpumask 0x1 --peer-timeout-ms 20000
  plugin skua_target_add_volume t v file --identity disk-1 --read-only --default --wait
  plugin skua_target_start t
  expect_exit 0 '"identity": "disk-1"' plugin skua_target_list
  expect_exit 0 '^b$' plugin bdev_skua_create b "$TARGET" --device "$DEVICE" --volume v \
    --block-size 512 --retry-ms 0 --keepalive-ms 0
  check '.[0] | .block_size == 512 and .driver_specific.skua.read_only' target bdev_get_bdevs name=b
  plugin bdev_skua_delete b
  plugin skua_target_remove_volume t v
  plugin skua_target_delete t
  check '. == []' target skua_target_list
}

run_case "$@"
