#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/indexed_pool.h"
#include "base/intrusive_list.h"
#include "base/pointer_table.h"
#include "base/random.h"
#include "base/ring.h"
#include "base/size_class_pool.h"

namespace skua::base {
namespace {

struct Second;
struct Letter : ListNode<Letter>, ListNode<Second> {
  explicit Letter(char letter) : value(letter) {}
  char value;
};

template <typename Tag>
std::string Spell(const List<Letter, Tag>& list) {
  std::string text;
  for (const Letter& letter : list) text += letter.value;
  return text;
}

TEST(List, KeepsItsOrderThroughEveryEdit) {
  Letter a('a');
  Letter b('b');
  Letter c('c');
  Letter d('d');
  List<Letter> list;
  List<Letter> other;
  EXPECT_EQ(list.PopFront(), nullptr);
  list.PushBack(a);
  list.Add(b);
  list.PushBack(c);
  list.Add(a);
  EXPECT_EQ(list.Count(), 3U);
  list.Splice(other);
  other.PushBack(d);
  list.Splice(other);
  EXPECT_EQ(Spell(list), "abcd");
  EXPECT_TRUE(other.empty());
  EXPECT_EQ(list.back(), &d);
  EXPECT_EQ(list.After(a), &b);
  EXPECT_EQ(list.After(d), nullptr);
  for (Letter& letter : list) {
    if (letter.value % 2 == 0) List<Letter>::Remove(letter);
  }
  EXPECT_EQ(list.PopFront(), &a);
  EXPECT_EQ(Spell(list), "c");
}

TEST(List, ElementsAndListsMayDieInAnyOrder) {
  Letter a('a');
  List<Letter, Second> second;
  second.PushBack(a);
  {
    List<Letter> first;
    first.PushBack(a);
    Letter b('b');
    second.PushBack(b);
    EXPECT_EQ(Spell(second), "ab");
  }
  EXPECT_FALSE(List<Letter>::IsLinked(a));
  EXPECT_EQ(Spell(second), "a");
}

TEST(IndexedPool, FindsTheLiveAndNothingElse) {
  IndexedPool<uint64_t> pool;
  std::map<uint64_t, uint64_t*> live;
  std::vector<uint64_t> stale = {0, 1, uint64_t{1} << 32U | 100000, UINT64_MAX};
  Random random(1);
  for (int step = 0; step < 5000; ++step) {
    if (live.empty() || random.Chance(0.55)) {
      uint64_t& object = pool.Create();
      object = IndexedPool<uint64_t>::HandleOf(object);
      ASSERT_TRUE(live.emplace(object, &object).second);
    } else {
      const auto victim = std::next(live.begin(), static_cast<int>(random.Below(live.size())));
      pool.Destroy(*victim->second);
      // The handle that a free slot's generation would give must find nothing either.
      stale.insert(stale.end(), {victim->first, victim->first + (uint64_t{1} << 32U)});
      live.erase(victim);
    }
  }
  EXPECT_EQ(pool.in_use(), live.size());
  for (const uint64_t handle : stale) ASSERT_EQ(pool.Find(handle), nullptr);
  for (const auto& [handle, object] : live) ASSERT_EQ(pool.Find(handle), object);
  pool.ForEach([&](uint64_t& object) {
    EXPECT_EQ(live.erase(object), 1U);
    pool.Destroy(object);
  });
  EXPECT_TRUE(live.empty());
  EXPECT_EQ(pool.in_use(), 0U);
}

TEST(IndexedPool, RunsDestructorsAndReusesTheSlot) {
  const auto shared = std::make_shared<int>();
  IndexedPool<std::shared_ptr<int>> pool;
  std::shared_ptr<int>* first = &pool.Create(shared);
  EXPECT_EQ(shared.use_count(), 2);
  pool.Destroy(*first);
  EXPECT_EQ(shared.use_count(), 1);
  std::shared_ptr<int>& second = pool.Create();
  EXPECT_EQ(&second, first);
  pool.Destroy(second);
}

TEST(SizeClassPool, ChargesTheClassAndKeepsBlocksApart) {
  SizeClassPool pool;
  std::vector<SizeClassPool::Block> blocks;
  size_t charged = 0;
  for (const auto& [size, cost] : std::map<size_t, size_t>{
           {0, 0}, {1, 256}, {256, 256}, {257, 512}, {5000, 8192}, {8192, 8192}, {8193, 8193}}) {
    for (int copy = 0; copy < 70; ++copy) {
      blocks.push_back(pool.Allocate(size));
      std::ranges::fill(blocks.back().bytes(), static_cast<std::byte>(blocks.size() - 1));
      ASSERT_EQ(blocks.back().size(), size);
      ASSERT_EQ(pool.bytes_in_use(), charged += cost);
    }
  }
  for (size_t i = 0; i < blocks.size(); ++i) {
    ASSERT_EQ(std::ranges::count(blocks[i].bytes(), static_cast<std::byte>(i)),
              std::ssize(blocks[i].bytes()));
  }
  blocks.clear();
  EXPECT_EQ(pool.bytes_in_use(), 0U);
  pool.Trim();
  EXPECT_EQ(pool.bytes_cached(), 0U);
}

TEST(SizeClassPool, CachesClassesButNotLargerBlocks) {
  SizeClassPool pool;
  pool.Allocate(100000);
  EXPECT_EQ(pool.bytes_cached(), 0U);
  const std::byte* first = pool.Allocate(300).data();
  EXPECT_GT(pool.bytes_cached(), 512U);
  SizeClassPool::Block block = pool.Allocate(400);
  EXPECT_EQ(block.data(), first);
  block = {};
  EXPECT_EQ(pool.bytes_in_use(), 0U);
}

#ifdef __SANITIZE_ADDRESS__
TEST(PoolDeathTest, AddressSanitizerSeesAUseAfterRelease) {
  SizeClassPool blocks;
  volatile std::byte* released = blocks.Allocate(300).data();
  EXPECT_DEATH(*released = std::byte(), "use-after-poison");
  IndexedPool<uint64_t> objects;
  uint64_t& object = objects.Create();
  objects.Destroy(object);
  EXPECT_DEATH(static_cast<volatile uint64_t&>(object) = 1, "use-after-poison");
}
#endif

TEST(Ring, ElementsKeepTheirIndexesAcrossGrowthAndTheWrap) {
  Ring<uint32_t> ring;
  ring.Start(UINT32_MAX - 20);
  for (int round = 0; round < 100; ++round) {
    for (int i = 0; i < 3; ++i) {
      ring.Reserve();
      const uint32_t index = ring.tail();
      ring.Push() = ~index;
    }
    ring.Pop();
    for (uint32_t index = ring.head(); index != ring.tail(); ++index)
      ASSERT_EQ(ring[index], ~index);
  }
  EXPECT_EQ(ring.size(), 200U);
  ring.Truncate(ring.head());
  ring.Shrink();
  EXPECT_TRUE(ring.empty() && ring.full());
}

uint64_t Itself(const uint64_t& key) { return key; }

TEST(PointerTable, FindsExactlyWhatItHoldsThroughRandomEdits) {
  std::vector<uint64_t> keys(300);
  for (size_t i = 0; i < keys.size(); ++i) keys[i] = i << 16U;
  std::vector<bool> held(keys.size());
  PointerTable<uint64_t, &Itself> table(7);
  Random random(1);
  for (int edit = 0; edit < 5000; ++edit) {
    const size_t i = random.Below(keys.size());
    ASSERT_EQ(table.Find(keys[i]), held[i] ? &keys[i] : nullptr);
    const bool insert = !held[i] && random.Chance(0.8);
    insert ? table.Insert(keys[i]) : table.Erase(keys[i]);
    held[i] = insert;
    table.CheckInvariants();
  }
  auto left = static_cast<size_t>(std::ranges::count(held, true));
  EXPECT_EQ(table.size(), left);
  table.EraseEach([&](uint64_t& key) {
    table.Erase(key);
    --left;
  });
  EXPECT_EQ(left, 0U);
}

}  // namespace
}  // namespace skua::base
