#!/bin/bash
# embed.sh NAME FILE: prints C that defines NAME as the bytes of FILE, and NAME_bytes as their count.
set -euo pipefail

echo '#pragma GCC visibility push(hidden)'
echo "const unsigned char $1[] = {"
od -An -v -tu1 "$2" | sed 's/[0-9][0-9]*/&,/g'
echo '};'
echo "const unsigned long $1_bytes = sizeof $1;"
