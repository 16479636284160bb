// What a match, a peek, a claim or a cancel costs through fi_* when many entries wait.
//
// A queue is filled with entries of distinct tags. Each batch then takes some at random, so that no
// order of search is favoured, and puts them back after its timing, so that the depth stays.

#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <numeric>
#include <random>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "bench/one_thread/fabric_pair.h"
#include "bench/one_thread/trials.h"
#include "bench/pair/session.h"
#include "common/units.h"

namespace skua::bench {
namespace {

// Side 0 sends, and side 1 keeps the queue. A message's payload is its tag.
class DeepQueue {
 public:
  DeepQueue(size_t depth, uint64_t ignore) : ignore_(ignore), contexts_(depth), pair_({}) {}

  // Each of these three leaves an entry waiting.
  void Post(uint64_t tag) { StartReceive(tag, 0); }

  void Store(uint64_t tag) {
    Send(tag);
    unconfirmed_ = true;
    if (tag % 32 == 0) Settle();
  }

  void StoreClaimed(uint64_t tag) {
    Store(tag);
    Settle();
    StartReceive(tag, FI_PEEK | FI_CLAIM);
    AwaitCompletion(tag);
  }

  // Each of these finds one.
  void MatchPosted(uint64_t tag) {
    Send(tag);
    AwaitPayload(tag);
  }

  void MatchStored(uint64_t tag) {
    StartReceive(tag, 0);
    AwaitPayload(tag);
  }

  void Peek(uint64_t tag) {
    StartReceive(tag, FI_PEEK);
    AwaitCompletion(tag);
  }

  void Claim(uint64_t tag) {
    StartReceive(tag, FI_CLAIM);
    AwaitPayload(tag);
  }

  void Cancel(uint64_t tag) {
    Check(fi_cancel(&receiver()->fid, &contexts_[tag]), "fi_cancel");
    fi_cq_err_entry error = {};
    while (fi_cq_readerr(pair_[1].queue(), &error, 0) != 1)
      fi_cq_read(pair_[1].queue(), nullptr, 0);
    if (error.err != FI_ECANCELED || error.op_context != &contexts_[tag]) {
      Die("the wrong receive was canceled");
    }
  }

  // Returns when all that Store sent has arrived, which a send that completes behind it proves.
  void Settle() {
    if (!std::exchange(unconfirmed_, false)) return;
    const uint64_t marker = contexts_.size();
    Check(fi_trecv(receiver(), nullptr, 0, nullptr, FI_ADDR_UNSPEC, marker, 0, nullptr),
          "fi_trecv");
    Send(marker, 0);
    fi_cq_entry entry;
    while (pair_[1].Read({&entry, 1}) == 0) pair_[0].Read({&entry, 1});
  }

 private:
  fid_ep* receiver() { return pair_[1].endpoints().front(); }

  void Send(uint64_t tag, size_t bytes = sizeof(uint64_t)) {
    fid_ep* sender = pair_[0].endpoints().front();
    while (const ssize_t result = fi_tinject(sender, &tag, bytes, pair_[0].peers().front(), tag)) {
      if (result != -FI_EAGAIN) Check(result, "fi_tinject");
      pair_[1].Read({});
      pair_[0].Read({});
    }
  }

  void StartReceive(uint64_t tag, uint64_t flags) {
    const iovec room = {&payload_, sizeof payload_};
    const size_t count = (flags & FI_PEEK) != 0 ? 0 : 1;
    const fi_msg_tagged message = {&room, nullptr, count,          FI_ADDR_UNSPEC,
                                   tag,   ignore_, &contexts_[tag]};
    Check(fi_trecvmsg(receiver(), &message, flags | FI_COMPLETION), "fi_trecvmsg");
  }

  void AwaitCompletion(uint64_t tag) {
    fi_cq_entry entry;
    while (pair_[1].Read({&entry, 1}) == 0) pair_[0].Read({&entry, 1});
    if (entry.op_context != &contexts_[tag]) Die("the wrong receive completed");
  }

  void AwaitPayload(uint64_t tag) {
    AwaitCompletion(tag);
    if (std::exchange(payload_, UINT64_MAX) != tag) Die("the wrong payload arrived");
  }

  uint64_t ignore_;
  std::vector<fi_context> contexts_;
  uint64_t payload_ = UINT64_MAX;  // One for all, so that no cache miss is the benchmark's own.
  FabricPair pair_;
  bool unconfirmed_ = false;
};

struct Search {
  const char* name;
  void (DeepQueue::*add)(uint64_t);
  void (DeepQueue::*find)(uint64_t);
  bool removes = true;
};

constexpr std::array<Search, 5> kSearches = {{
    {"posted", &DeepQueue::Post, &DeepQueue::MatchPosted},
    {"unexpected", &DeepQueue::Store, &DeepQueue::MatchStored},
    {"peek", &DeepQueue::Store, &DeepQueue::Peek, false},
    {"claim", &DeepQueue::StoreClaimed, &DeepQueue::Claim},
    {"cancel", &DeepQueue::Post, &DeepQueue::Cancel},
}};

double TimeSearch(const Search& search, size_t depth, uint64_t ignore,
                  std::chrono::nanoseconds duration) {
  DeepQueue queue(depth, ignore);
  std::vector<uint64_t> tags(depth);
  std::iota(tags.begin(), tags.end(), 0);
  for (const uint64_t tag : tags) (queue.*search.add)(tag);
  const std::span batch = std::span(tags).first(std::min<size_t>(depth, 64));
  std::mt19937_64 random;  // NOLINT(cert-msc32-c, cert-msc51-cpp): every run takes the same tags.
  const auto time_batch = [&] {
    queue.Settle();
    for (size_t index = 0; index < batch.size(); ++index) {
      std::swap(tags[index], tags[index + random() % (depth - index)]);
    }
    const double time_ns =
        NanosecondsEach(batch.size(), [&](size_t index) { (queue.*search.find)(batch[index]); });
    for (const uint64_t tag : batch.first(search.removes ? batch.size() : 0)) {
      (queue.*search.add)(tag);
    }
    return time_ns;
  };
  // Until each of the link's buffers has been used once, a send costs a page fault.
  for (int round = 0; round < 128; ++round) time_batch();
  return MedianOver(duration, time_batch);
}

int RunMatchCost(std::span<char* const> arguments) {
  apps::CommandLine line("match-cost", "[OPTION...] CASE...",
                         "Times the search of a deep queue. bench/compare runs it.",
                         "  match-cost --depth 50000 --masked posted unexpected cancel\n");
  size_t depth = 5000;
  bool masked = false;
  line.Add("depth", "N", "The entries that wait (5000)", apps::Into(depth, apps::ParseCount));
  line.AddSwitch("masked", "Ignore some bits of each tag, as MPI does", masked);
  Trials trials;
  for (const Search& search : kSearches) {
    trials[search.name] = [&](std::chrono::nanoseconds duration) {
      return TimeSearch(search, depth, masked ? uint64_t{3} << 62U : 0, duration);
    };
  }
  return RunTrials(line, arguments, trials);
}

}  // namespace
}  // namespace skua::bench

int main(int count, char** words) { return skua::bench::RunMatchCost({words + 1, words + count}); }
