// One end of a benchmark through fi_*. It knows nothing of Skua, and runs on any provider of
// libfabric 1.17 or 2.x.

#include <rdma/fi_rma.h>
#include <sys/epoll.h>
#include <sys/mman.h>

#include <algorithm>
#include <ctime>
#include <optional>
#include <random>
#include <sstream>

#include "bench/pair/crowd.h"
#include "bench/pair/fabric_port.h"
#include "bench/pair/loops.h"
#include "bench/pair/session.h"
#include "bench/pair/tagged_wire.h"
#include "common/units.h"

namespace skua::bench {
namespace {

double ProcessorSeconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

// In huge pages where the system has them, as a volume in RAM is. It lasts as long as the process.
std::span<const char> MapWorkingSet(size_t bytes) {
  void* const memory =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) Die("cannot map the working set");
  madvise(memory, bytes, MADV_HUGEPAGE);
  const std::span<char> set(static_cast<char*>(memory), bytes);
  std::fill(set.begin(), set.end(), 1);
  return set;
}

// Each message is a slice of the working set, chosen at random, as a volume's reads are.
class ScatteredWire : public TaggedWire {
 public:
  ScatteredWire(const TaggedWire& wire, std::span<const char> working_set, size_t size)
      : TaggedWire(wire), working_set_(working_set), size_(size) {}

  size_t Send(size_t count) {
    for (size_t sent = 0; sent < count; ++sent) {
      set_outgoing(&working_set_[random_() % (working_set_.size() / size_) * size_]);
      if (TaggedWire::Send(1) == 0) return sent;
    }
    return count;
  }

 private:
  std::span<const char> working_set_;
  size_t size_;
  std::minstd_rand random_;
};

class FabricBench {
 public:
  FabricBench(Session& session, const FabricOptions& options, size_t server_endpoints,
              bool may_inject, std::span<const char> working_set)
      : session_(session),
        server_endpoints_(server_endpoints),
        may_inject_(may_inject),
        working_set_(working_set),
        outgoing_(session.largest_size(), 1),
        incoming_(session.largest_size()),
        port_(options) {
    port_.AddPeers(session.Exchange(port_.Names()));
    if (options.rma) ExchangeRegions();
  }

  FabricPort& port() { return port_; }

  void Run() {
    session_.Run([this](const Trial& trial) { return RunTrial(trial); }, [this] { Progress(); });
  }

 private:
  void Progress() {
    fi_cq_entry entries[16];
    port_.Read(entries);
  }

  void ExchangeRegions() {
    const bool by_address = (port_.info().domain_attr->mr_mode & FI_MR_VIRT_ADDR) != 0;
    std::ostringstream ours;
    ours << fi_mr_key(port_.Expose(incoming_)) << ' '
         << (by_address ? reinterpret_cast<uintptr_t>(incoming_.data()) : 0);
    std::istringstream(session_.Exchange(ours.str())) >> remote_key_ >> remote_address_;
  }

  Figures RunTrial(const Trial& trial) {
    if (trial.kind == "latency") return Tagged(trial.size, trial.size, Shape::PingPong());
    if (trial.kind == "stream") return Tagged(trial.size, 1, Shape::StreamOf(trial.size));
    if (trial.kind == "write" || trial.kind == "read") return Remote(trial);
    if (trial.kind == "sread" || trial.kind == "epoll") return Idle(trial);
    Die("no trial is called " + trial.kind);
  }

  Figures Tagged(size_t size, size_t answer_size, Shape shape) {
    shape.depth = std::max(shape.depth, server_endpoints_);
    if (!session_.is_client()) {
      TaggedWire wire(port_, {outgoing_.data(), answer_size}, {incoming_.data(), size},
                      may_inject_);
      Answer(wire, shape, session_);
      return {};
    }
    TaggedWire wire(port_, {outgoing_.data(), size}, {incoming_.data(), answer_size}, may_inject_);
    if (!working_set_.empty() && size != 0) {
      ScatteredWire scattered(wire, working_set_, size);
      return Measure(scattered, shape, size);
    }
    return Measure(wire, shape, size);
  }

  template <typename Wire>
  Figures Measure(Wire& wire, Shape shape, size_t size) {
    const Stopwatch stopwatch = Drive(wire, shape, session_);
    return shape.window == 1 ? stopwatch.HalfRoundTrips() : stopwatch.Throughput(size);
  }

  Figures Remote(const Trial& trial) {
    if (!session_.is_client()) {
      while (session_.total() == UINT64_MAX) Progress();
      return {};
    }
    const size_t window = Shape::StreamOf(trial.size).window;
    const bool write = trial.kind == "write";
    Stopwatch stopwatch(session_.duration(), window);
    uint64_t started = 0;
    uint64_t completed = 0;
    for (bool running = true; running || completed < started;) {
      while (running && started < completed + window && StartRemote(write, trial.size)) ++started;
      fi_cq_entry entries[64];
      const size_t count = port_.Read(entries);
      completed += count;
      if (running && count > 0) running = stopwatch.Lap(completed);
    }
    session_.total() = completed;
    return stopwatch.Throughput(trial.size);
  }

  bool StartRemote(bool write, size_t size) {
    const iovec local = {write ? outgoing_.data() : incoming_.data(), size};
    const fi_rma_iov remote = {remote_address_, size, remote_key_};
    const fi_msg_rma message = {&local, nullptr, 1, port_.peers().front(), &remote, 1};
    fid_ep* endpoint = port_.endpoints().front();
    const ssize_t result = write ? fi_writemsg(endpoint, &message, FI_DELIVERY_COMPLETE)
                                 : fi_readmsg(endpoint, &message, 0);
    if (result != -FI_EAGAIN) Check(result, "fi_writemsg or fi_readmsg");
    return result == 0;
  }

  // Both sides block with a live connection between them. Every thread's time counts.
  Figures Idle(const Trial& trial) {
    Tagged(trial.size, trial.size, Shape::PingPong());
    session_.Barrier([this] { Progress(); });
    const std::chrono::seconds span(1);
    const auto end = std::chrono::steady_clock::now() + span;
    const double before = ProcessorSeconds();
    for (auto left = end - std::chrono::steady_clock::now(); left.count() > 0;
         left = end - std::chrono::steady_clock::now()) {
      const int timeout_ms = static_cast<int>(left / std::chrono::milliseconds(1)) + 1;
      fi_cq_entry entry;
      if (trial.kind == "sread") {
        fi_cq_sread(port_.queue(), &entry, 1, nullptr, timeout_ms);
      } else {
        WaitInEpoll(timeout_ms);
      }
    }
    return {{"core_percent", (ProcessorSeconds() - before) * 100 / span.count()}};
  }

  void WaitInEpoll(int timeout_ms) {
    fid* queue = &port_.queue()->fid;
    epoll_event event = {.events = EPOLLIN};
    if (epoll_ < 0) {
      int descriptor = -1;
      Check(fi_control(queue, FI_GETWAIT, &descriptor), "FI_GETWAIT");
      epoll_ = epoll_create1(EPOLL_CLOEXEC);
      if (epoll_ctl(epoll_, EPOLL_CTL_ADD, descriptor, &event) != 0) Die("epoll_ctl failed");
    }
    if (fi_trywait(port_.fabric(), &queue, 1) == 0) epoll_wait(epoll_, &event, 1, timeout_ms);
    Progress();
  }

  Session& session_;
  size_t server_endpoints_;
  bool may_inject_;
  std::span<const char> working_set_;
  std::vector<char> outgoing_;
  std::vector<char> incoming_;
  FabricPort port_;
  uint64_t remote_key_ = 0;
  uint64_t remote_address_ = 0;
  int epoll_ = -1;
};

void RunFabricBench(std::span<char* const> arguments) {
  apps::CommandLine line(
      "fabric-bench", "[OPTION...] latency|stream|write|read|sread|epoll:SIZE...",
      "One end of a benchmark through libfabric. bench/compare starts both.",
      "  fabric-bench --role client --meet /tmp/meet --provider shm latency:64 stream:1M\n");
  FabricOptions options;
  size_t peers = 1;
  bool completions = false;
  size_t working_set_bytes = 0;
  size_t neighbours = 0;
  line.Add("provider", "NAME", "skua, unless told", apps::Into(options.provider));
  line.Add("source", "HOST", "The local address to use", apps::Into(options.source));
  line.Add("peers", "N", "The server's endpoints, which the client takes in turn",
           apps::Into(peers, apps::ParseCount));
  line.AddSwitch("completions", "Inject nothing: every send has a completion", completions);
  line.Add("working-set", "SIZE", "The client sends tagged messages from all over this much memory",
           apps::Into(working_set_bytes, apps::ParseSize));
  line.Add("idle-neighbours", "N", "Processes that trade one message with this end, and then sleep",
           apps::Into(neighbours, apps::ParseCount));
  Session session(line, arguments);
  std::span<const char> working_set;
  if (working_set_bytes != 0 && session.is_client()) {
    if (working_set_bytes < session.largest_size()) Die("--working-set is less than a message");
    working_set = MapWorkingSet(working_set_bytes);
  }
  if (!session.is_client()) options.endpoints = peers;
  options.rma = session.HasTrial({"write", "read"});
  if (session.HasTrial({"sread", "epoll"})) options.wait = FI_WAIT_FD;
  const auto greet = [](Crowd& crowd, FabricPort& port) { crowd.TalkWithCaller(port, 1, 64); };
  std::optional<Crowd> crowd;
  if (neighbours != 0) crowd.emplace(neighbours + 1, FabricOptions{options.provider}, greet);
  FabricBench bench(session, options, peers, !completions, working_set);
  if (crowd) greet(*crowd, bench.port());
  bench.Run();
}

}  // namespace
}  // namespace skua::bench

int main(int count, char** words) { skua::bench::RunFabricBench({words + 1, words + count}); }
