#include "spdk/reactor.h"

#include <spdk/log.h>

#include <memory>
#include <utility>

namespace skua::spdk {

void RunOn(spdk_thread* thread, std::function<void()> task) {
  using Task = std::function<void()>;
  const auto run = [](void* sent) { (*std::unique_ptr<Task>(static_cast<Task*>(sent)))(); };
  if (spdk_thread_send_msg(thread, run, new Task(std::move(task))) != 0) {
    Log(SKUA_LOG_ERROR, spdk_thread_get_name(thread),
        "SPDK dropped a message, so a command will not end: raise --msg-mempool-size");
  }
}

void Log(skua_log_level level, const std::string& name, const std::string& text) {
  const spdk_log_level theirs = level == SKUA_LOG_ERROR     ? SPDK_LOG_ERROR
                                : level == SKUA_LOG_WARNING ? SPDK_LOG_WARN
                                                            : SPDK_LOG_NOTICE;
  spdk_log(theirs, nullptr, 0, nullptr, "skua %s: %s\n", name.c_str(), text.c_str());
}

void LogForLibrary(void* name, skua_log_level level, const char* line) {
  Log(level, *static_cast<const std::string*>(name), line);
}

}  // namespace skua::spdk
