#!/bin/bash
# The provider on untidy networks, which are built of namespaces. The argument names a case below.
# shellcheck disable=SC2317  # The cases are called by name.
# shellcheck source=test/system/lib.sh
source "$(dirname "$0")/../system/lib.sh"

CASE=$1
isolate_network "$CASE"
PEER=$SKUA_BUILD/test/fabric/fabric-peer
declare -A INPUTS=()

# libfabric's verbs provider would read all the kernel's symbols at each start.
mount --bind /dev/null /proc/kallsyms 2>/dev/null || true

# cable HOST IFACE ADDRESSES HOST IFACE ADDRESSES
cable() {
  add_wire "$1" "$2" "$4" "$5"
  add_addresses "$1" "$2" "$3"
  add_addresses "$4" "$5" "$6"
  await_carrier "$1" "$2"
  await_carrier "$4" "$5"
}

add_addresses() {
  local address
  for address in $3; do
    if [[ $address == *:* ]]; then
      ip -n "$1" address add "$address" dev "$2" nodad
    else
      ip -n "$1" address add "$address" dev "$2"
    fi
  done
}

# Host a reaches host b through host r.
routed_pair() {
  local host
  for host in a r b; do add_host "$host"; done
  cable a eth0 10.1.0.2/24 r to-a 10.1.0.1/24
  cable b eth0 10.2.0.2/24 r to-b 10.2.0.1/24
  ip netns exec r sysctl -qw net.ipv4.ip_forward=1
  ip -n a route add default via 10.1.0.1
  ip -n b route add default via 10.2.0.1
}

# start NAME HOST ARGUMENT...: a fabric-peer, which waits for `step`.
start() {
  local input
  mkfifo "$TMP/$1.in"
  exec {input}<>"$TMP/$1.in"
  INPUTS[$1]=$input
  # shellcheck disable=SC2016
  spawn "$1" ip netns exec "$2" sh -c 'exec "$@" <"$0"' "$TMP/$1.in" "$PEER" "${@:3}"
  [[ $3 == ask ]] || expect "$1" "^(listening|name)"
}

step() { echo "${2:-}" >&"${INPUTS[$1]}"; }

has_said() { logged "$1" "$2" || { logged "$1" ^failed && ! logged "$1" "$2" && fail "$1 failed"; }; }
expect() { wait_for 40 has_said "$@"; }

# ask CLIENT SERVER NUMBER: the client's request of that number is answered.
ask() {
  step "$1"
  step "$2"
  expect "$1" "^answer $3"
}

# offers HOST FORMAT NODE EXPECTED
offers() {
  local offered
  offered=$(ip netns exec "$1" "$PEER" info "$2" "$3" | sed -E 's|fi_sockaddr_in6?://||g' | paste -sd,)
  [[ $offered == "$4" ]] || fail "for $2 and $3, wanted $4 and got $offered"
}

name_of() { sed -n 's/^name //p' "$TMP/$1.log"; }

# swap RANK RANK: each fails if the other's message does not come from the name that it published.
swap() {
  step "$1" "$(name_of "$2")"
  step "$2" "$(name_of "$1")"
  expect "$1" "^answer 1"
  expect "$2" "^answer 1"
}

two_networks() {
  local host
  for host in a b; do add_host "$host"; done
  cable a manage "10.1.0.1/24 fd01::1/64" b manage "10.1.0.2/24 fd01::2/64"
  cable a store "10.2.0.1/24 fd02::1/64" b store "10.2.0.2/24 fd02::2/64"
  FI_LOG_LEVEL=warn expect_exit 0 "a guess: 10.1.0.1 on manage .* 10.2.0.1 on store" \
    ip netns exec a "$PEER" info any
  ip -n a route add default via 10.1.0.2
  offers a any - "10.1.0.1:0 none"
  offers a ipv6 - "[fd01::1]:0 none"
  offers a any 10.2.0.2 "10.2.0.1:0 10.2.0.2:7000"
  offers a text fd02::2 "[fd02::1]:0 [fd02::2]:7000"
  FI_SKUA_DEVICE=udp:store offers a any - "10.2.0.1:0 none"
  printf '%s\n' "fd02::2 both" "10.2.0.2 both" "fd02::2 six" >"$TMP/hosts"
  mount --bind "$TMP/hosts" /etc/hosts
  offers a any both "10.2.0.1:0 10.2.0.2:7000,[fd02::1]:0 [fd02::2]:7000"
  offers a ipv4 both "10.2.0.1:0 10.2.0.2:7000"
  offers a any six "[fd02::1]:0 [fd02::2]:7000"

  # One listener serves every address, and each client calls from its route's source.
  start server b serve any -
  start first a ask any 10.2.0.2
  ask first server 1
  start second a ask any fd01::2
  ask second server 1
  expect server "^met .*//10.2.0.1:"
  expect server "^met .*//\[fd01::1\]:"

  # A client also reaches its other networks.
  step first fi_sockaddr_in://10.1.0.2:7000
  step server
  expect first "^answer 2"
  stop server

  # A named address or interface restricts.
  start named b serve any 10.1.0.2
  FI_SKUA_PEER_TIMEOUT_MS=300 start refused a ask any 10.2.0.2
  step refused
  expect refused "^failed: .*nothing listens"
  stop named
  FI_SKUA_DEVICE=udp:manage start confined b serve any -
  FI_SKUA_PEER_TIMEOUT_MS=300 start outside a ask any 10.2.0.2
  step outside
  expect outside "^failed"

  # These two publish addresses on different networks.
  start one a rank any 10.2.0.2
  start other b rank any -
  expect one "^name .*//10.2.0.1:"
  swap one other
  FI_SKUA_PEER_TIMEOUT_MS=300 start lost b ask any 10.9.9.9
  step lost
  expect lost "^failed: .*no route to 10.9.9.9"
}

only_link_local_addresses() {
  add_host a
  add_host b
  ip -n b link add spare type veth peer name spare-peer # Now the two ends differ in their index.
  cable a eth0 fe80::1/64 b eth1 fe80::2/64
  start one a rank ipv6 -
  start other b rank ipv6 -
  step one "fi_sockaddr_in6://[fe80::2%1]:$(name_of other | sed 's/.*://')"
  step other "fi_sockaddr_in6://[fe80::1]:$(name_of one | sed 's/.*://')"
  expect one "^answer 1"
  expect other "^answer 1"
}

a_client_changes_its_address() {
  routed_pair
  start server b serve ipv4 - 100000
  start client a ask ipv4 10.2.0.2 100000
  ask client server 1
  ip -n a address del 10.1.0.2/24 dev eth0
  ip -n a address add 10.1.0.3/24 dev eth0
  ip -n a route add default via 10.1.0.1
  ask client server 2
}

# Host r forgets a mapping after a second of silence, and gives the next one another port.
forgetful_nat() {
  need nft
  routed_pair
  ip -n b route del default
  ip netns exec r nft "add table ip nat
    add chain ip nat out { type nat hook postrouting priority 100; }
    add rule ip nat out oifname to-b counter masquerade fully-random" || skip "this kernel has no NAT"
  ip netns exec r sysctl -qw net.netfilter.nf_conntrack_udp_timeout{,_stream}=1 ||
    skip "the NAT's timeouts cannot be set"
  start server b serve ipv4 -
}

mappings() { ip netns exec r nft list table ip nat | sed -n 's/.*counter packets \([0-9]*\).*/\1/p'; }

a_nat_mapping_expires() {
  export FI_SKUA_KEEPALIVE_MS=0
  forgetful_nat
  start client a ask ipv4 10.2.0.2
  ask client server 1
  sleep 2
  ask client server 2
  (($(mappings) > 1)) || fail "the mapping did not expire"
  (($(grep -c ^met "$TMP/server.log") == 1)) || fail "the client's name changed"
}

a_keepalive_holds_a_nat_mapping() {
  forgetful_nat
  FI_SKUA_KEEPALIVE_MS=100 start client a ask ipv4 10.2.0.2
  step client
  expect server "^request 1"
  sleep 2.5
  step server
  expect client "^answer 1"
}

# shrink_path COMMAND...: the command narrows the path, once frames have grown.
shrink_path() {
  routed_pair
  start server b serve ipv4 - 300000
  start client a ask ipv4 10.2.0.2 300000
  ask client server 1
  "$@"
  ip -n r route add 10.1.0.2 dev to-a mtu lock 576
  ip -n r route add 10.2.0.2 dev to-b mtu lock 576
  ask client server 2
}

the_path_shrinks() { shrink_path true; }

the_path_shrinks_with_no_icmp() {
  need nft
  shrink_path ip netns exec r nft "add table ip quiet
    add chain ip quiet out { type filter hook output priority 0; }
    add rule ip quiet out ip protocol icmp counter drop"
  [[ $(ip netns exec r nft list table ip quiet) =~ packets\ [1-9] ]] || fail "no packet was too big"
}

# lists HOST EXPECTED [OPTION...]: the fabric and the domain of each entry of fi_info.
lists() {
  local listed
  listed=$(ip netns exec "$1" fi_info -p skua -t FI_EP_RDM "${@:3}" |
    sed -nE 's/^ *(fabric|domain): //p' | paste -sd' ')
  [[ $listed == "$2" ]] || fail "wanted $2 and got $listed"
}

each_interface_is_a_device() {
  local host
  for host in a b; do add_host "$host"; done
  cable a store 10.2.0.1/24 b store 10.2.0.2/24
  cable a first 10.1.0.1/24 b first 10.1.0.2/24
  cable a second 10.1.0.3/24 b second ""
  cable a docker0 172.17.0.1/16 b guest ""
  cable a service 10.4.0.1/32 b service ""
  cable a unplugged 10.3.0.1/24 b unplugged ""
  ip -n b link set unplugged down
  ip -n a link set second mtu 1400 address 02:00:00:00:00:03
  ip -n a route add default via 10.1.0.2 dev first
  unset FI_SKUA_DEVICE
  wait_for 10 sh -c "ip -n a link show unplugged | grep -q 'state DOWN\|LOWERLAYERDOWN'"
  lists a "skua udp skua:10.2.0.0/24 udp:store skua udp:second"
  lists a "skua udp skua udp:second" -f skua
  lists a "skua udp" -n 10.2.0.2
  FI_SKUA_DEVICE=udp:store lists a "skua udp:store"
  FI_SKUA_DEVICE=udp,mtu=1300 lists a "skua:10.2.0.0/24 udp:store,mtu=1300" -f skua:10.2.0.0/24
  expect_exit 0 "name: first" ip netns exec a fi_info -p skua -d udp -v
  expect_exit 0 "name: store" ip netns exec a fi_info -p skua -n 10.2.0.2 -v
  local fact
  for fact in "address: 02:00:00:00:00:03" "mtu: 1400" "driver: veth" "speed: 10000000000"; do
    expect_exit 0 "$fact" ip netns exec a fi_info -p skua -d udp:second -v
  done
}

[[ $(type -t "$CASE") == function ]] || fail "no such case: $CASE"
"$CASE"
