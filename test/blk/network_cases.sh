#!/bin/bash
# skua-blk and the plugin where names and addresses change. The argument names the case.
# shellcheck disable=SC2317  # The cases are called by name.
# shellcheck source=test/system/lib.sh
source "$(dirname "$0")/../system/lib.sh"
need nbdkit nbdcopy jq
PLUGIN=$SKUA_BUILD/apps/nbdkit-skua-plugin.so
[[ -f $PLUGIN ]] || skip "the nbdkit plugin was not built"
isolate_network "$@"
# shellcheck source=test/apps/hosts_lib.sh
source "$SKUA_SOURCE/test/apps/hosts_lib.sh"
veth_pair
private_names
unset FI_SKUA_DEVICE

URI="nbd+unix://?socket=$TMP/nbd"
head -c 256k /dev/urandom >"$TMP/disk"

# serve HOST:PORT: in place of any earlier target.
serve() {
  [[ -z ${PIDS[target]:-} ]] || stop target KILL
  spawn target ip netns exec a skua-blk serve --file "$TMP/disk" --listen "$1"
  wait_for 20 logged target Listening
}

start_nbdkit() {
  spawn nbdkit ip netns exec b nbdkit -f -U "$TMP/nbd" -P "$TMP/nbd.pid" "$PLUGIN" timeout=300ms \
    keepalive=5 "$@"
  wait_for 20 test -s "$TMP/nbd.pid"
}

reads() { nbdcopy "$URI" - 2>/dev/null | cmp -s - "$TMP/disk"; }
bench() { on b skua-blk bench --duration 50ms --warm-up 0 --keepalive 0 "$@"; }

# One NBD connection, which writes the second half of the disk after the command has run.
write_across() {
  head -c 256k /dev/urandom >"$TMP/data"
  rm -f "$TMP/pipe"
  mkfifo "$TMP/pipe"
  # shellcheck disable=SC2016
  spawn writer sh -c 'exec nbdcopy --request-size=65536 --flush - "$0" <"$1"' "$URI" "$TMP/pipe"
  exec 3>"$TMP/pipe"
  head -c 128k "$TMP/data" >&3
  wait_for 20 cmp -s -n 64k "$TMP/data" "$TMP/disk"
  "$@" 3>&-
  tail -c 128k "$TMP/data" >&3
  exec 3>&-
  finish writer
  cmp "$TMP/data" "$TMP/disk"
}

move_to_ipv6() {
  serve "[$IP6_A]:7000"
  set_names "10.77.0.9 store" "$IP_A store" "$IP6_A store"
}

case_the_plugin_follows_a_name() {
  add_ipv6
  start_nbdkit target=store:7000
  ! reads || fail "it read from nowhere"
  logged nbdkit 'cannot find .*"store"' || fail "the plugin did not name the cause"
  set_names "$IP_A store"
  serve "$IP_A:7000"
  wait_for 20 reads
  write_across move_to_ipv6
  expect_exit 0 "\"target\": \"\\[$IP6_A]:7000" on b skua-blk list --connect store:7000 --json
}

# A look-up waits for ever to open a pipe that has no writer.
case_a_stuck_resolver_holds_nothing_up() {
  set_names "$IP_A store"
  serve "$IP_A:7000"
  start_nbdkit target=store:7000
  wait_for 20 reads
  mkfifo "$TMP/stuck"
  nsenter --target "${PIDS[nbdkit]}" --mount mount --bind "$TMP/stuck" /etc/hosts
  write_across serve "$IP_A:7000"
  kill "${PIDS[nbdkit]}"
  finish nbdkit 20
}

renumber_client() {
  ip -n b address del "$IP_B/24" dev "$IFACE_B"
  ip -n b address add 10.77.0.3/24 dev "$IFACE_B"
}

case_the_client_gets_a_new_address() {
  serve :7000
  start_nbdkit target="$IP_A:7000"
  wait_for 20 reads
  write_across renumber_client
}

block_client_port() {
  local port
  port=$(ss --net b -Hanu | awk '{ sub(/.*:/, "", $4); print $4; exit }')
  on a nft "table inet stuck { chain in { type filter hook input priority 0; udp sport $port drop; }; }" ||
    skip "nftables cannot filter here"
}

case_a_new_port_passes_where_the_old_one_is_stuck() {
  need nft
  serve :7000
  start_nbdkit target="$IP_A:7000"
  wait_for 20 reads
  write_across block_client_port
}

case_a_wildcard_target_serves_every_address() {
  local host
  add_ipv6
  add_management_network
  ip -n a address add 10.77.0.9/24 dev "$IFACE_A"
  serve :7000
  logged target "every address" || fail "the target does not say where it listens"
  for host in "$IP_A" 10.77.0.9 "[$IP6_A]" "[fe80::1%$IFACE_B]"; do
    bench --connect "$host:7000" --json "$TMP/result.json"
    [[ $(jq -r .target "$TMP/result.json") == "$host:7000" ]] || fail "the result lacks $host"
  done
  expect_quiet_management_network
}

case_failures_name_their_cause() {
  expect_exit 1 "nothing listens" bench --connect "$IP_A:7000" --peer-timeout 300ms
  expect_exit 1 "no route" bench --connect 10.1.0.5:7000 --peer-timeout 300ms
  expect_exit 2 "cannot find" bench --connect store:7000
  expect_exit 2 "cannot find" on b skua-blk list --connect store:7000
  expect_exit 2 "needs a host and a port" bench --connect :7000
  expect_exit 1 "no route" on b skua-blk list --connect 10.1.0.5:7000 --peer-timeout 300ms
  expect_exit 2 '\[fd00::2\]:7000' bench --connect "$IP6_A:7000"
  expect_exit 1 "is not HOST:PORT" nbdkit -U - "$PLUGIN" target=store --run true
  set_names "$IP_A store" "10.1.0.5 store"
  expect_exit 1 "nothing listens.*no route" bench --connect store:7000 --peer-timeout 1s
}

"case_$1"
