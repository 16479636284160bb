#!/bin/bash
# Today's code against the release, which is built from the git history. The first argument names
# the case. Any others go to the test program of `wire`, as in --gtest_filter='*Pause*'.
# shellcheck disable=SC2317  # The cases are called by name.
# shellcheck source=test/system/lib.sh
source "$(dirname "$0")/../system/lib.sh"

# Meson leads this to today's library, which the release's programs would load in place of theirs.
unset LD_LIBRARY_PATH

# build_release TARGET...: sets $RELEASE to its build folder. A source tree with no history skips.
build_release() { RELEASE=$("$SKUA_SOURCE/scripts/build-release" "$@"); }

case_wire() {
  build_release lib/runtime/libskua.so.0.1.0 lib/fabric/libskua-fi.so
  SKUA_RELEASE_BUILD=$RELEASE FI_PROVIDER_PATH+=:$SKUA_BUILD/test/compat \
    "$SKUA_BUILD/test/compat/compat_test" "$@"
}

# shellcheck source=test/compat/block_cases.sh
source "$SKUA_SOURCE/test/compat/block_cases.sh"

# on_todays_library PROGRAM ARGUMENT...: runs a program of the release, as it was built.
on_todays_library() {
  local libraries=(env "LD_LIBRARY_PATH=$SKUA_BUILD/lib/api:$SKUA_BUILD/drivers/dpdk" LD_BIND_NOW=1)
  "${libraries[@]}" ldd "$RELEASE/$1" | grep libskua >"$TMP/libraries"
  ! grep -F "$RELEASE/" "$TMP/libraries" || fail "$1 still loads the release's library"
  "${libraries[@]}" timeout 60 "$RELEASE/$1" "${@:2}"
}

case_examples() {
  local device
  build_release doc/examples/{active_messages,event_loop}
  for device in udp:lo udp:lo,loss=5%; do
    expect_exit 0 '^1000000 numbers add up to 127493856$' \
      on_todays_library doc/examples/active_messages "$device"
    expect_exit 0 '"hello" from 127' on_todays_library doc/examples/event_loop "$device"
  done
}

case_api() {
  local flags
  expect_exit 0 '^nothing has changed$' "$SKUA_BUILD/test/compat/first_api"
  build_release lib/runtime/libskua.so.0.1.0
  read -ra flags < <(pkg-config --cflags --libs absl_statusor)
  c++ -std=c++20 -I"$RELEASE"/../lib/{base,runtime}/include "$SKUA_SOURCE/test/compat/first_api.cc" \
    "$RELEASE/lib/runtime/libskua.so" "${flags[@]}" -o "$RELEASE/first_api"
  expect_exit 0 '^nothing has changed$' on_todays_library first_api
}

case_dpdk_example() {
  [[ -f $SKUA_BUILD/drivers/dpdk/libskua-dpdk.so ]] || skip "the DPDK driver was not built"
  build_release doc/examples/dpdk_embed
  expect_exit 0 '"hello" through Skua' on_todays_library doc/examples/dpdk_embed \
    --no-huge --no-pci --no-shconf --no-telemetry --vdev=net_ring0 -- 10.0.0.1/24 10.0.0.1
}

# The text of each cell of a page's tables, one to a line. "64 B at 1 k/s" counts as two.
cells_of() { grep -Eo '<td[^>]*>[^<]+' "$1" | sed 's/.*>//; s/ at /\n/' | sort -u; }

case_results() {
  local address run files=()
  build_release apps/skua-perf
  address=127.0.0.1:$(free_port)
  spawn server "$RELEASE/apps/skua-perf" serve --listen "$address" --device udp:lo
  wait_for 20 logged server "Listening on"
  for run in "latency --size 1,4k" "rate --op am --mix 64:9,2k:1" "bandwidth --op write" \
    "load --rate 1k,2k"; do
    files+=("$TMP/${run%% *}.json")
    # shellcheck disable=SC2086
    "$RELEASE/apps/skua-perf" $run --connect "$address" --device udp:lo --duration 50ms \
      --warm-up 0 --label "old ${run%% *}" --json "${files[-1]}" >/dev/null
  done
  expect_exit 1 "has no calls: upgrade it" skua-perf latency --op call --connect "$address" \
    --device udp:lo
  stop server

  "$RELEASE/apps/skua-perf" report "${files[@]}" --output "$TMP/then.html" >/dev/null
  skua-perf report "${files[@]}" --output "$TMP/now.html" >/dev/null
  for run in latency rate bandwidth load; do
    grep -q "old $run" "$TMP/now.html" || fail "the page lacks the $run run"
  done
  cells_of "$TMP/then.html" | grep '^[0-9]' >"$TMP/figures"
  (($(wc -l <"$TMP/figures") > 20)) || fail "the release's page has next to no figures"
  ! cells_of "$TMP/now.html" | comm -13 - "$TMP/figures" | grep . ||
    fail "today's page lacks these figures of the release's"
}

case_keys() {
  local address keyed=udp:lo,key_file=$TMP/key
  build_release apps/skua-perf doc/examples/{active_messages,event_loop}
  skua-info keygen "$TMP/key" >/dev/null
  expect_exit 0 '^1000000 numbers add up to 127493856$' \
    on_todays_library doc/examples/active_messages "$keyed"
  expect_exit 0 '"hello" from 127' on_todays_library doc/examples/event_loop "$keyed"

  address=127.0.0.1:$(free_port)
  spawn server "$RELEASE/apps/skua-perf" serve --listen "$address" --device udp:lo
  wait_for 20 logged server "Listening on"
  expect_exit 1 "has no keys: upgrade it" skua-perf latency --connect "$address" --device "$keyed"
  stop server

  spawn server skua-perf serve --listen "$address" --device "$keyed"
  wait_for 20 logged server "Listening on"
  spawn client "$RELEASE/apps/skua-perf" latency --connect "$address" --device udp:lo
  wait_for 20 logged server "the peer has no key"
  skua-info "${PIDS[server]}" --format json | grep -q '"peers_up":0' || fail "the release got in"
}

# The release knows neither rails nor spraying, so it must meet neither.
case_paths() {
  build_release apps/skua-perf
  "$SKUA_SOURCE/test/system/rails_test.sh" the_release_gets_one_rail_and_one_port \
    "$RELEASE/apps/skua-perf"
}

"case_$1" "${@:2}"
