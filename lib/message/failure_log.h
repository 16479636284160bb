// Why peers have failed lately, for a program that asks after it has seen the error.

#ifndef SKUA_MESSAGE_FAILURE_LOG_H_
#define SKUA_MESSAGE_FAILURE_LOG_H_

#include <skua/address.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <utility>

#include "base/best_effort.h"
#include "base/hash_table.h"
#include "packet/diagnosis.h"

namespace skua::message {

class FailureLog {
 public:
  static constexpr size_t kMostFailures = 4096;

  // With no memory, the program is told less.
  void Add(Address peer, const packet::Diagnosis& diagnosis) {
    latest_.erase(peer);
    base::BestEffort([&] {
      failures_.emplace_back(peer, diagnosis);
      latest_[peer] = &failures_.back().second;
    });
    if (failures_.size() <= kMostFailures) return;
    const auto& [oldest_peer, oldest] = failures_.front();
    if (Find(oldest_peer) == &oldest) latest_.erase(oldest_peer);
    failures_.pop_front();
  }

  // Null if none is remembered.
  const packet::Diagnosis* Find(Address peer) const {
    const auto found = latest_.find(peer);
    return found != latest_.end() ? found->second : nullptr;
  }

 private:
  std::deque<std::pair<Address, packet::Diagnosis>> failures_;
  base::HashMap<Address, const packet::Diagnosis*> latest_;
};

}  // namespace skua::message

#endif  // SKUA_MESSAGE_FAILURE_LOG_H_
