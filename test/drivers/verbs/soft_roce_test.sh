#!/bin/bash
# The verbs link on Soft-RoCE, in a guest.
# shellcheck source=test/drivers/guest.sh
source "$(dirname "$0")/../guest.sh"

if [[ -z ${GUEST_RXE_GID:-} ]]; then
  need ibv_devinfo
  in_guest --rxe
  exit
fi

export SKUA_TEST_NEAR=verbs:rxe0 SKUA_TEST_FAR=verbs:rxe1
SKUA_TEST_FAR_PREFIX='' cases contract_test '*'
cases verbs/verbs_test 'SoftRoce.*'
cases worker_test '*'
cases shards_test 'On/*'
pingpong

step "an Ethernet of MTU 1500, on which a large datagram goes in two halves"
ip link set roce0 mtu 1500
ip link set roce1 mtu 1500
cases contract_test '*EverySize*:*MixedBurst*:*Capacity*:*ShortReceive*:*HeldTails*'

step "interfaces with both families"
# Both ends are in one namespace, where without these rules IPv6 would go by loopback.
{
  echo "rule add pref 2 lookup local"
  echo "rule delete pref 0"
  for i in 0 1; do
    echo "link set roce$i mtu 9000"
    echo "route add 2001:db8::/64 dev roce$i table 10$i"
    echo "rule add pref 1 oif roce$i lookup 10$i"
    echo "address add fe80::$((i + 1))/64 dev roce$i nodad"
    echo "address add 2001:db8::$((i + 1))/64 dev roce$i nodad"
  done
} | ip -6 -batch -
for i in 0 1; do
  wait_for 30 grep -qs 2001:0db8 "/sys/class/infiniband/rxe$i/ports/1/gids/"{1..4}
done
SKUA_TEST_NEAR_HOSTS=2001:db8::1 SKUA_TEST_FAR_HOSTS=2001:db8::2 SKUA_TEST_TROUBLES=1 \
  cases contract_test '*Wildcard*:*RouteDecide*:*Ipv6*:*NoListener*'
cases verbs/verbs_test 'SoftRoceHosts.*'

step "interfaces with only IPv6"
for i in 0 1; do ip -4 address flush dev "roce$i"; done
cases contract_test '*MixedBurst*'
step "the end"
