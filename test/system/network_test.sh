#!/bin/bash
# The lossy bridge drops what it is told to: the loss tests and benchmarks mean nothing otherwise.
# shellcheck source=test/system/lib.sh
source "$(dirname "$0")/lib.sh"
need nft ethtool
isolate_network "$@"

send_datagrams() {
  ip netns exec a bash -c "for _ in {1..$1}; do echo >/dev/udp/$IP_B/9; done"
}

lossy_bridge 0
send_datagrams 1
wait_for 10 eval "ip -n a neighbour show $IP_B | grep -q lladdr"
send_datagrams 1000
(($(bridge_drops) == 0)) || fail "a lossless bridge dropped $(bridge_drops) frames"

set_loss 20
send_datagrams 2000
drops=$(bridge_drops)
((drops > 280 && drops < 560)) || fail "20% loss dropped $drops of 2000 frames"
