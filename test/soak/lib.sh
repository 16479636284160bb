# shellcheck shell=bash
# What the soaks share. Each fills `addresses` by name, and defines `start NAME`. The process named
# survivor is never killed.
# shellcheck source=test/system/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/../system/lib.sh"

[[ ${1:-} =~ ^[1-9][0-9]*$ ]] || fail "the first argument is the number of seconds"
duration=$1
declare -A addresses

# spawn_peer NAME COMMAND...: the command ends with its device.
spawn_peer() {
  local other peers=()
  for other in "${!addresses[@]}"; do
    [[ $other == "$1" ]] || peers+=("${addresses[$other]}")
  done
  spawn "$@" "${addresses[$1]}" "${peers[@]}"
}

# latest NAME FIELD: the value in the last progress line, or 0.
latest() { tail -n 1 "$TMP/$1.log" | grep -oP "\b$2 \K\d+" || echo 0; }

has_checked() {
  ! has_exited "$1" || fail "$1 has exited"
  (($(latest "$1" checked) > $2))
}

await_progress() {
  local name
  for name in "${!addresses[@]}"; do
    wait_for 30 has_checked "$name" $(($(latest "$name" checked) + 100))
  done
}

restart() {
  ! has_exited "$1" || fail "$1 has exited"
  stop "$1" KILL
  sleep "0.$((RANDOM % 3))"
  start "$1"
}

descriptors() { find "/proc/${PIDS[survivor]}/fd" -mindepth 1 | wc -l; }

# soak LEAST_ROUNDS COMMAND: runs the command in each round, with the round's number.
soak() {
  local name end=$((SECONDS + duration)) round early_kib=0 early_descriptors
  for name in "${!addresses[@]}"; do start "$name"; done
  for ((round = 0; SECONDS < end || round < $1; ++round)); do
    await_progress
    if ((early_kib == 0 || round < $1 || SECONDS <= end - duration * 3 / 4)); then
      early_kib=$(latest survivor resident_kib) early_descriptors=$(descriptors)
    fi
    sleep "0.$((RANDOM % 5))"
    "$2" "$round"
  done
  await_progress

  echo "$round rounds. The survivor: $(tail -n 1 "$TMP/survivor.log") descriptors $(descriptors)"
  echo "After a quarter of the run: resident_kib $early_kib descriptors $early_descriptors"
  (($(latest survivor resent) > 0 && $(latest survivor failed) > 0)) || fail "no fault reached the survivor"
  (($(latest survivor answered) > 0)) || fail "no call was answered"
  (($(latest survivor resident_kib) <= early_kib + 2048)) || fail "the survivor's memory grew"
  # A neighbour that is just meeting it takes a few.
  (($(descriptors) <= early_descriptors + 4)) || fail "the survivor's descriptors grew"
}
