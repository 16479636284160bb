#!/bin/bash
# With no setting, programs find the right own address on hosts as they are found in the field.
# shellcheck source=test/system/lib.sh
source "$(dirname "$0")/lib.sh"
isolate_network "$@"
need fi_pingpong jq
unset FI_SKUA_DEVICE

on() { ip netns exec "$@"; }

# cable IFACE [ADDRESS_A ADDRESS_B]...: joins hosts a and b by an interface of that name.
cable() {
  local name=$1
  add_wire a "$name" b "$name"
  for (( ; $# > 1; )); do
    add_address a "$name" "$2"
    add_address b "$name" "$3"
    shift 2
  done
  await_carrier a "$name"
  await_carrier b "$name"
}

add_address() {
  if [[ $3 == *:* ]]; then set -- "$@" nodad; fi
  ip -n "$1" address add "$3" dev "$2" "${@:4}"
}

new_hosts() {
  echo "--- $1"
  remove_hosts
  add_host a
  add_host b
}

# explained VERDICT PATTERN: what skua-info says of host a's address.
explained() {
  local finding
  finding=$(on a skua-info --format json |
    jq -r '.checks[] | select(.subject == "own address") | .verdict + ": " + .text')
  [[ $finding =~ ^$1:\ .*$2 ]] || fail "wanted $1 and '$2', got: $finding"
}

# served LISTEN ADDRESS...: a client on b gets its answers from a server on a, at each address.
served() {
  local address
  spawn server ip netns exec a skua-perf serve --listen "$1"
  wait_for 20 logged server "Listening on"
  for address in "${@:2}"; do
    on b timeout 60 skua-perf load --connect "$address" --rate 1k --duration 50ms --warm-up 0 \
      >"$TMP/client.log" 2>&1 || fail "no service at $address"
  done
  stop server
}

# Each rank publishes its address, and the other must reach it there.
ranks_meet() {
  local pingpong=(fi_pingpong -p skua -e rdm -c -I 2 -S 4096)
  spawn server ip netns exec a "${pingpong[@]}" -B 7000
  wait_for 60 listening tcp 7000 a
  on b timeout 60 "${pingpong[@]}" -P 7000 "$1" >"$TMP/client.log" 2>&1 || fail "the ranks did not meet"
  finish server
}

new_hosts "a management network and a storage network, with strict reverse-path filters"
cable mgmt 192.168.1.1/24 192.168.1.2/24
cable stor 10.9.0.1/24 10.9.0.2/24 10.9.0.11/24 10.9.0.12/24 fd09::1/64 fd09::2/64 \
  fe80::1/64 fe80::2/64
for host in a b; do
  ip -n $host route add default via 192.168.1.254
  ip -n $host link set stor mtu 9000
  on $host sysctl -qw net.ipv4.conf.all.rp_filter=1
done
explained ok "192.168.1.1 on mgmt is the source of the default route"
served 10.9.0.1:7000 10.9.0.1:7000
served :7000 10.9.0.11:7000 192.168.1.1:7000 "[fd09::1]:7000" "[fe80::1%stor]:7000"
on a skua-info --device udp --format json | jq -e '.max_datagram_bytes == 8972' >/dev/null ||
  fail "the management network caps the frames"

new_hosts "the driver contract, with wildcards and IPv6"
cable eth0 10.9.0.1/24 10.9.0.2/24 10.9.0.11/24 10.9.0.12/24 fd09::1/64 fd09::2/64 \
  fd09::11/64 fd09::12/64
on b sysctl -qw net.ipv4.icmp_ratelimit=0 net.ipv6.icmp.ratelimit=0
for device in udp udp:eth0; do
  on a env SKUA_TEST_NEAR=$device SKUA_TEST_FAR_PREFIX='ip netns exec b' SKUA_TEST_TROUBLES=1 \
    SKUA_TEST_NEAR_HOSTS='10.9.0.11 fd09::1 fd09::11' SKUA_TEST_FAR_HOSTS='10.9.0.12 fd09::2 fd09::12' \
    "$SKUA_BUILD/test/drivers/contract_test" >"$TMP/contract.log" 2>&1 || fail "$device breaks the contract"
done

new_hosts "addresses on lo, and unnumbered uplinks"
cable eth0
add_address a lo 10.9.0.1/32
add_address b lo 10.9.0.2/32
ip -n a route add default via 10.9.0.2 dev eth0 onlink src 10.9.0.1
ip -n b route add default via 10.9.0.1 dev eth0 onlink
explained ok "10.9.0.1 on lo"
ranks_meet 10.9.0.1

new_hosts "an early docker0, and no default route"
for host in a b; do
  ip -n $host link add docker0 up type bridge
  add_wire $host veth0 $host veth1
  ip -n $host link set veth0 master docker0
  add_address $host docker0 172.17.0.1/16
  await_carrier $host docker0
done
cable eth0 10.9.0.1/24 10.9.0.2/24
explained note "a guess: 10.9.0.1 on eth0 is preferred to 172.17.0.1 on docker0"
ranks_meet 10.9.0.1

new_hosts "only IPv6"
cable eth0 fd09::1/64 fd09::2/64
explained ok "fd09::1 on eth0"
served :7000 "[fd09::1]:7000"
on a skua-info --device udp:eth0 --format json | jq -e '.address == "fd09::1"' >/dev/null ||
  fail "skua-info does not show the address"
