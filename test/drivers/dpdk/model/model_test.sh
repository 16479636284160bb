#!/bin/bash
# model_test.sh contract|cases: NICs on models of their drivers.
# shellcheck source=test/system/lib.sh
source "$(dirname "$0")/../../../system/lib.sh"
program=(${SKUA_EMULATOR:+"$SKUA_EMULATOR"} "$SKUA_BUILD/test/drivers/dpdk/model_test")

if [[ $1 == contract ]]; then
  for model in mlx5 ice iavf i40e ixgbe igb bnxt ena gve netvsc virtio vmxnet3 stranger; do
    echo "The contract on the model of $model"
    SKUA_TEST_NEAR="dpdk:${model}_1,ip=10.5.0.1/24" \
      SKUA_TEST_FAR="dpdk:ice_2,ip=10.5.0.2/24,queues=1,eal=-m 256" \
      "${program[@]}" --gtest_brief=1 --gtest_filter='-*Model.*'
  done
  exit
fi

isolate_network "$@"
add_host a
ip -n a link add used mtu 4000 up type veth peer name spare mtu 4000
ip -n a link add lower mtu 4000 up type veth
ip -n a link add upper link lower type macvlan
ip -n a link set spare up
ip -n a address add 10.5.0.1/24 dev used
ip -n a neighbour add 10.5.0.2 lladdr 02:00:00:00:00:32 dev used
ip netns exec a "${program[@]}" --gtest_brief=1 --gtest_filter='*Model.*'
