#!/bin/bash
# The driver contract between two processes on a memif wire.
# shellcheck source=test/system/lib.sh
source "$(dirname "$0")/lib.sh"

SKUA_TEST_NEAR=memif:wire,dir=$TMP SKUA_TEST_FAR_PREFIX='' \
  "$SKUA_BUILD/test/drivers/contract_test" --gtest_brief=1
