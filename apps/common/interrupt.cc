#include "common/interrupt.h"

#include <sys/eventfd.h>

#include <atomic>
#include <csignal>

namespace skua::apps {
namespace {

std::atomic<bool> interrupted = false;
std::atomic<int> interrupt_descriptor = -1;

}  // namespace

int CatchInterrupts() {
  interrupt_descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  struct sigaction action = {};
  action.sa_handler = [](int) {
    interrupted = true;
    eventfd_write(interrupt_descriptor, 1);
  };
  action.sa_flags = SA_RESTART;
  // `timeout` and launchers send this one twice.
  sigaction(SIGTERM, &action, nullptr);
  // What nohup has arranged stays so.
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) sigaction(SIGHUP, &action, nullptr);
  action.sa_flags |= static_cast<int>(SA_RESETHAND);
  sigaction(SIGINT, &action, nullptr);
  return interrupt_descriptor;
}

bool IsInterrupted() { return interrupted.load(std::memory_order_relaxed); }

}  // namespace skua::apps
