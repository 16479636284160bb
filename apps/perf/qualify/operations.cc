// Every operation at every size, with each byte compared.

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "common/interrupt.h"
#include "common/units.h"
#include "perf/qualify/checks.h"
#include "perf/qualify/client.h"

namespace skua::perf::qualify {
namespace {

// Past the largest frame of any link.
constexpr size_t kEverySizeBytes = size_t{10} << 10U;
constexpr size_t kLargestPowerBytes = size_t{4} << 20U;
constexpr size_t kBatchBytes = kLargestPowerBytes + 1;
constexpr size_t kBatchOperations = 128;

// Sizes that are in flight together.
using Batch = std::vector<size_t>;

std::vector<Batch> MakeBatches() {
  std::vector<Batch> batches(1);
  size_t bytes = 0;
  const auto add = [&](size_t size) {
    if (batches.back().size() == kBatchOperations || bytes + size > kBatchBytes) {
      batches.emplace_back();
      bytes = 0;
    }
    batches.back().push_back(size);
    bytes += size;
  };
  for (size_t size = 0; size <= kEverySizeBytes; ++size) add(size);
  for (size_t power = size_t{16} << 10U; power <= kLargestPowerBytes; power *= 2) {
    for (const size_t size : {power - 1, power, power + 1}) add(size);
  }
  return batches;
}

class Sweep {
 public:
  Sweep(const Context& context, Traffic traffic)
      : traffic_(traffic), client_(context.worker, context.server, context.timeout) {}

  Outcome Run();

 private:
  // Takes an operation's number and size, and its place if the batch is laid end to end.
  using Step = std::function<bool(uint32_t number, size_t size, size_t offset)>;

  absl::Status Complete(const Batch& batch, const Step& start);
  absl::Status Transfer(const Batch& batch);
  std::span<std::byte> Landing(size_t offset, size_t size) {
    return std::span(landing_).subspan(offset, size);
  }

  const Traffic traffic_;
  const Pattern pattern_{kBatchBytes};
  std::vector<std::byte> landing_ = std::vector<std::byte>(kBatchBytes);  // Outlives the client.
  Client client_;
  uint32_t done_ = 0;
  uint64_t corrupt_ = 0;
};

// Starts each operation of the batch, and waits for all.
absl::Status Sweep::Complete(const Batch& batch, const Step& start) {
  const uint64_t goal = client_.progress().answers + batch.size();
  size_t next = 0;
  size_t offset = 0;
  return client_.Await([&] {
    while (next < batch.size() && start(done_ + next, batch[next], offset)) offset += batch[next++];
    return client_.progress().answers >= goal;
  });
}

absl::Status Sweep::Transfer(const Batch& batch) {
  if (!IsRma(traffic_)) {
    return Complete(batch, [&](uint32_t, size_t size, size_t) { return client_.Send(size); });
  }
  const bool writes = traffic_ == Traffic::kWrite;
  const Step write = [&](uint32_t number, size_t size, size_t offset) {
    return client_.Write(offset, pattern_.Payload(number, size));
  };
  const Step read = [&](uint32_t number, size_t size, size_t offset) {
    return client_.Read(writes ? offset : Pattern::Start(number), Landing(offset, size));
  };
  absl::Status status = writes ? Complete(batch, write) : absl::OkStatus();
  if (status.ok()) status = Complete(batch, read);
  for (size_t index = 0, offset = 0; status.ok() && index < batch.size();
       offset += batch[index++]) {
    corrupt_ += pattern_.Matches(done_ + index, Landing(offset, batch[index])) ? 0 : 1;
  }
  return status;
}

Outcome Sweep::Run() {
  if (!client_.Greet(traffic_, kBatchBytes).ok()) return Outcome::Failed(client_.status());
  for (const Batch& batch : MakeBatches()) {
    if (apps::IsInterrupted()) break;
    if (const absl::Status status = Transfer(batch); !status.ok()) {
      return Outcome::Failed(absl::UnavailableError(absl::StrCat(
          "between ", batch.front(), " and ", batch.back(), " B: ", status.message())));
    }
    done_ += batch.size();
  }
  client_.Leave();
  corrupt_ += client_.progress().corrupt;
  Outcome outcome = {
      .summary = absl::StrCat(done_, " sizes from 0 B to ", apps::FormatSize(kLargestPowerBytes),
                              ", ", corrupt_, " corrupt"),
      .figures = {{"sizes", done_}, {"corrupt", corrupt_}}};
  if (corrupt_ > 0) outcome.Fail("payloads arrived corrupt", kCorruptionCure);
  return outcome;
}

// Applies atomics to one word of a region, one at a time, and follows what the word must hold.
class AtomicChain {
 public:
  AtomicChain(const Context& context, Endpoint endpoint, RemoteAddress word)
      : context_(context), word_(word), endpoint_(std::move(endpoint)) {}

  absl::Status Apply(AtomicOp op, uint64_t operand, uint64_t compare, uint64_t then) {
    Atomic atomic = {.op = op,
                     .operands = std::as_bytes(std::span(&operand, 1)),
                     .result = std::as_writable_bytes(std::span(&old_, 1))};
    if (op == AtomicOp::kSwapIfEqual) atomic.compare = std::as_bytes(std::span(&compare, 1));
    Completion completion = {.error = endpoint_.Apply(context_.server, word_, atomic, {this})};
    // The peer timeout bounds the wait.
    while (completion.error == Error::kNone && completion.context != this) {
      context_.worker.Poll();
      if (context_.worker.TakeCompletions({&completion, 1}) == 0) {
        context_.worker.Sleep(std::chrono::milliseconds(1));
      }
    }
    if (completion.error != Error::kNone) {
      return absl::UnavailableError(context_.worker.Explain(context_.server, completion.error));
    }
    ++applied_;
    wrong_ += old_ == std::exchange(value_, then) ? 0 : 1;
    return absl::OkStatus();
  }

  uint64_t value() const { return value_; }
  uint64_t applied() const { return applied_; }
  uint64_t wrong() const { return wrong_; }

 private:
  const Context& context_;
  const RemoteAddress word_;
  uint64_t old_ = 0;
  uint64_t value_ = 0;
  uint64_t applied_ = 0;
  uint64_t wrong_ = 0;
  Endpoint endpoint_;
};

}  // namespace

Outcome CheckSizes(const Context& context, Traffic traffic) {
  // Registered, so that a link which can send in place does.
  const Bytes payloads = Pattern::Prepare(kBatchBytes);
  const absl::StatusOr<Region> region =
      context.worker.Register({const_cast<std::byte*>(payloads.data()), payloads.size()}, {});
  return region.ok() ? Sweep(context, traffic).Run() : Outcome::Failed(region.status());
}

Outcome CheckAtomics(const Context& context) {
  constexpr uint64_t kRounds = 25;
  Client client(context.worker, context.server, context.timeout);
  absl::Status status = client.Greet(Traffic::kWrite, sizeof(uint64_t));
  absl::StatusOr<Endpoint> endpoint = status.ok() ? context.worker.OpenEndpoint() : status;
  if (!endpoint.ok()) return Outcome::Failed(endpoint.status());

  AtomicChain chain(context, *std::move(endpoint), client.region());
  for (uint64_t round = 1; round <= kRounds; ++round) {
    const uint64_t operand = round * 0x9e37'79b9'7f4a'7c15;
    using enum AtomicOp;
    status = chain.Apply(kSum, operand, 0, chain.value() + operand);
    if (status.ok()) status = chain.Apply(kSwapIfEqual, operand, ~chain.value(), chain.value());
    if (status.ok()) status = chain.Apply(kSwapIfEqual, ~operand, chain.value(), ~operand);
    if (status.ok()) status = chain.Apply(kBitXor, round, 0, chain.value() ^ round);
    if (!status.ok()) return Outcome::Failed(status);
  }
  client.Leave();
  Outcome outcome = {
      .summary = absl::StrCat(chain.applied(), " sums, swaps and xors, ", chain.wrong(), " wrong"),
      .figures = {{"applied", chain.applied()}, {"wrong", chain.wrong()}}};
  if (chain.wrong() > 0) outcome.Fail("atomics fetched wrong values", kCorruptionCure);
  return outcome;
}

}  // namespace skua::perf::qualify
