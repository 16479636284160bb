#!/bin/bash
# skua-perf report, the man pages and the completions. The argument names the case.
# shellcheck disable=SC2317  # The cases are called by name.
# shellcheck source=test/apps/perf_lib.sh
source "$(dirname "$0")/perf_lib.sh"

# Written by Skua 0.1.0.
OLD=$SKUA_SOURCE/test/apps/result_version_1.json

report() { skua-perf report --output "$TMP/page.html" "$@"; }

# against CHANGE [OPTION...]: compares the old file with a copy that jq has changed.
against() {
  jq "$1" "$OLD" >"$RESULT"
  report "$OLD" "$RESULT" --max-regression 5% "${@:2}"
}

# cell TABLE COLUMN: the first such cell of the CSV file.
cell() {
  python3 -c '
import csv, sys
rows = csv.DictReader(open(sys.argv[1], newline="", encoding="utf-8"))
print(next(row for row in rows if row["table"] == sys.argv[2])[sys.argv[3]])' "$TMP/page.csv" "$@"
}

a_file_of_the_first_release_opens() {
  report "$OLD" --csv "$TMP/page.csv"
  grep -q '<td>64 B at 2 k/s' "$TMP/page.html" || fail "the page lacks a step"
  jq '.flows = 16 | .configuration += {flows: 4, max_p99_us: 1e5}' "$OLD" >"$RESULT"
  report "$RESULT"
  grep -q 'source ports <b>4<.*max p99 <b>100 ms<.*flows <b>16<' "$TMP/page.html" || fail "raw setup"
  expect ".steps[0].round_trip_us.p99 == $(cell latency p99_us)" "$OLD"
}

a_label_stays_text() {
  local label
  for label in '=1+1' '+1' '-1' '@A1' $'\t=1' '007' '1/2' 1e5 Mar-1 '5 PM' '(5)' TRUE '#N/A'; do
    jq --arg text "$label" '.label = $text' "$OLD" >"$RESULT"
    report "$RESULT" --csv "$TMP/page.csv"
    [[ $(cell steps label) == "'$label" ]] || fail "$label became $(cell steps label)"
  done
  # A long one is cut between characters.
  jq '.label = "x" + "ç" * 600' "$OLD" >"$RESULT"
  report "$RESULT" --csv "$TMP/page.csv"
  [[ $(cell steps label) == x*ç ]] || fail "the long label became $(cell steps label)"
  label=$'<i>a,"b"\nç'
  jq --arg text "$label" '.label = $text | .error = $text | .configuration[$text] = $text |
    .steps[0].missed = [$text] | .steps[0].offered_per_s = $text' "$OLD" >"$RESULT"
  report "$RESULT" "$RESULT" --csv "$TMP/page.csv" --title "$label"
  [[ $(cell steps label) == "$label" ]] || fail "the label became $(cell steps label)"
  ! grep '<i>' "$TMP/page.html" || fail "text became markup"
}

a_regression_sets_the_exit_status() {
  expect_exit 0 "No regression" against '.steps[0].achieved_per_s *= 0.96'
  expect_exit 0 "No regression" against '.steps[0].round_trip_us.p99 /= 2'
  expect_exit 3 "at 1 k/s: rate went from" against '.steps[0].achieved_per_s *= 0.94'
  expect_exit 3 "p99 went from" against '.steps[1].round_trip_us.p99 *= 1.06'
  expect_exit 0 "No regression" against '.steps[1].round_trip_us.p99 *= 2' --compare rate,loss
  expect_exit 3 "loss went from 0%" against '.steps[0].answered -= 1'
  expect_exit 3 "no rate to compare" against 'del(.steps[1])'
  expect_exit 3 "no step and figure in common" against '.steps = []'
  expect_exit 3 "the other .rate" against '.configuration.command = "rate"'
  expect_exit 3 "the new run failed: cut off" against '.error = "cut off"'
  expect_exit 3 "the new run failed: .* arrived corrupt" against '.steps[0].corrupt = 1'
  expect_exit 3 "p99 leaves out the 50%" against '.steps[0].answered /= 2' --compare latency
  jq '.steps[] += {achieved_per_s: 0, answered: 0}' "$OLD" >"$RESULT"
  expect_exit 3 "nothing arrived" report "$RESULT" "$RESULT" --max-regression 5%
  expect_exit 1 'damaged: .steps.1..sent is of type string' against '.steps[1].sent = "x"'
  expect_exit 1 "damaged: key 'unsent' not found" against 'del(.steps[1].unsent)'
  expect_exit 2 "needs two files" report "$OLD" --max-regression 5%

  # A search of two sizes, whose headline is of the second.
  jq '.configuration.search = true | .steps += [.steps[] | .sizes[0].bytes = 4096] |
    .headline_step = 3' "$OLD" >"$TMP/search.json"
  OLD=$TMP/search.json expect_exit 0 "No regression" against '.steps[0].achieved_per_s /= 2'
  OLD=$TMP/search.json expect_exit 3 "64 B at its best: rate" against '.steps[1].missed = ["slow"]'

  curve() {
    jq --argjson losses "$1" '.configuration.command = "rfc2544" | .departures = [] |
      .interrupted = false | .results = [{sizes: .steps[0].sizes, missed: [], loss_curve:
        [$losses | to_entries[] | {load_percent: (100 - 10 * .key), loss_percent: .value}]}]' "$OLD"
  }
  curve '[9, 0, 0]' >"$TMP/good.json"
  curve '[9, 1, 0, 0]' >"$TMP/bad.json"
  expect_exit 3 "at 90%: loss went from 0%" report "$TMP"/{good,bad}.json --max-regression 5%
  expect_exit 0 "No regression" report "$TMP"/{bad,good}.json --max-regression 5%
  curve '[100, 100]' >"$RESULT"
  expect_exit 3 "nothing arrived" report "$RESULT" "$RESULT" --max-regression 5%
}

outsize_files_are_refused() {
  python3 -c 'print("[" * 1000000)' >"$RESULT"
  expect_exit 1 "more than 32 levels" report "$RESULT"
  python3 -c 'print([0] * 1000001)' >"$RESULT"
  expect_exit 1 "more than a million values" report "$RESULT"
  jq -n '[range(2000) | {key: tostring, value: 0}] | from_entries' >"$RESULT"
  expect_exit 1 "more than 1000 fields" report "$RESULT"
  expect_exit 1 "larger than 16 MiB" report /dev/zero
  jq '.label = "\"" + "[" * 100' "$OLD" >"$RESULT"
  report "$RESULT"
}

man_pages_and_completion_follow_the_help() {
  # shellcheck source=apps/manual/completion.bash
  source "$SKUA_SOURCE/apps/manual/completion.bash"
  # offers WANTED WORD...: completes the last word.
  offers() {
    COMP_WORDS=("${@:2}") COMP_CWORD=$(($# - 2))
    _skua_complete "$2" "${*: -1}" "${*: -2:1}"
    [[ ${COMPREPLY[*]} == "$1" ]] || fail "${*:2} offers '${COMPREPLY[*]}'"
  }
  offers "rate rfc2544 report" skua-perf r
  offers "--frame-size --flows" skua-perf packets --quiet --f
  offers "both one-way" skua-perf packets --direction ""
  offers "throughput" skua-perf rfc2544 --tests th
  offers "loss,latency" skua-perf rfc2544 --tests loss,la
  offers "rate" skua-perf report --compare r
  offers "" skua-perf packets --rate ""
  offers "json" skua-info --format = j
  offers "keygen keys" skua-info k
  offers "--add" skua-info keygen --a
  offers "--clear-text" skua-info 4242 --capture file --cl
  if command -v skua-blk >/dev/null; then
    offers "--direct --direct-volume" skua-blk serve --volume db = db.img --dir
    offers "" skua-blk serve --volume db =
  fi
  need help2man
  grep -qF 'frame\-size' "$SKUA_BUILD/apps/manual/skua-perf-packets.1" || fail "no option in the page"
  grep -A1 '^.SH EXAMPLES' "$SKUA_BUILD/apps/manual/skua-perf.1" | grep -x .nf ||
    fail "the examples run together"
}

"$1"
