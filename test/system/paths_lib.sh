# shellcheck shell=bash
# What the cases of rails and of spraying share. The server is on host b and the client on host a.
# Source it after isolate_network.

# shellcheck source=test/system/paths_network.sh
source "$SKUA_SOURCE/test/system/paths_network.sh"
need ethtool jq nft tc
unset FI_SKUA_DEVICE

# A case may put another build's program at either end.
SERVER_PERF=skua-perf
CLIENT_PERF=skua-perf

# serve DEVICE [OPTION...]: in place of any earlier server. $LISTEN may name its host.
serve() {
  [[ -z ${PIDS[server]:-} ]] || stop server
  spawn server ip netns exec b "$SERVER_PERF" serve --listen "${LISTEN:-}:7000" --device "$@"
  wait_for 20 logged server "Listening on"
}

# generate DEVICE HOST [OPTION...]: echoes of mixed sizes, with every byte checked, until end_traffic.
generate() {
  spawn client ip netns exec a "$CLIENT_PERF" rate --device "$1" --connect "$2:7000" \
    --reply echo --mix 64:2,4k:1,128k:3 --depth 8 --verify --warm-up 0 --duration 10min \
    --quiet --json "$TMP/result.json" "${@:3}"
  await_traffic
}

end_traffic() {
  await_traffic
  ! has_exited client || fail "the client ended early"
  stop client INT
  jq -e '.error == "" and .verified > 0 and .corrupt == 0 and .lost == 0' "$TMP/result.json" \
    >/dev/null || fail "the run failed: $(jq -c '{error, verified, corrupt, lost}' "$TMP/result.json")"
  rm "$TMP/result.json"
}

# reading NAME FILTER: applies jq's FILTER to the process's workers. `rails` are its first peer's.
reading() {
  skua-info "${PIDS[$1]}" --format json |
    jq -ce "def rails: [.[].peers[]][0].rails // []; .workers | $2"
}

holds() {
  ! has_exited "$1" || fail "the $1 has ended"
  reading "$@" >"$TMP/reading.log" 2>&1
}

# await FILTER [NAME...]: until it holds at both ends, or at those named.
await() {
  local name names=("${@:2}")
  ((${#names[@]} > 0)) || names=(client server)
  for name in "${names[@]}"; do wait_for 30 holds "$name" "$1"; done
}

# bytes_on HOST IFACE tx|rx
bytes_on() { ip netns exec "$1" cat "/sys/class/net/$2/statistics/$3_bytes"; }

has_carried() {
  ! has_exited client || fail "the client has ended"
  (($("${@:2}") >= $1))
}

# await_bytes HOST IFACE...: each sends 200 kB more, which is far beyond probes and acks.
await_bytes() {
  local port
  local -A before
  for port in "${@:2}"; do before[$port]=$(bytes_on "$1" "$port" tx); done
  for port in "${@:2}"; do
    wait_for 30 has_carried $((before[$port] + 200000)) bytes_on "$1" "$port" tx
  done
}

bytes_to_client() {
  ip netns exec a cat /proc/net/dev | awk '/skua-/ { sum += $2 } END { printf "%.0f", sum }'
}

# More has come back than can be under way at once, so the programs are getting their messages.
await_traffic() { wait_for 30 has_carried $(($(bytes_to_client) + 1200000)) bytes_to_client; }

# new_key NAME: prints the option for it.
new_key() {
  skua-info keygen "$TMP/$1.key" >/dev/null
  echo "key_file=$TMP/$1.key"
}
