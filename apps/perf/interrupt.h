// Ctrl-C asks the run to end and report. A second one ends the process at once.

#ifndef SKUA_APPS_PERF_INTERRUPT_H_
#define SKUA_APPS_PERF_INTERRUPT_H_

#include <atomic>
#include <csignal>

namespace skua::perf {

inline std::atomic<bool> interrupted = false;

inline void CatchInterrupts() {
  struct sigaction action = {};
  action.sa_handler = [](int) { interrupted = true; };
  action.sa_flags = SA_RESTART;
  sigaction(SIGTERM, &action, nullptr);
  action.sa_flags |= SA_RESETHAND;
  sigaction(SIGINT, &action, nullptr);
}

}  // namespace skua::perf

#endif  // SKUA_APPS_PERF_INTERRUPT_H_
