#include "os/process_local.h"

#include <gtest/gtest.h>
#include <sys/wait.h>

#include <array>
#include <future>
#include <mutex>

namespace skua::os {
namespace {

struct Shared {
  std::mutex mutex;
  int number = 0;
};

TEST(ProcessLocal, ThreadsThatComeAtOnceGetTheSameObject) {
  static constinit ProcessLocal<Shared> shared;
  std::array<std::future<Shared*>, 8> threads;
  for (auto& thread : threads)
    thread = std::async(std::launch::async, [] { return &shared.Get(); });
  for (auto& thread : threads) EXPECT_EQ(thread.get(), &shared.Get());
}

TEST(ProcessLocal, AChildGetsANewOneEvenIfTheParentsIsLocked) {
  static constinit ProcessLocal<Shared> shared;
  const std::lock_guard lock(shared.Get().mutex);
  shared.Get().number = 7;
  const pid_t child = fork();
  if (child == 0) _exit(shared.Get().mutex.try_lock() && shared.Get().number == 0 ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(shared.Get().number, 7);
}

}  // namespace
}  // namespace skua::os
