// SPDK's messages, pollers and log, for C++.

#ifndef SKUA_APPS_SPDK_REACTOR_H_
#define SKUA_APPS_SPDK_REACTOR_H_

#include <skua/skua.h>
#include <spdk/thread.h>

#include <cstdint>
#include <functional>
#include <string>

namespace skua::spdk {

// Runs `task` later, on that thread.
void RunOn(spdk_thread* thread, std::function<void()> task);

// Writes "skua NAME: TEXT" to SPDK's log.
void Log(skua_log_level level, const std::string& name, const std::string& text);

// The `log` of Skua's options. `name` points to a std::string.
void LogForLibrary(void* name, skua_log_level level, const char* line);

// Calls a method on the SPDK thread that made it, and must be destroyed there. The method returns
// whether it had work, and may destroy the poller.
template <auto Method>
class Poller {
 public:
  template <typename Owner>
  Poller(Owner* owner, const char* name, uint64_t period_us = 0)
      : poller_(spdk_poller_register_named(
            [](void* self) -> int {
              return (static_cast<Owner*>(self)->*Method)() ? SPDK_POLLER_BUSY : SPDK_POLLER_IDLE;
            },
            owner, period_us, name)) {}
  Poller(const Poller&) = delete;
  Poller& operator=(const Poller&) = delete;
  ~Poller() { spdk_poller_unregister(&poller_); }

 private:
  spdk_poller* poller_;
};

}  // namespace skua::spdk

#endif  // SKUA_APPS_SPDK_REACTOR_H_
