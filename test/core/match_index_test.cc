// The indexes of posted receives and of unexpected messages give what a search of a list would, at
// depths and with numbers of masks that the random workload does not reach.

#include <gtest/gtest.h>

#include <deque>
#include <list>

#include "base/random.h"
#include "message/match/posted_index.h"
#include "message/match/unexpected_index.h"

namespace skua::test {
namespace {

using message::Label;
using message::Pattern;

// Each seed has its own number of tags, sources and masks, and its own depth.
class Dice {
 public:
  explicit Dice(uint64_t seed) : random_(seed) {}

  uint64_t Below(uint64_t bound) { return random_.Below(bound); }
  bool Chance(double probability) { return random_.Chance(probability); }

  // Whether the queue is to grow at this step. It fills, hovers and empties, twice.
  bool Grows(size_t step) {
    const size_t phase = step / depth_ % 3;
    return Chance(phase == 0 ? 0.98 : phase == 1 ? 0.5 : 0.05);
  }
  size_t steps() const { return 6 * depth_; }

  Label AnyLabel() {
    const bool tagged = Chance(0.9);
    return {AnySource(), tagged ? fixed_bits_ | Below(tags_) : 0, tagged};
  }

  Pattern AnyPattern() {
    const Label label = AnyLabel();
    const uint64_t mask = Below(masks_);
    const uint64_t ignore = mask == 1 ? UINT64_MAX : mask | (Chance(0.3) ? uint64_t{3} << 62U : 0);
    return {.tag = label.tagged ? label.tag ^ (Chance(0.1) ? uint64_t{1} << 63U : 0) : 0,
            .ignore = label.tagged ? ignore : 0,
            .source = Chance(0.5) ? label.source : Address(),
            .tagged = label.tagged};
  }

 private:
  Address AnySource() { return Address::FromIpv4(1 + static_cast<uint32_t>(Below(sources_)), 9); }

  base::Random random_;
  const uint64_t tags_ = uint64_t{1} << Below(12);
  const uint64_t fixed_bits_ = Below(4) << 62U;
  const uint64_t sources_ = 1 + Below(4);
  const uint64_t masks_ = 1 + Below(Chance(0.5) ? 3 : 40);
  const size_t depth_ = Chance(0.3) ? message::kMaxUnindexed + 300 : 5 + Below(100);
};

void* ContextOf(uint64_t number) { return reinterpret_cast<void*>(number); }

void ComparePostedWithAList(uint64_t seed) {
  struct Entry {
    Pattern pattern;
    void* context;
    std::byte* buffer;  // Tells apart those with one context.
  };
  Dice dice(seed);
  message::PostedPool pool;
  message::PostedIndex index(pool);
  std::list<Entry> list;
  std::vector<std::byte> memory(dice.steps());
  const auto take = [&](message::Posted* posted) -> std::byte* {
    if (posted == nullptr) return nullptr;
    std::byte* buffer = posted->buffers.first();
    index.Remove(*posted);
    pool.Destroy(*posted);
    return buffer;
  };
  const auto expect_first = [&](auto predicate, const std::byte* taken) {
    const auto first = std::ranges::find_if(list, predicate);
    EXPECT_EQ(taken, first != list.end() ? first->buffer : nullptr);
    if (first != list.end()) list.erase(first);
  };
  for (size_t step = 0; step < dice.steps() && !testing::Test::HasFailure(); ++step) {
    void* context = ContextOf(dice.Below(dice.steps() / 8));
    const Label label = dice.AnyLabel();
    const auto matches = [&](const Entry& entry) { return entry.pattern.Matches(label); };
    if (dice.Grows(step)) {
      list.push_back({dice.AnyPattern(), context, &memory[step]});
      index.MakeRoom();
      index.Push() = {list.back().pattern, context, &memory[step], 1, false};
    } else if (dice.Chance(0.2)) {
      expect_first([&](const Entry& entry) { return entry.context == context; },
                   take(index.FindByContext(context)));
    } else if (dice.Chance(0.3)) {
      EXPECT_EQ(index.TakePlain(label, 2), nullptr) << "it is too small";
      expect_first(matches, take(index.Find(label)));
    } else {
      const message::PlainReceive* plain = index.TakePlain(label, 1);
      expect_first(matches, plain != nullptr ? plain->buffer : nullptr);
    }
    if (step % 16 == 0) index.CheckInvariants();
  }
  EXPECT_EQ(index.size(), list.size());
  const auto any = [](const Entry&) { return true; };
  index.EndAll([&](message::Posted& posted) { expect_first(any, take(&posted)); },
               [&](const message::PlainReceive& plain) { expect_first(any, plain.buffer); });
}

void CompareUnexpectedWithAList(uint64_t seed) {
  Dice dice(seed);
  message::MaskLinkPool pool;
  message::UnexpectedIndex index(pool);
  std::deque<message::Unexpected> messages;
  std::list<message::Unexpected*> list;
  std::vector<message::Unexpected*> claimed;
  for (size_t step = 0; step < dice.steps() && !testing::Test::HasFailure(); ++step) {
    if (step % 16 == 0) index.CheckInvariants();
    if (dice.Grows(step)) {
      list.push_back(&messages.emplace_back(message::Envelope{.label = dice.AnyLabel()}));
      index.Insert(messages.back());
      continue;
    }
    const Pattern pattern = dice.AnyPattern();
    const auto first = std::ranges::find_if(
        list, [&](const message::Unexpected* one) { return pattern.Matches(one->envelope.label); });
    message::Unexpected* found = index.Find(pattern);
    EXPECT_EQ(found, first != list.end() ? *first : nullptr);
    if (first == list.end() || dice.Chance(0.1)) continue;
    if (dice.Chance(0.2)) {
      index.Claim(**first, claimed.emplace_back(*first));
    } else {
      index.Remove(**first);
    }
    list.erase(first);
  }
  for (message::Unexpected* one : claimed) EXPECT_EQ(index.FindClaimed(one), one);
  EXPECT_EQ(index.FindClaimed(&list), nullptr);
  size_t left = 0;
  index.ForEach([&](message::Unexpected& one) {
    index.Remove(one);
    ++left;
  });
  EXPECT_EQ(left, list.size() + claimed.size());
  EXPECT_EQ(pool.in_use(), 0U);
}

TEST(MatchIndex, AMessageOrACancelTakesTheReceiveThatAListWouldGive) {
  for (uint64_t seed = 1; seed <= 40 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    ComparePostedWithAList(seed);
  }
}

TEST(MatchIndex, AReceiveFindsTheMessageThatAListWouldGive) {
  for (uint64_t seed = 1; seed <= 40 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    CompareUnexpectedWithAList(seed);
  }
}

}  // namespace
}  // namespace skua::test
