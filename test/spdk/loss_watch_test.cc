#include "spdk/bdev/loss_watch.h"

#include <gtest/gtest.h>

namespace skua::spdk {
namespace {

bool Flush(LossWatch& watch, std::optional<uint64_t> epoch) {
  return watch.EndFlush(watch.BeginFlush(), epoch);
}

TEST(LossWatch, ANewEpochHarmsNothingThatWasFlushed) {
  LossWatch watch;
  EXPECT_TRUE(Flush(watch, 1));
  watch.Wrote(1);
  EXPECT_TRUE(Flush(watch, 1));
  EXPECT_TRUE(Flush(watch, 2));
}

TEST(LossWatch, ALossFailsOneFlush) {
  LossWatch watch;
  watch.Wrote(1);
  watch.Wrote(2);
  EXPECT_FALSE(Flush(watch, 2));
  EXPECT_TRUE(Flush(watch, 2));
}

TEST(LossWatch, AFlushDoesNotCoverAWriteThatEndsAfterItBegins) {
  LossWatch watch;
  watch.Wrote(1);
  const uint64_t flush = watch.BeginFlush();
  watch.Wrote(1);
  EXPECT_TRUE(watch.EndFlush(flush, 1));
  EXPECT_FALSE(Flush(watch, 2));
}

TEST(LossWatch, ALateAnswerIsNotBlamedForLaterWrites) {
  LossWatch watch;
  const uint64_t flush = watch.BeginFlush();
  watch.Wrote(2);
  EXPECT_TRUE(watch.EndFlush(flush, 1));
  EXPECT_TRUE(Flush(watch, 2));
}

TEST(LossWatch, FlushesThatOverlapAllFailInEitherOrder) {
  for (const bool reversed : {false, true}) {
    LossWatch watch;
    watch.Wrote(1);
    const uint64_t flushes[] = {watch.BeginFlush(), watch.BeginFlush()};
    EXPECT_FALSE(watch.EndFlush(flushes[reversed], 2));
    EXPECT_FALSE(watch.EndFlush(flushes[!reversed], 2));
    EXPECT_TRUE(Flush(watch, 2));
  }
}

TEST(LossWatch, AFlushThatNeverArrivesCoversNothing) {
  LossWatch watch;
  watch.Wrote(1);
  watch.BeginFlush();
  EXPECT_FALSE(Flush(watch, 2));
}

TEST(LossWatch, AFlushThatTheTargetFailsHasReportedTheLoss) {
  LossWatch watch;
  watch.Wrote(1);
  EXPECT_FALSE(Flush(watch, std::nullopt));
  EXPECT_TRUE(Flush(watch, 2));
}

}  // namespace
}  // namespace skua::spdk
