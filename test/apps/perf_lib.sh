# shellcheck shell=bash
# What the cases of skua-perf share.
# shellcheck source=test/system/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/../system/lib.sh"
need jq

export FI_SKUA_DEVICE=udp:lo
RESULT=$TMP/result.json

# serve [OPTION...]: starts a server in place of any earlier one. Its address is then in $SERVER.
serve() {
  [[ -z ${PIDS[server]:-} ]] || stop server
  spawn server skua-perf serve --listen "127.0.0.1:$(free_port)" "$@"
  wait_for 20 logged server "Listening on"
  # shellcheck disable=SC2034
  SERVER=$(sed -n 's/^Listening on //p' "$TMP/server.log" | sort | paste -sd,)
}

# expect CONDITION [FILE]: in jq's language, of $RESULT unless told.
expect() {
  jq -e "$1" "${2:-$RESULT}" >/dev/null ||
    fail "not true: $1: $(jq -c "del(.. | .round_trip_curve?, .timeline?)" "${2:-$RESULT}")"
}
