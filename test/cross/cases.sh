#!/bin/bash
# An emulated arm64 peer against an x86-64 one, on udp. The argument names the case.
#
# $SKUA_BUILD is from scripts/build-arm64, and $SKUA_NATIVE_BUILD, or build/, is this machine's.
# shellcheck disable=SC2317  # The cases are called by name.
# shellcheck source=test/apps/perf_lib.sh
source "$(dirname "$0")/../apps/perf_lib.sh"

# choose PROGRAM: sets ARM64 and X86 to the commands that run it.
choose() {
  ARM64=("$SKUA_BUILD/run" "$SKUA_BUILD/$1")
  X86=("${SKUA_NATIVE_BUILD:-$SKUA_SOURCE/build}/$1")
  [[ $(uname -m) == x86_64 && -x ${X86[0]} ]] ||
    skip "needs $1 for x86-64, in build/ or SKUA_NATIVE_BUILD"
}

# Each checks every byte, and exits at a fault.
has_checked_and_resent() {
  ! has_exited "$1" || fail "$1 has exited"
  logged "$1" "checked [0-9]{4,} .*resent [1-9]"
}

messages_cross_a_bad_link() {
  local device=udp:lo,loss=3%,duplicate=1%,reorder=1%,corrupt=1%
  choose test/soak/soak_peer
  local arm64 x86
  arm64=127.0.0.1:$(free_port) x86=127.0.0.2:$(free_port)
  spawn arm64 "${ARM64[@]}" "$device" "$arm64" "$x86"
  spawn x86 "${X86[@]}" "$device" "$x86" "$arm64"
  wait_for 100 has_checked_and_resent arm64
  wait_for 100 has_checked_and_resent x86
}

# qualify NEAR FAR: every operation at every size, with verified payloads.
qualify() {
  local -n near=$1 far=$2
  local address
  spawn server "${far[@]}" qualify --listen :0
  wait_for 60 logged server "Listening on"
  address=$(sed -n 's/^Listening on //p' "$TMP/server.log")
  "${near[@]}" qualify --connect "$address" --json "$RESULT" --duration 50ms --workers 2
  finish server
  expect '[.near, .far] | map(.facts.kernel | split(" ")[-1]) | sort == ["aarch64", "x86_64"]'
  expect '.checks | [.tagged, .am, .write, .read] | all(.verdict == "ok" and .sizes > 10000)'
  expect '.checks.atomics | .verdict == "ok" and .applied == 100'
  expect '.checks | .load.corrupt == 0 and .workers.corrupt == 0'
  expect '[.near, .far] | all(.counters | .packets_sent > 0 and .drop_checksum == 0)'
}

arm64_qualifies_with_x86() { choose apps/skua-perf; qualify ARM64 X86; }
x86_qualifies_with_arm64() { choose apps/skua-perf; qualify X86 ARM64; }

"$1"
