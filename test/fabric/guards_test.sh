#!/bin/bash
# Usage: guards_test.sh LIBRARY...
# Fails if a function of Skua's has a static that is initialised at its first call. A child that is
# forked during that call waits for ever on the static's guard. os::ProcessLocal has none.
set -euo pipefail

for library; do
  symbols=$(nm --demangle "$library")
  grep -q 'skua::worker::' <<<"$symbols" || { echo "SKIP: $library has no symbols" && exit 77; }
  if grep -E 'guard variable for skua::.*\)( const)?::' <<<"$symbols"; then
    echo "$library has the guards above" >&2
    exit 1
  fi
done
