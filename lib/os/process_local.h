// One object for each process, made at its first use and never destroyed.
//
// It stands in for a function-local static, which a forked child cannot trust: the child may
// inherit its guard or its mutex held by a thread that is not there. Here a child makes an object
// of its own, and never looks inside its parent's.

#ifndef SKUA_OS_PROCESS_LOCAL_H_
#define SKUA_OS_PROCESS_LOCAL_H_

#include <unistd.h>

#include <atomic>
#include <memory>

namespace skua::os {

// Define it constinit. Threads that come first at once may each make a T, and all but one go again.
template <typename T>
class ProcessLocal {
 public:
  T& Get() {
    const pid_t process = getpid();
    Owned* found = current_.load(std::memory_order_acquire);
    if (found != nullptr && found->process == process) return found->value;
    auto made = std::make_unique<Owned>(process, found);
    return (current_.compare_exchange_strong(found, made.get()) ? made.release() : found)->value;
  }

 private:
  struct Owned {
    Owned(pid_t process, const Owned* inherited) : process(process), inherited(inherited) {}

    const pid_t process;
    const Owned* const inherited;  // Kept in reach, so that no leak checker reports it.
    T value{};
  };

  std::atomic<Owned*> current_ = nullptr;
};

}  // namespace skua::os

#endif  // SKUA_OS_PROCESS_LOCAL_H_
