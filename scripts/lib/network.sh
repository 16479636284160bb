# shellcheck shell=bash
# Virtual networks for the system tests and the benchmarks.
#
# Everything is built inside private network and mount namespaces, so names and ports are fixed yet
# never collide, and all of it vanishes with the last process, however that ends.
#
# Host `a` has `skua-a` with 10.77.0.1/24; host `b` has `skua-b` with 10.77.0.2/24.

# shellcheck disable=SC2034  # For the scripts that source this file.
readonly IFACE_A=skua-a IFACE_B=skua-b IP_A=10.77.0.1 IP_B=10.77.0.2

# exec_isolated COMMAND...: replaces this process by COMMAND in fresh namespaces with only loopback.
# An ordinary user becomes root of a user namespace. Returns 1 if the system allows neither.
exec_isolated() {
  local flags=(--net --mount) private=/run/netns
  if ((EUID != 0)); then
    flags+=(--user --map-root-user)
    private=/run
  fi
  local prepare="mkdir -p $private && mount -t tmpfs skua $private && ip link set lo up"
  export PATH=$PATH:/usr/sbin:/sbin
  unshare "${flags[@]}" sh -c "$prepare" 2>/dev/null || return 1
  SKUA_ISOLATED_UID=$EUID exec unshare "${flags[@]}" sh -c "$prepare"' && exec "$@"' sh "$@"
}

# add_host NAME: a network namespace with loopback up.
add_host() {
  ip netns add "$1"
  ip -n "$1" link set lo up
}

# remove_hosts: undoes whatever was built.
remove_hosts() {
  [[ -n $SKUA_ISOLATED_UID ]] && ip -all netns delete
}

# add_wire HOST IFACE HOST IFACE: a veth pair with MTU 1500, up, with no address.
add_wire() {
  ip link add "$2" netns "$1" type veth peer name "$4" netns "$3"
  ip -n "$1" link set "$2" addrgenmode none up
  ip -n "$3" link set "$4" addrgenmode none up
}

# The kernel passes no traffic until its link watcher has seen the carrier.
await_carrier() {
  local tries
  for ((tries = 0; tries < 500; tries++)); do
    [[ $(ip -n "$1" -brief link show "$2") == *" UP "* ]] && return
    sleep 0.01
  done
  echo "$2 on host $1 did not come up" >&2
  return 1
}

address_hosts() {
  ip -n a address add "$IP_A/24" dev "$IFACE_A"
  ip -n b address add "$IP_B/24" dev "$IFACE_B"
  await_carrier a "$IFACE_A"
  await_carrier b "$IFACE_B"
}

# veth_pair: hosts a and b on one veth pair with default offloads.
veth_pair() {
  add_host a
  add_host b
  add_wire a "$IFACE_A" b "$IFACE_B"
  address_hosts
}

# lossy_bridge PERCENT: hosts a and b joined by a bridge in host `switch` (ports `to-a`, `to-b`).
# Segmentation offloads are off, so that a drop takes one frame and not a train of them.
lossy_bridge() {
  local host end
  for host in a b switch; do add_host "$host"; done
  add_wire a "$IFACE_A" switch to-a
  add_wire b "$IFACE_B" switch to-b
  ip -n switch link add bridge0 type bridge mcast_snooping 0
  for end in to-a to-b; do ip -n switch link set "$end" master bridge0; done
  ip -n switch link set bridge0 addrgenmode none up
  for end in "a $IFACE_A" "b $IFACE_B" "switch to-a" "switch to-b"; do
    ip netns exec "${end% *}" ethtool -K "${end#* }" \
      tso off gso off gro off tx-udp-segmentation off >/dev/null
  done
  address_hosts
  await_carrier switch bridge0
  set_loss "$1"
}

# set_loss PERCENT: the bridge drops that share of IPv4 frames in each direction, at random.
set_loss() {
  local share
  share=$(awk -v percent="$1" 'BEGIN { printf "%d", percent * 1000 + 0.5 }')
  ip netns exec switch nft -f - <<RULES
flush ruleset
table netdev loss {
  chain ports {
    type filter hook ingress devices = { "to-a", "to-b" } priority 0
    meta protocol ip numgen random mod 100001 gt $((100000 - share)) counter drop
  }
}
RULES
}

# bridge_drops: prints how many frames the bridge has dropped since the last set_loss.
bridge_drops() {
  ip netns exec switch nft list table netdev loss | sed -n 's/.*counter packets \([0-9]*\).*/\1/p'
}

# set_bottleneck RATE QUEUE_BYTES: limits both ports of the bridge. RATE as tc has it: 500mbit.
set_bottleneck() {
  local port
  for port in to-a to-b; do
    tc -n switch qdisc replace dev "$port" root tbf rate "$1" burst 32k limit "$2"
  done
}
