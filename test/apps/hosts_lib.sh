# shellcheck shell=bash
# Hosts with names and both families, for the programs' tests. Source it after isolate_network.

readonly IP6_A=fd77::1 IP6_B=fd77::2

on() { ip netns exec "$@"; }

# Only the file that set_names writes is asked.
private_names() {
  echo 'hosts: files' >"$TMP/nsswitch.conf"
  : >"$TMP/hosts"
  mount --bind "$TMP/nsswitch.conf" /etc/nsswitch.conf
  mount --bind "$TMP/hosts" /etc/hosts
  export RESOLV_MULTI=on
}

# set_names LINE...
set_names() { printf '%s\n' "$@" >"$TMP/hosts"; }

# After veth_pair: a global and a link-local address for each host.
add_ipv6() {
  ip -n a address add "$IP6_A/64" dev "$IFACE_A" nodad || skip "the kernel has no IPv6"
  ip -n b address add "$IP6_B/64" dev "$IFACE_B" nodad
  ip -n a address add fe80::1/64 dev "$IFACE_A" nodad
  ip -n b address add fe80::2/64 dev "$IFACE_B" nodad
}

# After veth_pair: a second wire, which has both default routes.
add_management_network() {
  add_wire a management b management
  ip -n a address add 192.168.7.1/24 dev management
  ip -n b address add 192.168.7.2/24 dev management
  await_carrier a management
  await_carrier b management
  ip -n a route add default via 192.168.7.2
  ip -n b route add default via 192.168.7.1
}

# ARP alone stays far below the limit.
expect_quiet_management_network() {
  local way packets
  for way in rx tx; do
    packets=$(on a cat "/sys/class/net/management/statistics/${way}_packets")
    ((packets < 5)) || fail "$packets packets strayed onto the management network"
  done
}
