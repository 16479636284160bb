#include <poll.h>
#include <pthread.h>

#include <array>
#include <chrono>
#include <csignal>
#include <future>
#include <thread>

#include "fabric/rig.h"

namespace skua::test {
namespace {

using std::chrono::milliseconds;

// Runs `act` on another thread, once this one has had time to fall asleep.
std::future<void> Soon(std::function<void()> act) {
  return std::async(std::launch::async, [act = std::move(act)] {
    std::this_thread::sleep_for(milliseconds(30));
    act();
  });
}

// Blocks as a program with its own event loop does, until `done`.
void SleepUntil(Node& node, fid_t object, const std::function<bool()>& done) {
  pollfd readable{.events = POLLIN};
  MUST(fi_control(object, FI_GETWAIT, &readable.fd));
  while (!done()) {
    const int result = fi_trywait(node.fabric, &object, 1);
    if (result != -FI_EAGAIN) MUST(MUST(result) + poll(&readable, 1, kPatienceMs) - 1);
  }
}

TEST(Sleep, ABlockingReadLastsItsTime) {
  Pair pair;
  ExpectDelivery(pair.a, pair.b);
  Entry entry{};
  const auto start = std::chrono::steady_clock::now();
  EXPECT_EQ(fi_cq_sread(pair.a.receives, &entry, 1, nullptr, 200), -FI_EAGAIN);
  EXPECT_EQ(fi_eq_sread(pair.a.events, nullptr, &entry, sizeof entry, 50, 0), -FI_EAGAIN);
  EXPECT_TRUE(std::chrono::steady_clock::now() - start >= milliseconds(250));
}

TEST(Sleep, ASignalEndsABlockingRead) {
  Node node(Link().one);
  struct sigaction ignore {};
  struct sigaction before {};
  ignore.sa_handler = [](int) {};
  ignore.sa_flags = SA_RESTART;
  sigaction(SIGUSR1, &ignore, &before);
  std::atomic<bool> woken = false;
  std::future<void> poker = Soon([&woken, reader = pthread_self()] {
    for (; !woken; std::this_thread::sleep_for(milliseconds(5))) pthread_kill(reader, SIGUSR1);
  });
  Entry entry{};
  EXPECT_EQ(fi_cq_sread(node.receives, &entry, 1, nullptr, -1), -FI_EAGAIN);
  EXPECT_EQ(fi_eq_sread(node.events, nullptr, &entry, sizeof entry, -1, 0), -FI_EAGAIN);
  woken = true;
  poker.get();
  sigaction(SIGUSR1, &before, nullptr);
}

TEST(Sleep, ALostPacketIsResentWhileBothSidesBlock) {
  Pair pair({.options = ",loss=25%"});
  const uint64_t dropped = Counted("fault_dropped");
  const auto play = [](Node& node) {
    std::string room(1, '.');
    for (int i = 0; i < 20; ++i) {
      Post(node, room);
      MUST(fi_inject(node.endpoint, "x", 1, node.peer));
      Next(node.receives);
    }
  };
  auto other = std::async(std::launch::async, play, std::ref(pair.b));
  play(pair.a);
  other.get();
  EXPECT_GT(Counted("fault_dropped"), dropped);
}

TEST(Sleep, ASignalWakesEveryReaderOrElseTheNext) {
  Node node(Link().one);
  const auto read = [&] {
    Entry entry{};
    return fi_cq_sread(node.receives, &entry, 1, nullptr, -1);
  };
  MUST(fi_cq_signal(node.receives));
  EXPECT_EQ(read(), -FI_EAGAIN);
  // A reader that was not yet asleep needs another signal, and the attempt does not count.
  EXPECT_TRUE(Eventually([&] {
    std::array readers = {std::async(std::launch::async, read),
                          std::async(std::launch::async, read)};
    std::this_thread::sleep_for(milliseconds(30));
    int signals = 0;
    const auto asleep = [](auto& reader) {
      return reader.wait_for(milliseconds(200)) == std::future_status::timeout;
    };
    do {
      signals += 1 + fi_cq_signal(node.receives);
    } while (asleep(readers[0]) || asleep(readers[1]));
    return signals == 1;
  }));
}

TEST(Sleep, DescriptorsWakeForQueuesCountersAndEvents) {
  fid_cntr* counter = nullptr;
  Pair pair({.wait = FI_WAIT_FD}, [&](Node& node, fid_ep* endpoint) {
    MUST(fi_ep_bind(endpoint, &(counter = node.OpenCounter())->fid, FI_RECV));
  });
  Node& b = pair.b;
  const auto send = [&] { MUST(fi_inject(pair.a.endpoint, "", 0, pair.a.peer)); };
  std::string room;
  for (int i = 0; i < 2; ++i) Post(b, room);
  auto helper = Soon(send);
  SleepUntil(b, &b.receives->fid, [&] { return !IsEmpty(b.receives); });
  fid_t queue = &b.receives->fid;
  EXPECT_EQ(fi_trywait(b.fabric, &queue, 1), -FI_EAGAIN);
  helper = Soon(send);
  SleepUntil(b, &counter->fid, [&] { return fi_cntr_read(counter) == 2; });
  helper = Soon([&] { MUST(fi_cntr_add(counter, 1)); });
  SleepUntil(b, &counter->fid, [&] { return fi_cntr_read(counter) == 3; });
  helper = Soon([&] { MUST(fi_eq_write(b.events, FI_NOTIFY, "x", 1, 0)); });
  char note = 0;
  SleepUntil(b, &b.events->fid, [&] { return fi_eq_read(b.events, nullptr, &note, 1, 0) == 1; });
  EXPECT_EQ(note, 'x');
}

TEST(Sleep, WaitAndPollSetsFindTheQueueThatHasNews) {
  Pair pair;
  Node& b = pair.b;
  fi_wait_attr wait_attributes{.wait_obj = FI_WAIT_UNSPEC};
  fi_poll_attr poll_attributes{};
  fid_wait* wait_set = nullptr;
  fid_poll* poll_set = nullptr;
  MUST(fi_wait_open(b.fabric, &wait_attributes, &wait_set));
  MUST(fi_poll_open(b.domain, &poll_attributes, &poll_set));
  b.Keep(wait_set);
  b.Keep(poll_set);
  for (int i = 0; i < 3; ++i) {
    b.receives = b.OpenQueue(FI_CQ_FORMAT_TAGGED, wait_set);
    MUST(fi_poll_add(poll_set, &b.receives->fid, 0));
    b.endpoint = b.StartEndpoint();
    std::string room;
    Post(b, room);
    EXPECT_EQ(fi_wait(wait_set, 10), -FI_ETIMEDOUT);
    const fi_addr_t peer = pair.a.Insert(b.endpoint);
    const auto helper = Soon([&] { MUST(fi_inject(pair.a.endpoint, "", 0, peer)); });
    EXPECT_EQ(fi_wait(wait_set, kPatienceMs), 0);
    std::array<void*, 3> ready{};
    EXPECT_EQ(fi_poll(poll_set, ready.data(), ready.size()), 1);
    EXPECT_EQ(ready[0], b.receives);
    Next(b.receives);
  }
  EXPECT_EQ(b.Close(&wait_set->fid), -FI_EBUSY);
  MUST(b.Close(b.endpoint));
  EXPECT_EQ(b.Close(&b.receives->fid), -FI_EBUSY);
  MUST(fi_poll_del(poll_set, &b.receives->fid, 0));
  EXPECT_EQ(b.Close(&b.receives->fid), 0);
}

}  // namespace
}  // namespace skua::test
