// What many peers and many tags cost an engine, in memory and in processor time. Prints a table.
// With "clear" or "keyed" it prints only the memory of an idle peer, for bench/compare.

#include <malloc.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <string_view>
#include <vector>

#include "cluster/puppet.h"

namespace skua::test {
namespace {

// Processor time, so that other programs on the machine count for little.
double Nanoseconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return 1e9 * static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec);
}

double HeapBytes() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<double>(heap.uordblks + heap.hblkhd);
}

void Require(bool condition, const char* what) {
  if (condition) return;
  std::fprintf(stderr, "failed: %s\n", what);
  std::exit(1);
}

void PrintRow(const char* what, size_t count, double bytes, double nanoseconds) {
  const auto each = [count](double total) { return total / static_cast<double>(count); };
  std::printf("%-16s %7zu %10.0f %8.0f\n", what, count, each(bytes), each(nanoseconds));
}

// A server whose peers have each exchanged a message with it, and fallen silent.
class Crowd {
 public:
  explicit Crowd(size_t peers, bool keyed = false) : server_(AddServer(cluster_, keyed)) {
    cluster_.set_checks_invariants(false);
    server_.on_completion = [](const Completion&) {};
    server_.endpoint().SetPeerHook(nullptr);
    for (uint32_t i = 0; i < peers; ++i) {
      const Address address = Address::FromIpv4(Puppet::kAddress.ipv4() + i, 9);
      Puppet puppet(cluster_, server_, address);
      Require(puppet.Connect() && server_.queue().Post({}) == Error::kNone, "connecting");
      puppet.SendRecord(wire::Lane::kRequests, {});
      Require(server_.Submit(server_.endpoint().Send(
                  {.peer = address, .target = &server_.target()})) == Error::kNone,
              "sending");
      puppet.AcknowledgeAll();
      if (keyed) cluster_.RunFor(kAgreementInterval);
    }
    cluster_.RunFor(std::chrono::seconds(5));
    Require(server_.usage() == message::Usage{.peers = peers}, "resting");
  }

  // Virtual time moves at about the pace of real time, so the timers' work is included.
  double TimePolls() {
    constexpr int kPolls = 100'000;
    message::Engine& engine = server_.engine();
    base::Time now = cluster_.now();
    const double start = Nanoseconds();
    for (int i = 0; i < kPolls; ++i) engine.Poll(now += std::chrono::nanoseconds(20));
    return (Nanoseconds() - start) / kPolls;
  }

 private:
  // A server puts off handshakes that come faster. 100,000 must fit in the idle timeout.
  static constexpr std::chrono::microseconds kAgreementInterval{450};

  static Node& AddServer(Cluster& cluster, bool keyed) {
    if (keyed) cluster.UseKeys({TestKey(1)});
    return cluster.Add();
  }

  Cluster cluster_{1};
  Node& server_;
};

void Peers(bool keyed) {
  for (const size_t peers : {10'000, 100'000}) {
    const double before = HeapBytes();
    const double start = Nanoseconds();
    const Crowd crowd(peers, keyed);
    PrintRow(keyed ? "idle keyed peers" : "idle peers", peers, HeapBytes() - before,
             Nanoseconds() - start);
  }
}

void PrintPeerMemory(bool keyed) {
  constexpr size_t kPeers = 10'000;
  const double before = HeapBytes();
  const Crowd crowd(kPeers, keyed);
  std::printf("{\"trial\": \"idle-peers\", \"bytes\": %.1f}\n", (HeapBytes() - before) / kPeers);
}

// Tags are matched newest first, which is the worst order for a list.
void Tags(size_t count, bool unexpected) {
  Cluster cluster(1);
  cluster.set_checks_invariants(false);
  Node& sender = cluster.Add();
  Node& receiver = cluster.Add();
  size_t ended = 0;
  sender.on_completion = receiver.on_completion = [&](const Completion&) { ++ended; };
  const auto send = [&](uint64_t tag) {
    const message::Request request = {.peer = receiver.address(), .target = &sender.target()};
    Require(sender.endpoint().SendTagged(request, tag) == Error::kNone, "sending");
    if (tag % 64 == 0) cluster.RunFor(std::chrono::microseconds(100));
  };
  const auto post = [&](uint64_t tag) {
    Require(receiver.queue().Post({.pattern = {.tag = tag, .tagged = true}}) == Error::kNone,
            "posting");
    if (tag % 64 == 0) cluster.RunFor(std::chrono::microseconds(100));
  };
  const double before = HeapBytes();
  const double start = Nanoseconds();
  for (uint64_t tag = 1; tag <= count; ++tag) unexpected ? send(tag) : post(tag);
  cluster.RunFor(std::chrono::milliseconds(1));
  const double bytes = HeapBytes() - before;
  for (uint64_t tag = count; tag >= 1; --tag) unexpected ? post(tag) : send(tag);
  Require(cluster.RunUntil([&] { return ended == 2 * count; }), "matching");
  PrintRow(unexpected ? "unexpected tags" : "posted tags", count, bytes, Nanoseconds() - start);
}

void PollCost() {
  Crowd one(1);
  Crowd many(100'000);
  std::vector<double> ratios(101);
  for (double& ratio : ratios) ratio = many.TimePolls() / one.TimePolls();
  std::ranges::sort(ratios);
  std::printf("An empty poll with 100,000 idle peers takes %.3f times as long as with one.\n",
              ratios[ratios.size() / 2]);
}

}  // namespace
}  // namespace skua::test

int main(int word_count, char** words) {
  if (word_count > 1) {
    const std::string_view kind = words[1];
    skua::test::Require(kind == "clear" || kind == "keyed", "the argument is clear or keyed");
    skua::test::PrintPeerMemory(kind == "keyed");
    return 0;
  }
  std::printf("%-16s %7s %10s %8s\n", "", "count", "bytes each", "ns each");
  for (const bool keyed : {false, true}) skua::test::Peers(keyed);
  for (const bool unexpected : {false, true}) {
    for (const size_t count : {5'000, 50'000}) skua::test::Tags(count, unexpected);
  }
  skua::test::PollCost();
}
