#!/bin/bash
# Shards on xdp, over a TAP with more queues than there are shards.
# shellcheck source=test/system/lib.sh
source "$(dirname "$0")/../../system/lib.sh"

need_root for XDP
isolate_network "$@"
add_host a
[[ -w /dev/net/tun ]] || skip "needs /dev/net/tun"
ip -n a tuntap add server mode tap multi_queue
ip -n a tuntap add client mode tap multi_queue
ip -n a link set server up
ip -n a link set client up
ip -n a address add 10.5.0.2/24 dev client
ip netns exec a "$SKUA_BUILD/test/drivers/dpdk/xdp_shards_test" | tee "$TMP/test.log"
if logged test SKIPPED; then skip "xdp cannot run here"; fi
