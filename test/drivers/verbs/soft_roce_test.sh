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
pingpong

step "an Ethernet of MTU 1500, on which a large datagram goes in two halves"
ip link set roce0 mtu 1500
ip link set roce1 mtu 1500
cases contract_test '*EverySize*:*MixedBurst*:*Capacity*:*ShortReceive*:*HeldTails*'
step "the end"
