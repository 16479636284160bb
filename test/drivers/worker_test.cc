// The public API on two devices that reach each other, SKUA_TEST_NEAR and SKUA_TEST_FAR. The
// scripts that start a guest run it there.

#include <gtest/gtest.h>
#include <skua/worker.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

namespace skua {
namespace {

using namespace std::chrono_literals;

uint64_t Counted(const Worker& worker, std::string_view name) {
  const WorkerReport report = worker.Report(0);
  return std::ranges::find(report.readings, name, &Reading::name)->value;
}

// Polls both until each has taken that many completions, all successful.
void Finish(Worker& one, size_t of_one, Worker& other, size_t of_other) {
  const auto deadline = std::chrono::steady_clock::now() + 60s;
  std::array<std::pair<Worker*, size_t>, 2> waits = {{{&one, of_one}, {&other, of_other}}};
  while (waits[0].second + waits[1].second != 0) {
    ASSERT_LT(std::chrono::steady_clock::now(), deadline);
    for (auto& [worker, count] : waits) {
      worker->Poll();
      for (Completion done; count != 0 && worker->TakeCompletions({&done, 1}) == 1; --count) {
        ASSERT_EQ(done.error, Error::kNone) << Describe(done.error);
      }
    }
  }
}

Worker OpenOn(const std::string& device) {
  return Worker::Open({.device = device, .settings = {.linger = 0ms}}).value();
}

class OnDevices : public testing::Test {
 protected:
  void SetUp() override {
    const char* near = secure_getenv("SKUA_TEST_NEAR");
    const char* far = secure_getenv("SKUA_TEST_FAR");
    if (near == nullptr || far == nullptr) GTEST_SKIP() << "needs SKUA_TEST_NEAR and SKUA_TEST_FAR";
    near_ = std::string(near) + ",local=0";
    far_ = std::string(far) + ",local=0";
  }

  std::string near_;
  std::string far_;
};

TEST_F(OnDevices, OneWorkerPollsMemifAndTheDeviceInOneLoop) {
  if (!ProbeDriver("memif").ok()) GTEST_SKIP() << "built without DPDK";
  const std::string memif = "memif:loop" + std::to_string(getpid());
  Worker both = OpenOn(memif + ",side=1");
  Worker far = OpenOn(memif + ",side=2");
  std::array<Endpoint, 2> ours = {both.OpenEndpoint().value(),
                                  both.OpenEndpoint({.device = near_}).value()};
  std::array<Endpoint, 2> theirs = {far.OpenEndpoint().value(),
                                    far.OpenEndpoint({.device = far_}).value()};
  for (const size_t size : {8, 5000, 300000}) {
    std::array<std::string, 2> sent = {std::string(size, 'd'), std::string(size, 'v')};
    std::array<std::string, 2> received = {std::string(size, ' '), std::string(size, ' ')};
    for (size_t i = 0; i < 2; ++i) {
      const iovec from{sent[i].data(), size};
      const iovec to{received[i].data(), size};
      ASSERT_EQ(ours[i].Receive({&to, 1}), Error::kNone);
      ASSERT_EQ(theirs[i].Send(ours[i].address(), {&from, 1}), Error::kNone);
    }
    ASSERT_NO_FATAL_FAILURE(Finish(both, 2, far, 2));
    EXPECT_TRUE(received == sent);
  }
}

TEST_F(OnDevices, AZeroCopySendSurvivesLossAndAnOverwriteRightAfterItEnds) {
  Worker sender = OpenOn(near_ + ",loss=3%,seed=1");
  Worker receiver = OpenOn(far_ + ",loss=3%,seed=2");
  Endpoint from = sender.OpenEndpoint().value();
  Endpoint to = receiver.OpenEndpoint().value();
  std::vector<std::byte> source(200000);
  std::vector<std::byte> target = source;
  const Region region = sender.Register(source, {}).value();
  const iovec out{source.data(), source.size()};
  const iovec in{target.data(), target.size()};
  for (uint8_t round = 1; round <= 10; ++round) {
    std::ranges::fill(source, std::byte{round});
    ASSERT_EQ(to.Receive({&in, 1}), Error::kNone);
    ASSERT_EQ(from.Send(to.address(), {&out, 1}), Error::kNone);
    ASSERT_NO_FATAL_FAILURE(Finish(sender, 1, receiver, 0));
    std::ranges::fill(source, std::byte{0});
    ASSERT_NO_FATAL_FAILURE(Finish(sender, 0, receiver, 1));
    ASSERT_EQ(std::ranges::count(target, std::byte{round}), std::ssize(target));
  }
  EXPECT_GT(Counted(sender, "link_zero_copy_frames"), 100U);
  EXPECT_GT(Counted(sender, "packets_resent"), 0U);
  // The checksum would have hidden a frame that changed on its way out.
  EXPECT_EQ(Counted(receiver, "drop_checksum"), 0U);
}

}  // namespace
}  // namespace skua
