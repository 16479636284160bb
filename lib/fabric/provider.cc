#include "fabric/provider.h"

#include <rdma/providers/fi_log.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdio>

#include "fabric/errors.h"

namespace skua::fabric {
namespace {

// Strangers can cause lines about peers, so a process tells eight at once, and then one in 10 s.
bool MayTellOfPeer() {
  constexpr int64_t kIntervalSeconds = 10;
  constexpr int64_t kBurst = 8;
  static constinit std::atomic<int64_t> paid_until = 0;
  const int64_t now =
      std::chrono::floor<std::chrono::seconds>(std::chrono::steady_clock::now().time_since_epoch())
          .count();
  for (int64_t paid = paid_until; paid <= now + (kBurst - 1) * kIntervalSeconds;) {
    if (paid_until.compare_exchange_weak(paid, std::max(paid, now) + kIntervalSeconds)) return true;
  }
  return false;
}

}  // namespace

fi_provider& Provider() {
  static constinit fi_provider provider = {
      .version = FI_VERSION(SKUA_VERSION_MAJOR, SKUA_VERSION_MINOR), .name = "skua", .cleanup = [] {
      }};
  return provider;
}

void Log(LogLevel level, std::string_view text) {
  const fi_log_level theirs = level == LogLevel::kInfo ? FI_LOG_INFO : FI_LOG_WARN;
  if (fi_log_enabled(&Provider(), theirs, FI_LOG_DOMAIN) == 0) return;
  fi_log(&Provider(), theirs, FI_LOG_DOMAIN, "skua", 0, "%.*s\n", static_cast<int>(text.size()),
         text.data());
}

void Tell(std::string_view text) {
  if (fi_log_enabled(&Provider(), FI_LOG_WARN, FI_LOG_DOMAIN) != 0) {
    Log(LogLevel::kError, text);
  } else {
    std::fprintf(stderr, "skua: %.*s\n", static_cast<int>(text.size()), text.data());
  }
}

// A log hook is given no topic, so this goes by the words.
void LogForWorker(LogLevel level, std::string_view text) {
  static std::atomic<bool> has_told_of_speed = false;
  if (text.find("which is slower") != std::string_view::npos && !has_told_of_speed.exchange(true)) {
    return Tell(text);
  }
  const bool is_of_keys = level != LogLevel::kInfo && text.find(" key") != std::string_view::npos;
  is_of_keys && (!text.starts_with("peer ") || MayTellOfPeer()) ? Tell(text) : Log(level, text);
}

int Complain(const absl::Status& status) {
  Tell({status.message().data(), status.message().size()});
  return -ErrorCode(status);
}

int ComplainOfMemory() {
  Tell("out of memory: see ulimit -v and the limit of this control group");
  return -FI_ENOMEM;
}

}  // namespace skua::fabric
