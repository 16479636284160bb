#!/bin/bash
# Unmodified MPI libraries on Skua. The argument names one of the cases below.
# shellcheck disable=SC2317  # The cases are called by name.
# shellcheck source=test/system/lib.sh
source "$(dirname "$0")/../system/lib.sh"

CASE=$1
PHASES=$SKUA_BUILD/test/mpi/mpi-phases
export FI_SKUA_DEVICE=udp:lo

# With no other transport allowed, Open MPI fails instead of falling back. Ranks that it knows to be
# oversubscribed would yield by themselves, and that is Skua's job here.
OPEN_MPI=(mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none
  --mca mpi_yield_when_idle 0 --mca orte_tmpdir_base "$TMP" -x FI_PROVIDER_PATH
  --mca mtl ofi --mca mtl_ofi_provider_include skua)
export OMPI_MCA_pml=cm
MPICH_PHASES=()
WINDOWS=(--mca osc pt2pt --mca btl self)

use_native_windows() {
  WINDOWS=(--mca osc rdma --mca btl "self,ofi" --mca btl_ofi_provider_include skua)
}

need_open_mpi() {
  need mpirun.openmpi
  [[ -x $PHASES ]] || skip "built without libopenmpi-dev"
  keep_mpi_on_loopback "$CASE"
  if [[ $(mpirun.openmpi --version) != *") 4."* ]]; then
    use_native_windows # Open MPI 5 has no other, and they work only if the pml ob1 was tried.
    OMPI_MCA_pml=^ucx
  fi
}

# run COMMAND...: starts the phases, which must all pass.
run() {
  spawn job "$@"
  finish job 250
  cat "$TMP/job.log"
  logged job "^All phases passed" || fail "the program did not finish"
}

# run_open_mpi RANKS [OPTION...]
run_open_mpi() {
  need_open_mpi
  run "${OPEN_MPI[@]}" "${MPI_ON_LOOPBACK[@]}" "${WINDOWS[@]}" -n "$1" "$PHASES" "${@:2}"
}

# build_phases PREFIX: for the MPI of a conda environment, as $TMP/phases.
build_phases() {
  cc -O1 -o "$TMP/phases" "$SKUA_SOURCE"/test/mpi/*.c -I"$1/include" -L"$1/lib" \
    -Wl,-rpath,"$1/lib" -lmpi
}

need_mpich() {
  [[ -x ${SKUA_CONDA_PREFIX:-}/bin/mpiexec ]] ||
    skip "set SKUA_CONDA_PREFIX to an environment with mpich"
}

# run_mpich RANKS [WRAPPER...]: the provider is the very file that Open MPI's libfabric 1.x loads.
run_mpich() {
  need_mpich
  local prefix=$SKUA_CONDA_PREFIX
  build_phases "$prefix"
  export FI_PROVIDER=skua MPIR_CVAR_CH4_NETMOD=ofi MPIR_CVAR_NOLOCAL=1
  # DPDK loads all its drivers, and the system's libmlx5 cannot live with conda's libibverbs.
  run "$prefix/bin/mpiexec" -hosts 127.0.0.1 -iface lo -n "$1" "${@:2}" \
    env LD_LIBRARY_PATH="$prefix/lib" "$TMP/phases" --expect-rma "${MPICH_PHASES[@]}"
  logged job "with libfabric 2\." || fail "MPICH did not use libfabric 2.x"
}

# Plain `udp` would take an address of the host, so these cases leave it only loopback.
udp() {
  isolate_network "$CASE"
  FI_SKUA_DEVICE=udp,local=0 run_open_mpi 4
}

shared_memory() {
  isolate_network "$CASE"
  FI_SKUA_DEVICE=udp run_open_mpi 4 --expect-local
}

memif() { FI_SKUA_DEVICE=memif:$UNIQUE run_open_mpi 2; }

# Each rank has one neighbour, and two peers across the bridge.
packet_with_loss() {
  need_open_mpi
  need nft ethtool
  isolate_network "$CASE"
  lossy_bridge 1
  # Open MPI 5.0.7's mpirun crashes if each host is given a command of its own.
  # shellcheck disable=SC2016
  run ip netns exec a "${OPEN_MPI[@]}" "${WINDOWS[@]}" \
    --mca plm_rsh_agent "$SKUA_SOURCE/bench/comparison/remote-shell" \
    -n 4 --host "localhost:2,$IP_B:2" \
    sh -c 'FI_SKUA_DEVICE=packet:$(basename /sys/class/net/skua-?) exec "$@"' sh \
    "$PHASES" --expect-resends --expect-local
  (($(bridge_drops) >= 100)) || fail "the bridge dropped next to nothing"
}

one_sided_on_rma_and_atomics() {
  use_native_windows
  FI_SKUA_DEVICE=udp:lo,loss=1%,duplicate=1%,reorder=1% \
    run_open_mpi 4 --expect-rma --expect-resends --large 16
}

with_keys() {
  need_open_mpi
  local name
  for name in one other; do
    (umask 077 && od -An -vN32 -tx1 /dev/urandom | tr -d ' \n' >"$TMP/$name.key")
  done
  use_native_windows
  FI_SKUA_DEVICE=udp:lo,key_file=$TMP/one.key
  run_open_mpi 2 --expect-rma --expect-keys --large 1

  ulimit -c 0 # Open MPI 4.1 crashes on the error of an injected send.
  FI_SKUA_DEVICE+=";udp:lo,key_file=$TMP/other.key"
  spawn job "${OPEN_MPI[@]}" "${MPI_ON_LOOPBACK[@]}" "${WINDOWS[@]}" -n 2 "$PHASES"
  wait_for 100 has_exited job
  logged job "^skua: peer .*wrong key" || fail "no word of the wrong key"
  if logged job "^All phases passed"; then fail "ranks with different keys met"; fi
}

a_rank_computes_past_the_timeouts() {
  FI_SKUA_PEER_TIMEOUT_MS=2000 FI_SKUA_IDLE_TIMEOUT_MS=1000 run_open_mpi 2 --compute 5 --large 1
}

eight_ranks_share_one_core() {
  local cores
  cores=$(awk '/^Cpus_allowed_list/ { print $2 }' /proc/self/status)
  OPEN_MPI=(taskset --cpu-list "${cores%%[,-]*}" "${OPEN_MPI[@]}")
  run_open_mpi 8 --large 1
}

# The ends of a veth pair stand for two virtual functions. Skua owns both addresses, so the ranks
# meet only if each takes its own entry.
each_local_rank_has_its_device() {
  need_open_mpi
  isolate_network "$CASE"
  ip link add vf0 up type veth peer name vf1
  ip link set vf1 up
  FI_SKUA_DEVICE="packet:vf0,ip=$IP_A/24,local=0;packet:vf1,ip=$IP_B/24,local=0"
  # DPDK numbers its fanout group `pid ^ ifindex`, so such ranks may collide. Here they always do.
  run "${OPEN_MPI[@]}" "${MPI_ON_LOOPBACK[@]}" "${WINDOWS[@]}" -n 2 python3 -c '
import os, socket, sys
SOL_PACKET, PACKET_FANOUT, ETH_P_LOOP = 263, 18, 0x60
index = socket.if_nametoindex("vf" + os.environ["OMPI_COMM_WORLD_LOCAL_RANK"])
tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
tap.bind(("lo", ETH_P_LOOP))
tap.setsockopt(SOL_PACKET, PACKET_FANOUT, (os.getpid() ^ index) & 0xffff)
tap.set_inheritable(True)
os.execv(sys.argv[1], sys.argv[1:])' "$PHASES" --large 4

  FI_SKUA_DEVICE="udp:lo;udp:lo"
  spawn job "${OPEN_MPI[@]}" "${MPI_ON_LOOPBACK[@]}" "${WINDOWS[@]}" -n 3 "$PHASES"
  wait_for 100 has_exited job
  logged job "lists 2 devices, .*LOCAL_RANK is 2: list more" || fail "no word of the missing device"
}

# Hosts a and b have no IPv4 address but that of loopback, and Skua is given no setting.
ipv6_hosts() {
  isolate_network "$CASE"
  add_host a
  add_host b
  add_wire a "$IFACE_A" b "$IFACE_B"
  ip -n a address add fd77::1/64 dev "$IFACE_A" nodad || skip "this kernel has no IPv6"
  ip -n b address add fd77::2/64 dev "$IFACE_B" nodad
  await_carrier a "$IFACE_A"
  await_carrier b "$IFACE_B"
  unset FI_SKUA_DEVICE
}

check_ipv6_carried() {
  local bytes
  bytes=$(ip netns exec b cat /proc/net/snmp6 | awk '/^Ip6InOctets/ { print $2 }')
  ((bytes > 1000000)) || fail "only $bytes bytes came to host b over IPv6"
}

hosts_with_only_ipv6() {
  need_open_mpi
  ipv6_hosts
  printf '%s\n' "127.0.0.1 localhost $HOSTNAME" "fd77::2 b" >"$TMP/hosts"
  mount --bind "$TMP/hosts" /etc/hosts
  run ip netns exec a "${OPEN_MPI[@]}" "${WINDOWS[@]}" \
    --mca plm_rsh_agent "$SKUA_SOURCE/bench/comparison/remote-shell" \
    -n 2 --host localhost,b "$PHASES" --large 1
  check_ipv6_carried
}

# Ranks talk to MPICH's launcher over a descriptor that they inherit.
mpich_hosts_with_only_ipv6() {
  ipv6_hosts
  MPICH_PHASES=(--large 1)
  # shellcheck disable=SC2016
  run_mpich 2 bash -c 'hosts=(a b); exec ip netns exec "${hosts[PMI_RANK]}" "$@"' bash
  check_ipv6_carried
}

# The HPC Challenge benchmarks, on a small problem and a grid of two by two.
hpcc() {
  [[ -n $(type -P hpcc) ]] || skip "hpcc is not installed"
  need_open_mpi
  cd "$TMP"
  {
    printf '%s\n' "" "" HPL.out 8 1 400 1 40 0 1 2 2 16.0 1 2 1 4 1 2 1 1 1 1 1 1 2 64 0 0 1 8
    printf '%s\n' "" 0 0 0 0
  } >hpccinf.txt
  spawn job "${OPEN_MPI[@]}" "${MPI_ON_LOOPBACK[@]}" "${WINDOWS[@]}" -n 4 hpcc
  finish job 250
  grep -E '^(Success|CommWorldProcs|HPL_N|MPIRandomAccess_Errors)=' hpccoutf.txt
  grep -qx 'Success=1' hpccoutf.txt || fail "hpcc did not report success"
  grep -qx 'CommWorldProcs=4' hpccoutf.txt || fail "hpcc did not run on four ranks"
  if grep FAILED hpccoutf.txt; then fail "one of hpcc's checks failed"; fi
}

mpich_udp() { run_mpich 4; }

mpich_shared_memory() {
  isolate_network "$CASE"
  MPICH_PHASES=(--expect-local)
  FI_SKUA_DEVICE=udp run_mpich 4
}

# run_page NAME PROGRAM: runs each shell block of doc/mpi.md whose opening comment matches NAME,
# after the page's first block. The environment gives only what root and two cores need.
run_page() {
  local block count=0 options
  need fi_info
  cd "$TMP"
  ln -s "$SKUA_BUILD" build
  awk '/^```sh/ { file = sprintf("block-%02d", ++blocks); next } /^```/ { file = "" }
       file { print > file }' "$SKUA_SOURCE/doc/mpi.md"
  unset FI_PROVIDER_PATH FI_SKUA_DEVICE OMPI_MCA_pml
  export HOME=$TMP
  allow_any_mpirun
  for block in block-*; do
    grep -Eq '^mpi(run|exec) ' "$block" || continue
    grep -Eq '^# (Open MPI [45]|MPICH)' "$block" || fail "names no MPI: $(cat "$block")"
    grep -Eq "^# ($1)$" "$block" || continue
    options="--large 1 --expect-local"
    if grep -q key_file "$block"; then options+=" --expect-keys"; fi
    printf '#!/bin/sh\nexec "%s" %s\n' "$2" "$options" >program
    chmod +x program
    cat "$block"
    run bash -ec "$(cat block-01 "$block")"
    ((++count))
  done
  ((count > 0)) || fail "the page has no command for $1"
}

the_page_on_open_mpi() {
  isolate_network "$CASE"
  need_open_mpi
  local major
  major=$(mpirun.openmpi --version | sed -n 's/.*) \([0-9]*\)\..*/\1/p')
  ln -s "$(type -P mpirun.openmpi)" "$TMP/mpirun"
  PATH=$TMP:$PATH run_page "Open MPI (4 and 5|$major)" "$PHASES"
}

the_page_on_open_mpi_5() {
  [[ -x ${SKUA_OPEN_MPI_PREFIX:-}/bin/mpirun ]] ||
    skip "set SKUA_OPEN_MPI_PREFIX to a conda environment with Open MPI 5"
  isolate_network "$CASE"
  build_phases "$SKUA_OPEN_MPI_PREFIX"
  PATH=$SKUA_OPEN_MPI_PREFIX/bin:$PATH run_page "Open MPI (4 and )?5.*" "$TMP/phases"
}

# All ranks are on one host, where MPICH would use its own shared memory.
the_page_on_mpich() {
  need_mpich
  isolate_network "$CASE"
  build_phases "$SKUA_CONDA_PREFIX"
  MPIR_CVAR_NOLOCAL=1 PATH=$SKUA_CONDA_PREFIX/bin:$PATH run_page MPICH "$TMP/phases"
}

mpich_memif() { FI_SKUA_DEVICE=memif:$UNIQUE run_mpich 2; }

verbs_in_the_guest() {
  need_open_mpi
  if [[ -z ${GUEST_RXE_GID:-} ]]; then
    need qemu-system-x86_64 busybox depmod cpio rdma ibv_devinfo
    GUEST_TIMEOUT=540 "$SKUA_SOURCE/scripts/run-in-guest" --rxe -- \
      env SKUA_BUILD="$SKUA_BUILD" bash "$0" "$CASE"
    return
  fi
  # An emulated processor can stall for seconds on a busy host.
  export FI_SKUA_DEVICE="verbs:rxe0,local=0;verbs:rxe1,local=0" FI_SKUA_PEER_TIMEOUT_MS=60000
  # Emulation makes a job's start cost more than its work, so one job runs without loss and with it.
  # libfabric's own verbs provider would also read all the kernel's symbols, twice in each rank.
  mount --bind /dev/null /proc/kallsyms
  export HWLOC_PLUGINS_PATH=$TMP
  run_open_mpi 2 --large 4 --again-after \
    'tc qdisc add dev roce0 root netem loss 2% && tc qdisc add dev roce1 root netem loss 2%'
  [[ $(tc -s qdisc show dev roce0) =~ dropped\ [1-9] ]] || fail "the wire dropped nothing"
}

[[ $(type -t "$CASE") == function ]] || fail "no such case: $CASE"
"$CASE"
