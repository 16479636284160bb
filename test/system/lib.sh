# shellcheck shell=bash
# What every system test needs. Source it first:
#
#   source "$(dirname "$0")/lib.sh"
#   isolate_network "$@"            # Only for tests that build a network.
#   veth_pair                       # See scripts/lib/network.sh.
#   spawn server ip netns exec a some-server --listen "$IP_A:7000"
#   wait_for 10 listening tcp 7000 a
#   ip netns exec b timeout 60 some-client "$IP_A:7000"
#   finish server
#
# The built programs are on PATH and libfabric finds the provider. $TMP is a private folder. At
# exit, whatever was spawned is killed by its id, and after a failure its output is shown.

set -euo pipefail

SKUA_SOURCE=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
SKUA_BUILD=${SKUA_BUILD:-$SKUA_SOURCE/build}
export SKUA_SOURCE SKUA_BUILD
export PATH=$SKUA_BUILD/apps:$PATH:/usr/sbin:/sbin
export FI_PROVIDER_PATH=$SKUA_BUILD/lib/fabric

# shellcheck source=scripts/lib/network.sh
source "$SKUA_SOURCE/scripts/lib/network.sh"

TMP=$(mktemp -d "${TMPDIR:-/tmp}/skua-test.XXXXXX")

# A name that no other running test has, for memif links and the like.
# shellcheck disable=SC2034
UNIQUE=test${TMP##*.}

# The ids of spawned processes that have not been reaped, by name.
declare -A PIDS=()

clean_up() {
  local status=$? name log
  for name in "${!PIDS[@]}"; do stop "$name"; done
  if ((status != 0 && status != 77)); then
    for log in "$TMP"/*.log; do
      [[ -s $log ]] && echo "--- ${log##*/}" && tail -n 40 "$log"
    done >&2
  fi
  rm -rf "$TMP"
  exit "$status"
}
trap clean_up EXIT
trap 'exit 143' TERM INT

# skip REASON: scripts/test lists the test with this reason, and does not count it as passed.
skip() {
  echo "SKIP: $*"
  exit 77
}

fail() {
  echo "FAIL: $*" >&2
  exit 1
}

# expect_exit STATUS PATTERN COMMAND...
expect_exit() {
  local status=0
  "${@:3}" >"$TMP/output" 2>&1 || status=$?
  ((status == $1)) && grep -Eq -- "$2" "$TMP/output" && return
  fail "${*:3}: wanted status $1 and '$2', got $status and: $(cat "$TMP/output")"
}

# need PROGRAM...: skips unless all are installed.
need() {
  local program
  for program; do
    command -v "$program" >/dev/null || skip "$program is not installed"
  done
}

# need_root WHAT_FOR: skips unless run by the real root, for whom a user namespace cannot stand in.
need_root() {
  ((${SKUA_ISOLATED_UID:-$EUID} == 0)) || skip "needs root $*"
}

# isolate_network "$@": restarts the test in namespaces of its own, where it may build networks.
isolate_network() {
  [[ -n ${SKUA_ISOLATED_UID:-} ]] && return
  need ip unshare
  rm -rf "$TMP"
  exec_isolated bash "$0" "$@" || skip "needs root or user namespaces to build a network"
}

# keep_mpi_on_loopback "$@": sets MPI_ON_LOOPBACK to the options that keep mpirun's own traffic
# there. Open MPI 5 refuses loopback while there is another interface, so the test is isolated.
# shellcheck disable=SC2034
keep_mpi_on_loopback() {
  MPI_ON_LOOPBACK=(--mca oob_tcp_if_include lo)
  [[ $(mpirun.openmpi --version) == *") 4."* ]] && return
  MPI_ON_LOOPBACK=()
  [[ -n ${GUEST_RXE_GID:-} ]] || isolate_network "$@"
}

# allow_any_mpirun: lets a documented Open MPI command run as root, and with more ranks than cores.
allow_any_mpirun() {
  export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 \
    OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
}

# need_links KIND...: after veth_pair, skips unless this user and kernel may open each kind of link.
need_links() {
  local kind output
  for kind; do
    output=$(ip netns exec a skua-info --device "$kind:$IFACE_A" 2>&1) && continue
    [[ $output == *"$kind needs "* || $output == *"this build lacks"* ]] && skip "$output"
    fail "$output"
  done
}

# spawn NAME COMMAND...: starts it in the background. Its id is ${PIDS[NAME]}, its output is in
# $TMP/NAME.log.
spawn() {
  local name=$1
  shift
  : >"$TMP/$name.log"
  "$@" >>"$TMP/$name.log" 2>&1 </dev/null &
  PIDS[$name]=$!
}

has_exited() { ! kill -0 "${PIDS[$1]}" 2>/dev/null; }

# finish NAME [SECONDS]: waits for it to end by itself, and fails unless it succeeds.
finish() {
  local status=0
  wait_for "${2:-60}" has_exited "$1"
  wait "${PIDS[$1]}" || status=$?
  unset "PIDS[$1]"
  ((status == 0)) || fail "$1 exited with status $status"
}

# stop NAME [SIGNAL]: signals it (TERM unless told, KILL after 5 s) and reaps it.
stop() {
  local pid=${PIDS[$1]} tries
  {
    kill -s "${2:-TERM}" "$pid" || true
    for ((tries = 0; tries < 500; tries++)); do
      has_exited "$1" && break
      sleep 0.01
    done
    has_exited "$1" || kill -s KILL "$pid" || true
    wait "$pid" || true
  } 2>/dev/null
  unset "PIDS[$1]"
}

# wait_for SECONDS COMMAND...: retries until it succeeds, and fails at the deadline.
wait_for() {
  local deadline=$((SECONDS + $1))
  shift
  until "$@"; do
    ((SECONDS <= deadline)) || fail "timed out waiting for: $*"
    sleep 0.02
  done
}

# logged NAME PATTERN: whether the spawned process has printed a match of this extended regex.
logged() { grep -Eq -- "$2" "$TMP/$1.log"; }

# listening tcp|udp PORT [HOST]: whether a kernel socket is bound there.
listening() { [[ -n $(ss ${3:+--net "$3"} -Hln "--$1" "sport = :$2") ]]; }

# check_pingpong SERVER_DEVICE CLIENT_DEVICE SERVER_IP [SERVER_HOST CLIENT_HOST]: Debian's
# fi_pingpong passes tagged messages of up to 1 MiB, and checks every payload.
check_pingpong() {
  local pingpong=(fi_pingpong -p skua -e rdm -m tagged -c -I 5)
  spawn server ${4:+ip netns exec "$4"} env FI_SKUA_DEVICE="$1" "${pingpong[@]}" -B 7000
  wait_for 60 listening tcp 7000 "${4:-}"
  spawn client ${5:+ip netns exec "$5"} env FI_SKUA_DEVICE="$2" "${pingpong[@]}" -P 7000 "$3"
  finish client 150
  finish server
  logged client "^1m +5 +=5 " || fail "the run did not reach 1m"
}

# check_bypass HOST IFACE [FRAMES]: most frames left by DPDK. The kernel's sockets could have carried
# them too. Unless told, the interface says how many left.
check_bypass() {
  local by_kernel by_wire
  by_kernel=$(ip netns exec "$1" cat /proc/net/snmp | awk '/^Udp:/ { sent = $5 } END { print sent }')
  by_wire=${3:-$(ip netns exec "$1" cat "/sys/class/net/$2/statistics/tx_packets")}
  ((by_kernel * 2 < by_wire)) || fail "the kernel sent $by_kernel of $by_wire frames"
}

# free_port: prints a port that is free for TCP and UDP, below the kernel's ephemeral range.
free_port() {
  local port
  while port=$((10000 + SRANDOM % 22000)); [[ -n $(ss -Hantu "sport = :$port") ]]; do :; done
  echo "$port"
}
