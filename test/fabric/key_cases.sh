#!/bin/bash
# Debian's own fi_pingpong with keys, and with no other setting. The argument names a case below.
# shellcheck disable=SC2317  # The cases are called by name.
# shellcheck source=test/system/lib.sh
source "$(dirname "$0")/../system/lib.sh"
need fi_pingpong ss
unset FI_LOG_LEVEL

for name in one other; do
  (umask 077 && od -An -vN32 -tx1 /dev/urandom | tr -d ' \n' >"$TMP/$name.key")
done
ONE=FI_SKUA_DEVICE=udp:lo,key_file=$TMP/one.key
OTHER=FI_SKUA_DEVICE=udp:lo,key_file=$TMP/other.key
CLEAR=FI_SKUA_DEVICE=udp:lo

# start TYPE SERVER_SETTING CLIENT_SETTING
start() {
  local pingpong=(fi_pingpong -p skua -e "$1" -c -I 3 -S 100000) port
  port=$(free_port)
  spawn server env "$2" "${pingpong[@]}" -B "$port"
  wait_for 20 listening tcp "$port"
  spawn client env "$3" "${pingpong[@]}" -P "$port" 127.0.0.1
}

# expect_failure SERVER_PATTERN CLIENT_PATTERN: the client ends by itself, and each says why.
expect_failure() {
  wait_for 30 has_exited client
  wait "${PIDS[client]}" && fail "the client succeeded"
  unset "PIDS[client]"
  logged client "$2" || fail "the client did not say '$2'"
  [[ -z $1 ]] || wait_for 10 logged server "$1"
  stop server KILL
  if grep -qiFf "$TMP/one.key" "$TMP"/*.log; then fail "the key was printed"; fi
}

pingpong() {
  local type
  for type in rdm msg; do
    start $type "$ONE" "$ONE"
    finish client
    finish server
    logged client "^97k +3 +=3 " || fail "the run did not finish"
    if logged server skua:; then fail "a healthy run had a warning"; fi
  done
  chmod 644 "$TMP/other.key"
  start rdm "$ONE" "$OTHER"
  expect_failure "^skua: peer .*wrong key: the peer uses" "^skua: peer .*wrong key"
  logged client "^skua: other users can read the key file" || fail "no word of the permissions"
  start msg "$ONE" "$CLEAR"
  expect_failure "^skua: peer .*the peer has no key" "^skua: peer .*this endpoint has none"
  start msg "$CLEAR" "$ONE"
  expect_failure "^skua: peer .*this endpoint has none" "^skua: peer .*the peer has no key"
}

# The release has no keys, so only today's side can say why.
against_the_release() {
  local release type
  release=$("$SKUA_SOURCE/scripts/build-release" lib/fabric/libskua-fi.so)
  export FI_SKUA_DEVICE=udp:lo
  for type in rdm msg; do
    start $type "FI_PROVIDER_PATH=$release/lib/fabric" "$ONE"
    expect_failure "" "^skua: peer .*a version of Skua that has no keys"
    start $type "$ONE" "FI_PROVIDER_PATH=$release/lib/fabric"
    expect_failure "^skua: peer .*the peer has no key" .
  done
}

[[ $(type -t "$1") == function ]] || fail "no such case: $1"
"$1"
