#!/bin/bash
# Two processes on a memif wire: the driver contract, a simultaneous start, and the killing of each
# side under full load. SKUA_TEST_KILLS is the number of kills of each side.
# shellcheck source=test/system/lib.sh
source "$(dirname "$0")/lib.sh"

drivers=$SKUA_BUILD/test/drivers
wire=memif:wire,dir=$TMP

SKUA_TEST_NEAR=$wire SKUA_TEST_FAR_PREFIX='' "$drivers/contract_test" --gtest_brief=1

start() {
  local name=$1 ports=(7001 7002)
  [[ $name == first ]] || ports=(7002 7001)
  spawn "$name" "$drivers/dpdk/link-flood" "$wire" "${ports[@]}"
}

hear_each_other() {
  has_exited first && fail "the first process died"
  has_exited second && fail "the second process died"
  logged first "heard ${PIDS[second]}\$" && logged second "heard ${PIDS[first]}\$"
}

start first
start second
wait_for 30 hear_each_other

# A restart takes the side that the survivor left free, so these two rounds kill one role each.
for victim in first second; do
  for ((kill = 0; kill < ${SKUA_TEST_KILLS:-3}; kill++)); do
    stop "$victim" KILL
    start "$victim"
    wait_for 30 hear_each_other
  done
done

kill "${PIDS[first]}" "${PIDS[second]}"
finish first
finish second
