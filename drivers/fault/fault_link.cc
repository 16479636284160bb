#include "fault/fault_link.h"

#include <algorithm>
#include <deque>
#include <utility>
#include <vector>

#include "base/random.h"
#include "link/buffer_pool.h"
#include "link/tail.h"

namespace skua::fault {
namespace {

using base::Count;

constexpr size_t kMaxWaitingFrames = 16384;
constexpr base::Duration kLongestReorder = std::chrono::milliseconds(1);

class FaultLink final : public link::Link {
 public:
  FaultLink(std::unique_ptr<Link> inner, const Faults& faults, base::Counters& counters)
      : inner_(std::move(inner)),
        faults_(faults),
        counters_(counters),
        random_(faults.seed),
        copies_({.buffer_bytes = inner_->properties().max_datagram_bytes,
                 .max_buffers = kMaxWaitingFrames}) {}

  const link::Properties& properties() const override { return inner_->properties(); }
  absl::StatusOr<Address> Bind(Address wanted) override { return inner_->Bind(wanted); }
  absl::StatusOr<Address> BindShard(Address wanted, const link::Share& share) override {
    return inner_->BindShard(wanted, share);
  }
  void Unbind(uint16_t port) override { inner_->Unbind(port); }
  void Free(std::span<const link::Buffer> buffers) override { inner_->Free(buffers); }
  absl::Status RegisterMemory(base::Bytes memory) override {
    return inner_->RegisterMemory(memory);
  }
  void DeregisterMemory(base::Bytes memory) override { inner_->DeregisterMemory(memory); }
  std::shared_ptr<void> PinMemory(base::Bytes memory) override { return inner_->PinMemory(memory); }

  size_t Allocate(std::span<link::Buffer> buffers) override {
    return copies_.in_use() < kMaxWaitingFrames / 2 ? inner_->Allocate(buffers) : 0;
  }

  size_t Receive(base::Time now, std::span<link::Incoming> frames) override {
    Release(now);
    return inner_->Receive(now, frames);
  }

  void Send(base::Time now, std::span<const link::Outgoing> frames) override {
    for (const link::Outgoing& frame : frames) Harm(now, frame);
    Release(now);
  }

  size_t TakeTroubles(std::span<link::Trouble> troubles) override {
    return inner_->TakeTroubles(troubles);
  }

  Address SourceFor(uint16_t port, Address destination) override {
    return inner_->SourceFor(port, destination);
  }

  uint16_t SourcePortFor(const link::Outgoing& frame) override {
    return inner_->SourcePortFor(frame);
  }

  bool HasCarrier() override { return inner_->HasCarrier(); }

  link::Sleep PrepareSleep(base::Time now) override {
    link::Sleep sleep = inner_->PrepareSleep(now);
    for (const Queue* queue : {&delayed_, &overtaken_}) {
      if (queue->empty()) continue;
      sleep.at_most = std::clamp(queue->front().due - now, base::Duration(), sleep.at_most);
    }
    return sleep;
  }

 private:
  // Its buffer is one of `copies_`, so that a long delay does not drain the inner link's pool.
  struct Waiting {
    base::Time due;
    link::Outgoing frame;
  };
  using Queue = std::deque<Waiting>;

  void Harm(base::Time now, link::Outgoing frame);
  void Keep(Queue& queue, base::Time due, const link::Outgoing& frame);
  void Release(base::Time now);
  void Flush(base::Time now);

  bool Strikes(double probability, Count count) {
    if (probability == 0 || !random_.Chance(probability)) return false;
    counters_.Add(count);
    return true;
  }

  const std::unique_ptr<Link> inner_;
  const Faults faults_;
  base::Counters& counters_;
  base::Random random_;
  link::BufferPool copies_;
  Queue delayed_;
  Queue overtaken_;
  std::vector<link::Outgoing> leaving_;
};

void FaultLink::Harm(base::Time now, link::Outgoing frame) {
  if (Strikes(faults_.loss, Count::kFaultDropped)) {
    inner_->Free({&frame.buffer, 1});
    return;
  }
  const base::Time due = now + faults_.delay;
  if (Strikes(faults_.duplicate, Count::kFaultDuplicated)) Keep(delayed_, due, frame);
  if (frame.size + frame.tail.size() != 0 && Strikes(faults_.corrupt, Count::kFaultCorrupted)) {
    frame = link::WithTailCopied(frame);
    const uint64_t bit = random_.Below(uint64_t{frame.size} * 8);
    frame.buffer.data[bit / 8] ^= std::byte{1} << (bit % 8);
  }
  if (faults_.delay.count() != 0) counters_.Add(Count::kFaultDelayed);
  if (Strikes(faults_.reorder, Count::kFaultReordered)) {
    Keep(overtaken_, now + kLongestReorder, frame);
    inner_->Free({&frame.buffer, 1});
    return;
  }
  if (faults_.delay.count() != 0) {
    Keep(delayed_, due, frame);
    inner_->Free({&frame.buffer, 1});
  } else {
    leaving_.push_back(frame);
  }
  for (; !overtaken_.empty(); overtaken_.pop_front()) {
    delayed_.push_back({due, overtaken_.front().frame});
  }
}

void FaultLink::Keep(Queue& queue, base::Time due, const link::Outgoing& frame) {
  link::Outgoing copy = frame;
  if (copies_.Allocate({&copy.buffer, 1}) == 0) {
    counters_.Add(Count::kDropLinkOverrun);
    return;
  }
  base::Copy(copy.buffer.data, frame.buffer.data, frame.size);
  queue.push_back({due, link::WithTailCopied(copy)});
}

void FaultLink::Release(base::Time now) {
  for (; !overtaken_.empty() && overtaken_.front().due <= now; overtaken_.pop_front()) {
    delayed_.push_back({now + faults_.delay, overtaken_.front().frame});
  }
  for (; !delayed_.empty() && delayed_.front().due <= now; delayed_.pop_front()) {
    if (leaving_.size() >= link::kMaxBurst) Flush(now);
    const link::Outgoing& kept = delayed_.front().frame;
    link::Outgoing frame = kept;
    if (inner_->Allocate({&frame.buffer, 1}) == 0) break;
    base::Copy(frame.buffer.data, kept.buffer.data, kept.size);
    copies_.Free(kept.buffer);
    leaving_.push_back(frame);
  }
  Flush(now);
}

void FaultLink::Flush(base::Time now) {
  if (!leaving_.empty()) inner_->Send(now, leaving_);
  leaving_.clear();
}

}  // namespace

std::unique_ptr<link::Link> Wrap(std::unique_ptr<link::Link> inner, const Faults& faults,
                                 base::Counters& counters) {
  if (!faults.any()) return inner;
  return std::make_unique<FaultLink>(std::move(inner), faults, counters);
}

}  // namespace skua::fault
