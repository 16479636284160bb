# shellcheck shell=bash
# An NBD client that stays connected while the test does things to its target.

# connect_client URI: in place of any earlier one.
connect_client() {
  [[ -z ${PIDS[client]:-} ]] || stop client
  rm -f "$TMP/requests"
  : >"$TMP/answers"
  mkfifo "$TMP/requests"
  # shellcheck disable=SC2016
  spawn client sh -c 'exec python3 "$0" "$1" <>"$2/requests" >>"$2/answers"' \
    "$SKUA_SOURCE/test/blk/nbd_client.py" "$1" "$TMP"
}

# ask REQUEST: as nbd_client.py takes it. It does not wait for the answer.
ask() {
  : >"$TMP/answers"
  echo "$1" >"$TMP/requests"
}

is_answered() { (($(wc -l <"$TMP/answers") > 0)); }

# expect_answer PATTERN [REQUEST]: with no request, it is for the one that was asked before.
expect_answer() {
  (($# == 1)) || ask "$2"
  wait_for 60 is_answered
  grep -Eqx -- "$1" "$TMP/answers" || fail "${2:-a request}: wanted '$1', got: $(<"$TMP/answers")"
}
