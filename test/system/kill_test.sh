#!/bin/bash
# kill_test.sh memif|xdp: two processes start at once and flood each other. Each is then killed and
# restarted, SKUA_TEST_KILLS times. The other must live, and the link must come back by itself.
# shellcheck source=test/system/lib.sh
source "$(dirname "$0")/lib.sh"

flood=$SKUA_BUILD/test/drivers/dpdk/link-flood
if [[ $1 == memif ]]; then
  start_first() { spawn first "$flood" "memif:wire,dir=$TMP" 7001 127.0.0.1 7002; }
  start_second() { spawn second "$flood" "memif:wire,dir=$TMP" 7002 127.0.0.1 7001; }
else
  isolate_network "$@"
  veth_pair
  need_links xdp
  start_first() { spawn first ip netns exec a "$flood" "xdp:$IFACE_A" 7001 "$IP_B" 7002; }
  start_second() { spawn second ip netns exec b "$flood" "xdp:$IFACE_B" 7002 "$IP_A" 7001; }
fi

hear_each_other() {
  has_exited first && fail "the first process died"
  has_exited second && fail "the second process died"
  logged first "heard ${PIDS[second]}\$" && logged second "heard ${PIDS[first]}\$"
}

start_first
start_second
wait_for 30 hear_each_other

# On memif a restart takes the side that the survivor left free, so the rounds kill one role each.
for victim in first second; do
  for ((kill = 0; kill < ${SKUA_TEST_KILLS:-3}; kill++)); do
    stop "$victim" KILL
    "start_$victim"
    wait_for 30 hear_each_other
  done
done

kill "${PIDS[first]}" "${PIDS[second]}"
finish first
finish second
