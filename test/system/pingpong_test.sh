#!/bin/bash
# Debian's own fi_pingpong between two processes, with every payload checked.
#
#   pingpong_test.sh udp|memif|memif-as-user rdm|msg|dgram|rxd|rxm
# shellcheck source=test/system/lib.sh
source "$(dirname "$0")/lib.sh"
need fi_pingpong ss

runner=()
case $1 in
  udp) export FI_SKUA_DEVICE=udp:lo ;;
  memif*) export FI_SKUA_DEVICE=memif:$UNIQUE ;;
esac
if [[ $1 == memif-as-user ]] && ((EUID == 0)); then
  need setpriv
  # The build tree may lie where only root can read.
  mkdir -p "$TMP/build/lib/fabric" "$TMP/build/drivers/dpdk" "$TMP/home"
  cp "$FI_PROVIDER_PATH/libskua-fi.so" "$TMP/build/lib/fabric"
  cp "$SKUA_BUILD/drivers/dpdk/libskua-dpdk.so" "$TMP/build/drivers/dpdk"
  chown -R 65534 "$TMP"
  export FI_PROVIDER_PATH=$TMP/build/lib/fabric HOME=$TMP/home XDG_RUNTIME_DIR=$TMP/home
  runner=(setpriv --reuid=65534 --regid=65534 --clear-groups)
fi

case $2 in
  rdm) arguments=(-p skua -e rdm -m tagged) ;;
  msg | dgram) arguments=(-p skua -e "$2") ;;
  rxd | rxm)
    export FI_SKUA_LAYERING=1 FI_OFI_RXM_USE_SRX=1
    arguments=(-p "skua;ofi_$2" -e rdm -m tagged)
    ;;
esac
pingpong=("${runner[@]}" fi_pingpong "${arguments[@]}" -c -I 3)
# The utility providers are slow enough at the default sizes.
[[ $2 == rx? ]] || pingpong+=(-S all)

port=$(free_port)
spawn server "${pingpong[@]}" -B "$port"
wait_for 20 listening tcp "$port"
spawn client "${pingpong[@]}" -P "$port" 127.0.0.1
finish client 100
finish server

case $2 in
  dgram) largest=1k ;;
  rx?) largest=1m ;;
  *) largest=6m ;;
esac
logged client "^$largest +3 +=3 " || fail "the run did not reach $largest"
