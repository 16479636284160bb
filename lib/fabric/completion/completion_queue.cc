#include "fabric/completion/completion_queue.h"

#include <algorithm>
#include <array>

#include "base/likely.h"
#include "fabric/info/source.h"

namespace skua::fabric {
namespace {

// The room that a lane starts with.
constexpr size_t kDefaultQueueSize = 256;
constexpr size_t kMaxInitialQueueSize = 512;

// Our own operations end with no data, so an atomic that has some is a peer's.
bool IsIncoming(const Completion& completion) {
  return completion.operation == Operation::kReceive || completion.has_data;
}

uint64_t FlagsOf(const Completion& completion) {
  const uint64_t kind = completion.tagged ? FI_TAGGED : FI_MSG;
  if (completion.operation == Operation::kSend) return kind | FI_SEND;
  const uint64_t extras = (completion.has_data ? FI_REMOTE_CQ_DATA : 0) |
                          (completion.buffer_released ? FI_MULTI_RECV : 0);
  if (completion.operation == Operation::kReceive) return kind | FI_RECV | extras;
  switch (completion.operation) {
    case Operation::kWrite:
      return FI_RMA | FI_WRITE;
    case Operation::kRead:
      return FI_RMA | FI_READ;
    case Operation::kAtomic:
      return FI_ATOMIC | (completion.has_data ? FI_REMOTE_WRITE | extras : FI_WRITE);
    case Operation::kFetchAtomic:
      return FI_ATOMIC | FI_READ;
    case Operation::kRemoteWrite:
      return FI_RMA | FI_REMOTE_WRITE | extras;
    case Operation::kBufferReleased:
      return FI_MULTI_RECV;
    default:
      return 0;
  }
}

// Each format is a prefix of the next.
template <typename Format>
void FillEntry(Format& entry, const Completion& completion) {
  entry.op_context = completion.context;
  if constexpr (requires { entry.flags; }) {
    entry.flags = FlagsOf(completion);
    entry.len = completion.length;
  }
  if constexpr (requires { entry.buf; }) {
    entry.buf = completion.buffer;
    entry.data = completion.data;
  }
  if constexpr (requires { entry.tag; }) entry.tag = completion.tag;
}

template <typename Format>
ssize_t ReadEntries(CompletionQueue& queue, void* buffer, size_t count) {
  return queue.Read<Format>(buffer, count, nullptr);
}

ssize_t BlockingReadEntries(CompletionQueue& queue, void* buffer, size_t count,
                            const void* condition, int timeout_ms) {
  return queue.BlockingRead(buffer, count, nullptr, condition, timeout_ms);
}

template <typename Format>
fi_ops_cq completion_queue_ops = {.size = sizeof(fi_ops_cq),
                                  .read = kHotEntry<&ReadEntries<Format>>,
                                  .readfrom = kHotEntry<&CompletionQueue::Read<Format>>,
                                  .readerr = kEntry<&CompletionQueue::ReadError>,
                                  .sread = kEntry<&BlockingReadEntries>,
                                  .sreadfrom = kEntry<&CompletionQueue::BlockingRead>,
                                  .signal = kEntry<&CompletionQueue::Signal>,
                                  .strerror = kEntry<&CompletionQueue::DescribeError>};

fi_ops_cq* OpsForFormat(fi_cq_format format) {
  switch (format) {
    case FI_CQ_FORMAT_UNSPEC:
    case FI_CQ_FORMAT_CONTEXT:
      return &completion_queue_ops<fi_cq_entry>;
    case FI_CQ_FORMAT_MSG:
      return &completion_queue_ops<fi_cq_msg_entry>;
    case FI_CQ_FORMAT_DATA:
      return &completion_queue_ops<fi_cq_data_entry>;
    case FI_CQ_FORMAT_TAGGED:
      return &completion_queue_ops<fi_cq_tagged_entry>;
  }
  return nullptr;
}

std::string ExplainStranger(uint32_t format, Address sender) {
  if (!CanName(format, sender)) return ExplainNameless(sender);
  return "the sender " + sender.ToString() + " is not in the address vector";
}

// An entry does not say whose error it is, and the engine's words may name only a host or a link.
std::string ExplainFailure(const message::Engine& engine, const Completion& completion) {
  std::string cause = engine.Explain(completion.peer, completion.error);
  const bool is_the_peers =
      completion.error == Error::kPeerTimeout || completion.error == Error::kUnauthenticated;
  if (!is_the_peers || completion.peer.empty()) return cause;
  return "peer " + completion.peer.ToString() + ": " + cause;
}

}  // namespace

CompletionQueue::CompletionQueue(Domain& domain, const fi_cq_attr& attributes, void* context)
    : fid_cq{.fid = MakeFid<CompletionQueue>(FI_CLASS_CQ, context),
             .ops = OpsForFormat(attributes.format)},
      domain_(&domain),
      shared_(domain.shared()),
      attributes_(attributes) {
  const size_t size = attributes.size == 0 ? kDefaultQueueSize : attributes.size;
  lanes_.push_back({message::CompletionQueue(std::min(size, kMaxInitialQueueSize))});
  lane_ = lanes_.begin();
}

CompletionQueue::~CompletionQueue() { LeaveWaitSet(); }

int CompletionQueue::Open() {
  if (ops == nullptr || attributes_.wait_cond > FI_CQ_COND_THRESHOLD) return -FI_EINVAL;
  if ((attributes_.flags & ~FI_AFFINITY) != 0) return -FI_EBADFLAGS;
  return JoinWaitSet(domain_->fabric(), attributes_.wait_obj, attributes_.wait_set);
}

message::CompletionQueue& CompletionQueue::LaneFor(std::shared_ptr<const AddressTable> sources,
                                                   bool unknown_source_fails) {
  // A lane whose vector has closed has no endpoint left either.
  auto lane = std::ranges::find_if(lanes_, [&](const Lane& old) {
    return old.sources == sources && old.unknown_source_fails == unknown_source_fails;
  });
  if (lane == lanes_.end()) {
    lane = std::ranges::find_if(lanes_, [this](const Lane& old) {
      return !used_ || (old.sources.use_count() == 1 && old.queue.empty());
    });
    if (lane == lanes_.end()) lane = lanes_.emplace(lane);
    lane->sources = std::move(sources);
    lane->unknown_source_fails = unknown_source_fails;
  }
  used_ = true;
  return lane->queue;
}

[[gnu::noinline]] fi_addr_t CompletionQueue::Lane::SourceOf(const Completion& completion) const {
  if (!IsIncoming(completion) || sources == nullptr) return FI_ADDR_NOTAVAIL;
  sources->Refresh();
  return sources->IdOf(completion.peer);
}

// Cold, or every read keeps registers free for this call.
[[gnu::noinline, gnu::cold]] bool CompletionQueue::Lane::IsFromStranger(
    const Completion& completion) const {
  if (completion.operation != Operation::kReceive) return false;
  sources->Refresh();
  return sources->NumberOf(completion.peer) == FI_ADDR_NOTAVAIL;
}

inline bool CompletionQueue::Lane::Fails(const Completion& completion) const {
  return SKUA_UNLIKELY(completion.error != Error::kNone) ||
         (SKUA_UNLIKELY(unknown_source_fails) && IsFromStranger(completion));
}

template <typename Format>
inline ssize_t CompletionQueue::Read(void* buffer, size_t count, fi_addr_t* sources) {
  const worker::SharedCore::Guard lock(shared_);
  if (count == 0 || !FindEntries()) {
    shared_.Poll();
    if (!FindEntries()) return shared_.engine().stopped() ? -FI_ENOMEM : -FI_EAGAIN;
  }
  Lane& lane = *lane_;
  const std::span<const Completion> entries = lane.queue.entries();
  auto entry = entries.begin();
  size_t taken = 0;
  for (; taken != count && entry != entries.end(); ++taken, ++entry) {
    if (SKUA_UNLIKELY(lane.Fails(*entry))) {
      lane.queue.PopBefore(entry);
      return taken == 0 ? -FI_EAVAIL : static_cast<ssize_t>(taken);
    }
    FillEntry(static_cast<Format*>(buffer)[taken], *entry);
    if (sources != nullptr) sources[taken] = lane.SourceOf(*entry);
  }
  lane.queue.PopBefore(entry);
  if (SKUA_UNLIKELY(lanes_.size() > 1)) NextLane();
  return static_cast<ssize_t>(taken);
}

// A threshold in `condition` is only a hint, by the manual.
ssize_t CompletionQueue::BlockingRead(void* buffer, size_t count, fi_addr_t* sources,
                                      const void* /*condition*/, int timeout_ms) {
  const Patience patience(timeout_ms);
  const uint64_t signals = signals_;
  const auto ready = [this, signals] { return HasNews() || signals_ != signals; };
  for (;;) {
    const ssize_t result = ops->readfrom(this, buffer, count, sources);
    if (result != -FI_EAGAIN || TakeSignal(signals) || patience.exhausted()) return result;
    if (!patience.should_spin() && SleepOn(shared_, ready, patience) == Woken::kBySignal) {
      return ops->readfrom(this, buffer, count, sources);
    }
  }
}

ssize_t CompletionQueue::ReadError(fi_cq_err_entry* entry, uint64_t flags) {
  if ((flags & ~FI_PEEK) != 0) return -FI_EBADFLAGS;
  const std::lock_guard lock(shared_);
  if (!FindEntries() || !lane_->Fails(lane_->queue.front())) return -FI_EAGAIN;
  const Completion& completion = lane_->queue.front();
  const bool stranger = completion.error == Error::kNone;
  const uint32_t format = FormatOf(domain_->info());
  const std::string name = stranger ? EncodeName(format, completion.peer) : "";
  const std::string cause = stranger ? ExplainStranger(format, completion.peer)
                                     : ExplainFailure(shared_.engine(), completion);
  FillEntry(*entry, completion);
  entry->olen = completion.dropped;
  entry->err = stranger ? FI_EADDRNOTAVAIL : ErrorCode(completion.error);
  entry->prov_errno = static_cast<int>(completion.error);
  const uint32_t version = domain_->fabric().api_version;
  last_error_.Give(version, entry->prov_errno, cause, std::as_bytes(std::span(name)),
                   entry->err_data, &entry->err_data_size);
  if (version >= FI_VERSION(1, 20)) {
    // The entry gained the source, after the fields that 1.17 knows.
    base::Store(reinterpret_cast<std::byte*>(&entry->err_data_size + 1),
                lane_->SourceOf(completion));
  }
  if (flags != FI_PEEK) lane_->queue.Pop();
  return 1;
}

const char* CompletionQueue::DescribeError(int provider_error, const void* data, char* buffer,
                                           size_t size) {
  const std::lock_guard lock(shared_);
  return last_error_.Describe(provider_error, data, buffer, size);
}

int CompletionQueue::Signal() {
  const std::lock_guard lock(shared_);
  signaled_ = true;
  ++signals_;
  return 0;
}

bool CompletionQueue::HasNews() { return signaled_ || FindEntries() || shared_.engine().stopped(); }

bool CompletionQueue::TakeNews() {
  const std::lock_guard lock(shared_);
  return std::exchange(signaled_, false) || HasNews();
}

[[gnu::noinline]] bool CompletionQueue::NextLane() {
  for (size_t tried = 0; tried < lanes_.size(); ++tried) {
    if (++lane_ == lanes_.end()) lane_ = lanes_.begin();
    if (!lane_->queue.empty()) return true;
  }
  return false;
}

bool CompletionQueue::TakeSignal(uint64_t signals_before) {
  const std::lock_guard lock(shared_);
  return std::exchange(signaled_, false) || signals_ != signals_before;
}

}  // namespace skua::fabric
