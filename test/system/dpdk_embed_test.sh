#!/bin/bash
# Two copies of the embedding example, each with its own EAL and port, on a veth pair.
# shellcheck source=test/system/lib.sh
source "$(dirname "$0")/lib.sh"
isolate_network "$@"
veth_pair

embed() {
  spawn "$1" ip netns exec "$1" "$SKUA_BUILD/doc/examples/dpdk_embed" \
    --no-huge --no-pci --no-shconf --no-telemetry "--vdev=net_af_packet0,iface=$2" -- "$3/24" "$4"
}

embed a "$IFACE_A" 10.78.0.1 10.78.0.2
embed b "$IFACE_B" 10.78.0.2 10.78.0.1
for host in a b; do
  finish "$host"
  logged "$host" '"hello" through Skua' || fail "host $host got no message"
done
