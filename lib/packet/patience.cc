#include "packet/patience.h"

#include <algorithm>
#include <chrono>

namespace skua::packet {
namespace {

constexpr uint32_t kPacketsPerProbe = 512;
constexpr int kMostCredit = 16;
constexpr int kMostDebt = 16;
constexpr int kCreditForNeededProbe = 8;

// From 32 µs to 66 ms.
constexpr base::Duration kShortestPatience = std::chrono::microseconds(32);
constexpr uint8_t kHighestLevel = 12;

}  // namespace

uint16_t Patience::Earnings(uint32_t sent) {
  return static_cast<uint16_t>(sent / kPacketsPerProbe);
}

int Patience::Credit(uint32_t sent) const {
  return std::min(kMostCredit, credit_ + static_cast<uint16_t>(Earnings(sent) - counted_));
}

base::Duration Patience::wait() const {
  return level_ == 0 ? base::Duration() : kShortestPatience * (1U << (level_ - 1U));
}

bool Patience::PayForProbe(uint32_t sent) {
  const int credit = Credit(sent);
  if (credit == kMostCredit) level_ = 0;  // The host has been on time for long.
  counted_ = Earnings(sent);
  credit_ = static_cast<int8_t>(std::max(credit - 1, -kMostDebt));
  return credit > 0;
}

void Patience::OnNeededProbe() {
  credit_ =
      static_cast<int8_t>(std::min(std::max<int>(credit_, 0) + kCreditForNeededProbe, kMostCredit));
  level_ = 0;
}

void Patience::OnEarlyProbe(base::Duration answered_after) {
  // Stalls vary widely, and a peer that sends little can afford few lessons.
  const base::Duration wanted =
      std::max<base::Duration>(4 * answered_after, std::chrono::milliseconds(1));
  while (wait() < wanted && level_ < kHighestLevel) ++level_;
}

void Patience::Double() { level_ = std::min<uint8_t>(level_ + 1, kHighestLevel); }

void SharedPatience::OnSilence(uint32_t connection, uint32_t sent) {
  if (std::ranges::find(latest_, connection) != latest_.end()) return;
  std::shift_right(latest_.begin(), latest_.end(), 1);
  latest_.front() = connection;
  if (!patience_.PayForProbe(sent)) patience_.Double();
}

}  // namespace skua::packet
