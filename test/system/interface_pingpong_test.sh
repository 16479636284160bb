#!/bin/bash
# interface_pingpong_test.sh KIND KIND: fi_pingpong between two namespaces on one veth pair.
# shellcheck source=test/system/lib.sh
source "$(dirname "$0")/lib.sh"
need fi_pingpong ss
isolate_network "$@"
veth_pair
need_links "$@"

check_pingpong "$1:$IFACE_A" "$2:$IFACE_B" "$IP_A" a b
check_bypass a "$IFACE_A"
