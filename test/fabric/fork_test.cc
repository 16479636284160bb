#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <future>

#include "fabric/rig.h"

namespace skua::test {
namespace {

// Touches all that a process shares: its workers, its listeners and its counters.
void OpenUseAndClose() {
  Node client("udp:lo", {.type = FI_EP_MSG});
  Node server("udp:lo", {.type = FI_EP_MSG});
  client.endpoint = client.OpenEndpoint();
  server.endpoint = Connect(client, client.endpoint, server, Listen(server));
  ExpectDelivery(client, server);
  EXPECT_GT(Counted("messages_received"), 0U);
}

// Returns the status of a child that runs `work`.
int InChild(const std::function<void()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(kPatienceMs / 1000);
    try {
      work();
    } catch (const std::exception& error) {
      ADD_FAILURE() << error.what();
    }
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

class Fork : public testing::Test {
  void SetUp() override {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    GTEST_SKIP() << "a sanitizer's own locks do not survive a fork among threads";
#endif
  }
};

TEST_F(Fork, AChildOpensItsOwnWhileThreadsOfTheParentOpenUseAndCloseTheirs) {
  OpenUseAndClose();
  void* const provider = dlopen("libskua-fi.so", RTLD_NOW | RTLD_NOLOAD);
  const auto count =
      reinterpret_cast<uint64_t (*)(const char*)>(dlsym(provider, "skua_fabric_counter"));
  std::atomic<bool> stop = false;
  const auto repeat = [&](const std::function<void()>& work) {
    return std::async(std::launch::async, [&stop, work] {
      while (!stop) work();
    });
  };
  std::future<void> opener = repeat(OpenUseAndClose);
  // This name is found first, so the thread spends most of its time under the process's lock.
  std::future<void> counter = repeat([&] { count("link_frames_sent"); });
  for (int round = 0; round < 100 && !HasFailure(); ++round) {
    EXPECT_EQ(InChild([&] { count("link_frames_sent"); }), 0) << "round " << round;
  }
  for (int round = 0; round < 5 && !HasFailure(); ++round) {
    EXPECT_EQ(InChild(OpenUseAndClose), 0) << "round " << round;
  }
  stop = true;
  opener.get();
  counter.get();
}

TEST_F(Fork, AChildCountsOnlyItsOwnTraffic) {
  OpenUseAndClose();
  EXPECT_EQ(InChild([] { EXPECT_EQ(Counted("messages_received"), 0U); }), 0);
}

}  // namespace
}  // namespace skua::test
