#include "dpdk/handoff_ring.h"

#include <array>
#include <atomic>
#include <thread>
#include <vector>

#include "drivers/dpdk/station.h"

namespace skua::test {
namespace {

using Item = dpdk::HandoffRing::Item;

// Its size and its bytes follow from its number.
std::vector<std::byte> PayloadOf(uint16_t number) {
  return std::vector<std::byte>(number * 37U % 1500, static_cast<std::byte>(number));
}

bool Push(dpdk::HandoffRing& ring, uint16_t writer, uint16_t number) {
  return ring.Push({{.payload = PayloadOf(number), .source_port = writer, .port = number}});
}

bool IsIntact(const Item& item) {
  return std::ranges::equal(item.about.payload, PayloadOf(item.about.port));
}

TEST(HandoffRing, KeepsEachWritersOrderAndWakesItsReader) {
  constexpr uint16_t kWriters = 4;
  constexpr uint16_t kEach = 10'000;
  const auto ring = *dpdk::HandoffRing::Create();
  std::vector<std::jthread> writers;
  for (uint16_t writer = 0; writer < kWriters; ++writer) {
    writers.emplace_back([&ring, writer](const std::stop_token& stop) {
      for (uint16_t number = 0; number < kEach && !stop.stop_requested();) {
        Push(*ring, writer, number) ? void(++number) : std::this_thread::yield();
      }
    });
  }
  std::array<uint16_t, kWriters> next{};
  for (size_t left = size_t{kWriters} * kEach; left != 0; ring->Recycle()) {
    ring->BeginSleep();
    ASSERT_TRUE(!ring->empty() || BecomesReadable(ring->descriptor(), 20'000));
    ring->EndSleep();
    for (Item item; ring->Take(item); --left) {
      ASSERT_EQ(item.about.port, next.at(item.about.source_port)++);
      ASSERT_TRUE(IsIntact(item));
    }
  }
  writers.clear();
  ring->BeginSleep();
  ring->EndSleep();
  EXPECT_FALSE(BecomesReadable(ring->descriptor(), 0));
}

TEST(HandoffRing, RefusesWhatAStalledReaderHasNoRoomForAndServesTheNext) {
  const auto ring = *dpdk::HandoffRing::Create();
  for (int lap = 0; lap < 3; ++lap) {
    uint16_t pushed = 0;
    while (Push(*ring, 0, pushed)) ++pushed;
    EXPECT_GT(pushed, 2000);
    Item item;
    for (uint16_t number = 0; number < pushed / 2; ++number) {
      ASSERT_TRUE(ring->Take(item) && item.about.port == number && IsIntact(item));
    }
    ring->Clear();
    EXPECT_TRUE(ring->empty());
  }
}

}  // namespace
}  // namespace skua::test
