#include <dirent.h>
#include <rdma/fi_atomic.h>
#include <sched.h>

#include <chrono>
#include <fstream>
#include <future>
#include <thread>

#include "fabric/rig.h"

namespace skua::test {
namespace {

constexpr int kThreads = 4;

void OnEachThread(const std::function<void(int index)>& work) {
  std::vector<std::future<void>> threads;
  threads.reserve(kThreads);
  for (int i = 0; i < kThreads; ++i) threads.push_back(std::async(std::launch::async, work, i));
  for (std::future<void>& thread : threads) thread.get();
}

// Zero if this process has none of that name.
pid_t FindThread(const std::string& name) {
  DIR* const tasks = opendir("/proc/self/task");
  pid_t found = 0;
  while (const dirent* task = readdir(tasks)) {
    std::string its_name;
    std::ifstream(std::string("/proc/self/task/") + task->d_name + "/comm") >> its_name;
    if (its_name == name) found = std::stoi(task->d_name);
  }
  closedir(tasks);
  return found;
}

TEST(Threads, ShareOneEndpointAndItsQueues) {
  constexpr int kEach = 50;
  Pair pair({.options = ",loss=2%"});
  Node& a = pair.a;
  Node& b = pair.b;
  uint64_t total = 0;
  const uint64_t one = 1;
  const uint64_t key = fi_mr_key(b.Register(&total, sizeof total));
  const auto payload = [](int tag) { return Payload(tag % 10 == 0 ? 50'000 : 100, tag); };
  std::vector<std::string> sent;
  std::vector<std::string> rooms;
  for (int tag = 0; tag < kThreads * kEach; ++tag) {
    rooms.emplace_back(sent.emplace_back(payload(tag)).size(), '.');
  }
  OnEachThread([&](int index) {
    for (int tag = index * kEach; tag < (index + 1) * kEach; ++tag) {
      const size_t size = sent[tag].size();
      MUST(fi_tsend(a.endpoint, sent[tag].data(), size, nullptr, a.peer, tag, nullptr));
      MUST(fi_atomic(a.endpoint, &one, 1, nullptr, a.peer, 0, key, FI_UINT64, FI_SUM, nullptr));
      MUST(fi_trecv(b.endpoint, rooms[tag].data(), size, nullptr, FI_ADDR_UNSPEC, tag, 0, nullptr));
      const uint64_t done = Next(b.receives).tag;  // Perhaps another thread's.
      EXPECT_TRUE(rooms[done] == sent[done]);
      for (int i = 0; i < 2; ++i) Next(a.sends);
    }
  });
  EXPECT_TRUE(IsEmpty(a.sends) && IsEmpty(b.receives));
  EXPECT_EQ(total, sent.size());
}

TEST(Threads, EachUseTheirOwnContextsOfAScalableEndpoint) {
  Node node(Link().one, {.adjust = [](fi_info& hints) {
              hints.ep_attr->tx_ctx_cnt = hints.ep_attr->rx_ctx_cnt = kThreads;
            }});
  fid_ep* scalable = nullptr;
  MUST(fi_scalable_ep(node.domain, node.info.get(), &scalable, nullptr));
  MUST(fi_scalable_ep_bind(node.Keep(scalable), &node.vector->fid, 0));
  const fi_addr_t self = node.Insert(scalable);
  OnEachThread([&](int index) {
    fid_cq* const queue = node.OpenQueue();
    fid_ep* const transmit = node.StartContext(scalable, index, FI_TRANSMIT, queue);
    fid_ep* const receive = node.StartContext(scalable, index, FI_RECV, queue);
    const fi_addr_t neighbour = fi_rx_addr(self, (index + 1) % kThreads, kContextBits);
    for (uint64_t i = 0; i < 100; ++i) {
      MUST(fi_injectdata(transmit, nullptr, 0, i * kThreads + (index + 1) % kThreads, neighbour));
      MUST(fi_recv(receive, nullptr, 0, nullptr, FI_ADDR_UNSPEC, nullptr));
      EXPECT_EQ(Next(queue).data, i * kThreads + index);
    }
  });
}

TEST(Threads, OpenAndCloseBesideTraffic) {
  Pair pair;
  OnEachThread([&](int index) {
    for (int round = 0; round < 10; ++round) {
      if (index == 0) {
        ExpectDelivery(pair.a, pair.b, 100'000);
        continue;
      }
      Node& node = index % 2 == 0 ? pair.a : pair.b;
      fid_ep* const endpoint = node.StartEndpoint();
      fi_addr_t number = node.Insert(endpoint);
      MUST(fi_tinject(endpoint, "", 0, number, 0));
      MUST(node.Close(&node.Register(&number, sizeof number)->fid));
      MUST(node.Close(&node.OpenCounter()->fid));
      MUST(fi_av_remove(node.vector, &number, 1, 0));
      MUST(node.Close(endpoint));
    }
  });
}

TEST(Threads, ConnectAtOnce) {
  const Link link;
  Node client(link.one, {.type = FI_EP_MSG});
  Node server(link.other, {.type = FI_EP_MSG});
  OnEachThread([&](int /*index*/) {
    const sockaddr_in name = NameOf(&Listen(server)->fid);
    MUST(fi_connect(client.OpenEndpoint(), &name, nullptr, 0));
    Event event;
    while (event.info == nullptr) event = NextEvent(server.events);  // Any thread's request.
    MUST(fi_accept(server.OpenEndpoint(event.info.get()), nullptr, 0));
    EXPECT_EQ(NextEvent(client.events).type, FI_CONNECTED);
  });
}

TEST(ProgressThread, MovesDataAndKeepsAPeerAliveWhileNobodyCalls) {
  const Setting timeout("FI_SKUA_PEER_TIMEOUT_MS", "1500");
  Pair pair({.options = ",loss=5%"});
  auto& [link, a, b] = pair;
  const std::string sent = Payload(1'000'000);
  std::string room(sent.size(), '.');
  Send(a, sent);
  std::this_thread::sleep_for(std::chrono::seconds(2));
  const uint64_t before = Counted("link_bytes_received");
  Post(b, room);
  EXPECT_TRUE(Eventually([&] { return Counted("link_bytes_received") > before + sent.size(); }));
  Next(a.sends);
  Next(b.receives);
  EXPECT_TRUE(room == sent);
}

// Polls a queue on a thread of its own, at a period that can change. Zero is without a pause.
class Poller {
 public:
  Poller(fid_cq* queue, int period_us) : period_us_(period_us), queue_(queue) {}

  void set_period_us(int period_us) { period_us_ = period_us; }
  uint64_t polls() const { return polls_; }

 private:
  void Run(const std::stop_token& stop) {
    for (; !stop.stop_requested(); ++polls_) {
      IsEmpty(queue_);
      std::this_thread::sleep_for(std::chrono::microseconds(period_us_));
    }
  }

  std::atomic<int> period_us_;
  std::atomic<uint64_t> polls_ = 0;
  fid_cq* const queue_;
  std::jthread thread_{[this](const std::stop_token& stop) { Run(stop); }};
};

// Reads one after another from a target that polls. Its polls alone could answer one read each.
bool IsServedBetweenPolls(Pair& pair, const Poller& target) {
  uint64_t word = 0;
  fid_mr* const region = pair.b.Register(&word, sizeof word);
  const bool served = Eventually([&] {
    constexpr int kPolls = 20;
    int busy_gaps = 0;
    for (int gap = 0; gap < kPolls; ++gap) {
      int reads = 0;
      for (const uint64_t polls = target.polls(); target.polls() == polls; ++reads) {
        uint64_t copy = 0;
        MUST(fi_read(pair.a.endpoint, &copy, sizeof copy, nullptr, pair.a.peer, 0,
                     fi_mr_key(region), nullptr));
        Next(pair.a.sends);
      }
      busy_gaps += reads > 2 ? 1 : 0;
    }
    return busy_gaps > kPolls / 2;
  });
  MUST(pair.b.Close(&region->fid));
  return served;
}

TEST(ProgressThread, ServesAProgramThatPollsRarely) {
  for (const int period_us : {1000, 5000, 50'000}) {
    Pair pair;
    const Poller target(pair.b.receives, period_us);
    EXPECT_TRUE(IsServedBetweenPolls(pair, target)) << "every " << period_us << " us";
  }
}

TEST(ProgressThread, StandsBackWhenARarePollerGetsBusy) {
  Node node(Link().one);
  const std::string status =
      "/proc/self/task/" + std::to_string(FindThread("skua-caretaker")) + "/status";
  const auto sleeps = [&] {
    std::ifstream file(status);
    std::string word;
    while (file >> word && word != "voluntary_ctxt_switches:") continue;
    int count = 0;
    file >> count;
    return count;
  };
  const auto sleeps_in_100_ms = [&] {
    const int before = sleeps();
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    return sleeps() - before;
  };
  // It looks in on a busy poller every 8 ms, and wakes after each poll of a rare one.
  Poller poller(node.receives, 1000);
  EXPECT_TRUE(Eventually([&] { return sleeps_in_100_ms() > 60; }));
  poller.set_period_us(0);
  EXPECT_TRUE(Eventually([&] { return sleeps_in_100_ms() < 20; }));
}

TEST(ProgressThread, WithAutomaticProgressRunsOnTheChosenCore) {
  const int core = sched_getcpu();
  const Setting chosen("FI_SKUA_PROGRESS_CORE", std::to_string(core));
  const Setting spin("FI_SKUA_PROGRESS_SPIN_US", "500");
  Pair pair(
      {.adjust = [](fi_info& hints) { hints.domain_attr->data_progress = FI_PROGRESS_AUTO; }});
  const pid_t thread = FindThread("skua-progress");
  ASSERT_NE(thread, 0);
  cpu_set_t cores;
  ASSERT_EQ(sched_getaffinity(thread, sizeof cores, &cores), 0);
  EXPECT_TRUE(CPU_COUNT(&cores) == 1 && CPU_ISSET(core, &cores));
  const uint64_t before = Counted("messages_received");
  MUST(fi_inject(pair.a.endpoint, "", 0, pair.a.peer));
  EXPECT_TRUE(Eventually([&] { return Counted("messages_received") > before; }));
}

}  // namespace
}  // namespace skua::test
