# shellcheck shell=bash
# How the cases run the dissector. Source it after test/system/lib.sh.

dissect() {
  # Wireshark runs no script for root.
  local user=()
  ((${SKUA_ISOLATED_UID:-$EUID} != 0)) || user=(setpriv --reuid=65534 --regid=65534 --clear-groups)
  cp "$SKUA_SOURCE/apps/info/skua.lua" "$TMP"
  chmod -R a+rX "$TMP"
  HOME=$TMP "${user[@]}" tshark -n -X "lua_script:$TMP/skua.lua" -r "$@"
}

# expect_no_fault FILE [TSHARK_ARGUMENT...]
expect_no_fault() {
  dissect "$1" -o ip.check_checksum:TRUE -o udp.check_checksum:TRUE "${@:2}" \
    -Y '!skua || _ws.malformed || _ws.expert.severity >= warning' >"$TMP/faulty.log"
  [[ ! -s $TMP/faulty.log ]] || fail "some packets are malformed or unknown"
}

# expect_values FIELD COLUMN PATTERN: the values that the capture shows, in order, match.
expect_values() {
  local seen
  seen=$(cut -f "$2" "$TMP/fields" | tr , '\n' | grep . | sort -nu | xargs)
  [[ $seen =~ ^$3$ ]] || fail "$1: saw $seen, and wanted $3"
}
