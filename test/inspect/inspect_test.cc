// Inspection and capture, of this very process from a second thread.

#include <dlfcn.h>
#include <gtest/gtest.h>
#include <poll.h>
#include <skua/inspect.h>
#include <skua/worker.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <future>
#include <set>

namespace skua {
namespace {

using namespace std::chrono_literals;

uint64_t ValueOf(const std::vector<Reading>& readings, std::string_view name) {
  const auto found = std::ranges::find(readings, name, &Reading::name);
  EXPECT_NE(found, readings.end()) << name;
  return found == readings.end() ? 0 : found->value;
}

struct CapturedFrame {
  uint32_t interface;
  uint32_t captured_bytes;
  uint32_t bytes;
  uint16_t source_port;
  std::string payload;
};

// Fails the test unless the file is a whole number of well-framed blocks.
std::vector<CapturedFrame> ReadCapture(int file) {
  std::string text(lseek(file, 0, SEEK_END), '\0');
  EXPECT_EQ(pread(file, text.data(), text.size(), 0), std::ssize(text));
  const auto word = [&](size_t at) {
    uint32_t value = 0;
    text.copy(reinterpret_cast<char*>(&value), sizeof value, at);
    return value;
  };
  EXPECT_EQ(word(8), 0x1a2b3c4dU);
  std::vector<CapturedFrame> frames;
  for (size_t at = 0; at < text.size(); at += word(at + 4)) {
    const uint32_t length = word(at + 4);
    if (length < 12 || at + length > text.size() || word(at + length - 4) != length) {
      ADD_FAILURE() << "a broken block at " << at;
      break;
    }
    if (word(at) != 6) continue;
    frames.push_back({word(at + 8), word(at + 20), word(at + 24),
                      __builtin_bswap16(static_cast<uint16_t>(word(at + 48))),
                      text.substr(at + 56, word(at + 20) - 28)});
  }
  return frames;
}

class Inspection : public testing::Test {
 protected:
  struct Side {
    explicit Side(const std::string& device)
        : worker(Worker::Open({.device = device, .settings = {.linger = 0ms}}).value()),
          endpoint(worker.OpenEndpoint().value()) {}

    Worker worker;
    Endpoint endpoint;
  };

  ~Inspection() override { close(file_); }

  // Sends one message from near to far, and polls until both have seen it through.
  void Pass(std::string text) {
    std::string received(text.size(), '\0');
    const iovec from{text.data(), text.size()};
    const iovec to{received.data(), received.size()};
    ASSERT_EQ(far_.endpoint.Receive({&to, 1}), Error::kNone);
    ASSERT_EQ(near_.endpoint.Send(far_.endpoint.address(), {&from, 1}), Error::kNone);
    std::array<Completion, 2> done;
    for (size_t count = 0; count < 2;) {
      PollBoth();
      count += near_.worker.TakeCompletions(done) + far_.worker.TakeCompletions(done);
    }
    ASSERT_EQ(received, text);
  }

  void PollBoth() {
    near_.worker.Poll();
    far_.worker.Poll();
  }

  // Runs `inspect` on another thread, and `meanwhile` on this one until it is done.
  template <typename Inspector>
  auto Beside(Inspector inspect, const std::function<void()>& meanwhile) {
    auto result = std::async(std::launch::async, inspect);
    while (result.wait_for(0s) != std::future_status::ready) meanwhile();
    return result.get();
  }

  // Captures exactly while `traffic` runs.
  absl::StatusOr<CaptureResult> CaptureDuring(const std::function<void()>& traffic,
                                              CaptureOptions options = {}) {
    EXPECT_EQ(ftruncate(file_, lseek(file_, 0, SEEK_SET)), 0);
    std::atomic<bool> started = false;
    std::atomic<bool> over = false;
    options.keep_going = [&] {
      started = true;
      return !over;
    };
    return Beside([&] { return Capture(getpid(), file_, options); },
                  [&] {
                    PollBoth();
                    if (!started || over) return;
                    traffic();
                    over = true;
                  });
  }

  static constexpr InspectOptions kPatient{.timeout = 30s};

  Side near_{"udp:lo,loss=2%,seed=3"};
  Side far_{"udp:lo"};
  int file_ = memfd_create("capture", MFD_CLOEXEC);
};

TEST_F(Inspection, ShowsCountersAndPeersThatAgreeWithInjectedLoss) {
  for (int i = 0; i < 2000; ++i) Pass("hello");
  const auto reports = Beside([] { return Inspect(getpid(), kPatient); }, [&] { PollBoth(); });
  ASSERT_TRUE(reports.ok()) << reports.status();
  ASSERT_EQ(reports->size(), 2U);
  const WorkerReport& sender = (*reports)[0];
  const WorkerReport& receiver = (*reports)[1];
  EXPECT_EQ(sender.device, "udp:lo,loss=2%,seed=3");
  EXPECT_EQ(sender.id, static_cast<uint32_t>(near_.worker.descriptor()));
  EXPECT_EQ(ValueOf(sender.readings, "messages_sent"), 2000U);
  EXPECT_EQ(ValueOf(receiver.readings, "messages_received"), 2000U);
  EXPECT_EQ(ValueOf(sender.readings, "peers"), 1U);

  const uint64_t dropped = ValueOf(sender.readings, "fault_dropped");
  EXPECT_GT(dropped, 20U);
  EXPECT_EQ(ValueOf(sender.readings, "link_frames_sent") - dropped,
            ValueOf(receiver.readings, "link_frames_received"));
  ASSERT_EQ(sender.peers.size(), 1U);
  const PeerReport& peer = sender.peers[0];
  EXPECT_EQ(peer.local, near_.endpoint.address());
  EXPECT_EQ(peer.remote, far_.endpoint.address());
  EXPECT_GE(ValueOf(peer.readings, "resends"), dropped - 3) << "a few may have been greetings";
  EXPECT_EQ(ValueOf(peer.readings, "resends"), ValueOf(sender.readings, "packets_resent"));
  EXPECT_GT(ValueOf(peer.readings, "round_trip_ns"), 0U);
  EXPECT_GT(ValueOf(peer.readings, "window_bytes"), 0U);
  EXPECT_TRUE(near_.worker.Report(0).peers.empty());
}

TEST_F(Inspection, LaysEachDropAtTheDoorOfItsPeer) {
  Side careless{"udp:lo,corrupt=20%,duplicate=20%"};
  const auto drops = [&](const Side& side, std::string_view name) {
    for (const PeerReport& peer : far_.worker.Report().peers) {
      if (peer.remote == side.endpoint.address()) return ValueOf(peer.readings, name);
    }
    return uint64_t{0};
  };
  Pass("hello");
  const auto deadline = std::chrono::steady_clock::now() + 30s;
  while (drops(careless, "drop_checksum") == 0 || drops(careless, "drop_duplicate") == 0) {
    ASSERT_LT(std::chrono::steady_clock::now(), deadline);
    (void)careless.endpoint.Send(far_.endpoint.address(), {}, {.quiet = true});
    careless.worker.Poll();
    PollBoth();
  }
  EXPECT_EQ(drops(near_, "drop_checksum"), 0U);
  EXPECT_EQ(drops(near_, "drop_duplicate") + drops(careless, "drop_duplicate"),
            ValueOf(far_.worker.Statistics(), "drop_duplicate"));
}

TEST_F(Inspection, AWorkerThatIsNotPolledStillShowsItsCounters) {
  Pass("hello");
  const auto reports = Inspect(getpid(), {.timeout = 1ms});
  ASSERT_TRUE(reports.ok()) << reports.status();
  EXPECT_FALSE(reports->front().answered);
  EXPECT_EQ(ValueOf(reports->front().readings, "messages_sent"), 1U);
}

TEST_F(Inspection, WakesASleeperOnceAndNoMore) {
  near_.worker.PrepareSleep();
  pollfd watched{near_.worker.descriptor(), POLLIN};
  ASSERT_EQ(poll(&watched, 1, 0), 0);
  ASSERT_TRUE(Inspect(getpid(), {.timeout = 0ms}).ok());
  EXPECT_EQ(poll(&watched, 1, 0), 1);
  near_.worker.PrepareSleep();
  EXPECT_EQ(poll(&watched, 1, 0), 0);
}

TEST_F(Inspection, NamesAProcessThatCannotBeInspected) {
  EXPECT_EQ(Inspect(INT32_MAX).status().message(), "there is no process 2147483647");
  EXPECT_TRUE(absl::IsNotFound(Capture(INT32_MAX, file_).status()));
}

TEST_F(Inspection, CapturesOnlyWhileSwitchedOn) {
  for (const char* text : {"first capture", "second capture"}) {
    Pass("not this");
    const auto result = CaptureDuring([&] {
      Pass(text);
      EXPECT_TRUE(absl::IsAlreadyExists(Capture(getpid(), file_).status()));
    });
    ASSERT_TRUE(result.ok()) << result.status();
    const std::vector<CapturedFrame> frames = ReadCapture(file_);
    EXPECT_EQ(frames.size(), result->frames);
    std::array<bool, 2> seen{};
    for (const CapturedFrame& frame : frames) {
      EXPECT_FALSE(frame.payload.ends_with("not this"));
      if (!frame.payload.ends_with(text)) continue;
      EXPECT_EQ(frame.source_port, near_.endpoint.address().port());
      seen.at(frame.interface) = true;
    }
    EXPECT_TRUE(seen[0] && seen[1]);
  }
}

TEST_F(Inspection, ACaptureHoldsClearTextOnlyIfItAsks) {
  const SecretKey key = {{std::byte{1}}};
  for (Side* side : {&near_, &far_}) {
    side->endpoint = side->worker.OpenEndpoint({.keys = std::span(&key, 1)}).value();
  }
  const std::string text = "for your eyes only";
  for (const bool clear_text : {false, true, false}) {
    ASSERT_TRUE(CaptureDuring([&] { Pass(text); }, {.clear_text = clear_text}).ok());
    const std::vector<CapturedFrame> frames = ReadCapture(file_);
    EXPECT_GE(frames.size(), 2U);
    std::set<uint32_t> interfaces;
    for (const CapturedFrame& frame : frames) {
      if (frame.payload.find(text) != std::string::npos) interfaces.insert(frame.interface);
    }
    EXPECT_EQ(interfaces, clear_text ? std::set({1U, 3U}) : std::set<uint32_t>());
  }
}

// Its CaptureOptions ended before `clear_text`.
TEST_F(Inspection, AProgramOfTheFirstReleaseGetsNoClearText) {
  using Entry = absl::StatusOr<CaptureResult> (*)(int, int, const CaptureOptions&);
  const auto capture =
      reinterpret_cast<Entry>(dlsym(RTLD_DEFAULT, "_ZN4skua7CaptureEiiRKNS_14CaptureOptionsE"));
  ASSERT_NE(capture, nullptr);
  const CaptureOptions options = {.keep_going = [] { return false; }, .clear_text = true};
  ASSERT_TRUE(Beside([&] { return capture(getpid(), file_, options); }, [&] { PollBoth(); }).ok());
  std::string start(1024, '\0');
  ASSERT_GT(pread(file_, start.data(), start.size(), 0), 0);
  EXPECT_NE(start.find("worker"), std::string::npos);
  EXPECT_EQ(start.find("clear text"), std::string::npos);
}

TEST_F(Inspection, ACaptureKeepsToItsLimitAndItsSnapLength) {
  const auto result = CaptureDuring([&] { Pass(std::string(4 << 20, 'x')); },
                                    {.limit_bytes = 20000, .snap_bytes = 100});
  ASSERT_TRUE(result.ok()) << result.status();
  EXPECT_TRUE(result->reached_limit);
  EXPECT_EQ(lseek(file_, 0, SEEK_END), static_cast<off_t>(result->bytes));
  EXPECT_NEAR(result->bytes, 19900, 100);
  for (const CapturedFrame& frame : ReadCapture(file_)) {
    ASSERT_EQ(frame.captured_bytes, std::min(frame.bytes, 128U));
  }
}

TEST_F(Inspection, ASlowCaptureMissesFramesAndHoldsUpNothing) {
  std::atomic<int> stage = 0;
  const CaptureOptions stalled{.limit_bytes = UINT64_MAX, .keep_going = [&] {
                                 stage = 1;
                                 stage.wait(1);
                                 return false;
                               }};
  const auto result = Beside([&] { return Capture(getpid(), file_, stalled); },
                             [&] {
                               PollBoth();
                               if (stage != 1) return;
                               for (int i = 0; i < 10; ++i) Pass(std::string(4 << 20, 'x'));
                               stage = 2;
                               stage.notify_one();
                             });
  ASSERT_TRUE(result.ok()) << result.status();
  EXPECT_GT(result->missed, 0U);
  EXPECT_EQ(ReadCapture(file_).size(), result->frames);
}

TEST(InspectionLimits, AWorkerRunsUnderASmallLimitOnFileSize) {
  rlimit saved{};
  getrlimit(RLIMIT_FSIZE, &saved);
  const rlimit small{1 << 20, saved.rlim_max};
  setrlimit(RLIMIT_FSIZE, &small);
  const auto worker = Worker::Open({.device = "udp:lo"});
  setrlimit(RLIMIT_FSIZE, &saved);
  ASSERT_TRUE(worker.ok()) << worker.status();
  EXPECT_TRUE(worker->Report().answered);
  EXPECT_TRUE(absl::IsNotFound(Inspect(getpid()).status()));
}

}  // namespace
}  // namespace skua
