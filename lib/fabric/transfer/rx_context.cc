#include "fabric/transfer/rx_context.h"

#include <algorithm>
#include <vector>

#include "fabric/info/attributes.h"

namespace skua::fabric {

RxContext::RxContext(Domain& domain, const fi_rx_attr& attributes, bool datagrams)
    : shared_(domain.shared()),
      domain_(domain),
      capabilities_(attributes.caps),
      size_(attributes.size == 0 ? kDefaultReceiveSize
                                 : std::min(attributes.size, message::kMaxPosted)) {
  if (datagrams) {
    own_datagrams_.emplace(size_);
  } else {
    own_queue_.emplace(shared_.engine().matching());
    if (wanted()) channel_.queue = &*own_queue_;
  }
  early_.emplace(shared_.engine().triggers());
  channel_.receives.queue = &early_->entries;
  channel_.receives.counter = &early_->receives;
  channel_.remote_writes = &early_->writes;
  channel_.remote_reads = &early_->reads;
  channel_.remote_atomic = Operation::kAtomic;
}

RxContext::~RxContext() {
  channel_.receives.queue = nullptr;
  channel_.receives.counter = nullptr;
  domain_.CancelTriggers(this);
  base::List<RxContext>::Remove(*this);
  if (owner_ != this) owner_->FollowFirstMember();
}

bool RxContext::reports() const { return binding_.queue || receives_ || owner_->binding_.queue; }

int RxContext::BindCounter(Counter& counter, uint64_t flags) {
  int result = 0;
  if ((flags & FI_RECV) != 0) result = BindCounterTo(receives_, counter);
  if (result == 0 && (flags & FI_REMOTE_WRITE) != 0)
    result = BindCounterTo(remote_writes_, counter);
  if (result == 0 && (flags & FI_REMOTE_READ) != 0) result = BindCounterTo(remote_reads_, counter);
  if (early_) return result;
  ConnectCounters();
  for (RxContext& member : members_) member.ConnectCounters();
  return result;
}

void RxContext::ConnectCounters() {
  channel_.receives.counter = ValueOf(receives_ ? receives_ : owner_->receives_);
  channel_.remote_writes = ValueOf(remote_writes_);
  channel_.remote_reads = ValueOf(remote_reads_);
}

int RxContext::ShareFrom(RxContext& context) {
  if (owner_ != this || context.own_queue_.has_value() != own_queue_.has_value()) return -FI_EINVAL;
  owner_ = &context;
  if (channel_.queue != nullptr) channel_.queue = &*context.own_queue_;
  return 0;
}

void RxContext::Enable(std::shared_ptr<const AddressTable> table) {
  if (!binding_.queue && owner_->binding_.queue) {
    binding_ = {Use(owner_->binding_.queue.get()), owner_->binding_.selective};
  }
  message::CompletionQueue* lane = nullptr;
  if (binding_.queue) {
    const bool numbered = table != nullptr;
    lane = &binding_.queue->LaneFor(table, numbered && (capabilities_ & FI_SOURCE_ERR) != 0);
  }
  if (early_) ReportEarly(lane);
  channel_.receives.queue = lane;
  ConnectCounters();
  table_ = std::move(table);
  queue_ = channel_.queue;
  Direct();
  enabled_ = wanted();
  if (owner_ != this) owner_->Adopt(*this);
}

// If it throws, what is left is reported at the next try.
void RxContext::ReportEarly(message::CompletionQueue* queue) {
  for (; queue != nullptr && !early_->entries.empty(); early_->entries.Pop()) {
    queue->Append() = early_->entries.front();
  }
  const auto carry = [](const message::Counter& from, const Use<Counter>& to) {
    if (to) to->value().Add(from.successes(), from.errors());
  };
  carry(early_->receives, receives_ ? receives_ : owner_->receives_);
  carry(early_->writes, remote_writes_);
  carry(early_->reads, remote_reads_);
  early_.reset();
}

// FI_EXACT_DIRECTED_RECV narrows either of the other two, and alone it is about all receives.
void RxContext::Direct() {
  needs_source_ =
      (capabilities_ & kExactDirectedReceive) != 0 && domain_.fabric().api_version >= kVersion2;
  const bool tagged = (capabilities_ & kTaggedDirectedReceive) != 0;
  const bool all = (capabilities_ & FI_DIRECTED_RECV) != 0 || (needs_source_ && !tagged);
  directed_ = {all ? table_.get() : nullptr, all || tagged ? table_.get() : nullptr};
  const bool is_wary = directed_[1] != nullptr && (needs_source_ || table_->is_shared());
  quick_queue_ = is_wary ? nullptr : queue_;
}

bool RxContext::FindSourceWarily(const Posting& posting, Address& source) const {
  const AddressTable* const table = directed_[posting.tagged ? 1 : 0];
  // A claim finds its message by context alone.
  if (table == nullptr || (posting.flags & (FI_PEEK | FI_CLAIM)) == FI_CLAIM) return true;
  if (posting.source == FI_ADDR_UNSPEC) return !needs_source_;
  table->Refresh();
  return FindSource(posting, source);
}

// A shared context numbers sources as its endpoints do.
void RxContext::Adopt(RxContext& member) {
  if (members_.empty()) Enable(member.table_);
  if (!base::List<RxContext>::IsLinked(member)) members_.PushBack(member);
  FollowFirstMember();
}

// Without a queue of its own, it reports to an endpoint's, but does not keep that from closing.
void RxContext::FollowFirstMember() {
  if (binding_.queue) return;
  const RxContext* const first = members_.front();
  channel_.receives.queue = first != nullptr ? first->channel_.receives.queue : nullptr;
  if (first != nullptr) binding_.selective = first->binding_.selective;
}

void RxContext::CancelPosted() {
  domain_.CancelTriggers(this);
  if (own_queue_) own_queue_->CancelAll(channel_.receives);
}

void RxContext::Silence() {
  channel_.remote_writes = channel_.remote_reads = nullptr;
  if (owner_ != this) return;
  channel_.receives.queue = nullptr;
  channel_.receives.counter = nullptr;
}

bool RxContext::Cancel(void* context) {
  if (!enabled_) return false;
  if (queue_ == nullptr) return datagram_queue().Cancel(context, channel_.receives);
  return domain_.CancelTriggers(this, context) || queue_->Cancel(context, channel_.receives);
}

ssize_t RxContext::SizeLeft() const {
  if (!enabled_) return wanted() ? -FI_EOPBADSTATE : -FI_EOPNOTSUPP;
  return static_cast<ssize_t>(queue_ != nullptr ? message::kMaxPosted - queue_->posted()
                                                : owner_->own_datagrams_->room());
}

[[gnu::noinline]] ssize_t RxContext::Post(const Posting& posting) {
  const worker::SharedCore::Guard lock(shared_);
  Address source;
  if (!FindSourceWarily(posting, source)) return -FI_EINVAL;
  message::Receive receive = ReceiveOf(posting, source);
  const uint64_t flags = posting.flags;
  if (!enabled_) return wanted() ? -FI_EOPBADSTATE : -FI_EOPNOTSUPP;
  if (queue_ == nullptr) return PostDatagram(receive, flags);
  if ((flags & FI_MULTI_RECV) != 0) {
    if (receive.buffers.size() != 1) return -FI_EINVAL;
    receive.multi_min_bytes = std::max<size_t>(min_multi_receive_, 1);
  }
  ssize_t result = 0;
  if ((flags & kProbeFlags) != 0) {
    result = Probe(receive, flags);
  } else if ((flags & FI_TRIGGER) != 0) {
    result = Defer(receive);
  } else {
    result = ReturnCode(queue_->Post(receive));
  }
  shared_.core().Kick();
  return result;
}

ssize_t RxContext::PostDatagram(const message::Receive& receive, uint64_t flags) {
  if (receive.pattern.tagged) return -FI_EOPNOTSUPP;
  if ((flags & kReliableReceiveFlags) != 0) return -FI_EBADFLAGS;
  return ReturnCode(datagram_queue().Post(receive));
}

ssize_t RxContext::Probe(const message::Receive& receive, uint64_t flags) {
  std::optional<Completion> found;
  switch (flags & kUnusualFlags) {
    case FI_CLAIM:
      return ReturnCode(queue_->ReceiveClaimed(receive));
    case FI_CLAIM | FI_DISCARD:
      found = queue_->DiscardClaimed(receive.context);
      if (!found) return -FI_ENOMSG;
      break;
    case FI_PEEK:
    case FI_PEEK | FI_CLAIM:
    case FI_PEEK | FI_DISCARD: {
      using Action = message::PeekAction;
      const Action action = (flags & FI_CLAIM) != 0     ? Action::kClaim
                            : (flags & FI_DISCARD) != 0 ? Action::kDiscard
                                                        : Action::kLook;
      if (action == Action::kClaim && receive.context == nullptr) return -FI_EINVAL;
      shared_.Poll();
      found = queue_->Peek(receive.pattern, action, receive.context);
      break;
    }
    default:
      return -FI_EBADFLAGS;
  }
  Completion completion = found.value_or(Completion{.tag = receive.pattern.tag,
                                                    .operation = Operation::kReceive,
                                                    .error = Error::kNoMessage,
                                                    .tagged = true});
  completion.context = receive.context;
  message::CompletionTarget{.queue = channel_.receives.queue}.Report(completion, /*quiet=*/false);
  return 0;
}

ssize_t RxContext::Defer(const message::Receive& receive) {
  if (receive.buffers.size() > kMaxSegments) return -FI_EINVAL;
  std::vector<iovec> buffers(receive.buffers.begin(), receive.buffers.end());
  auto post = [this, later = receive, buffers = std::move(buffers)]() mutable {
    later.buffers = buffers;
    return queue_->Post(later);
  };
  const Completion description{.context = receive.context,
                               .tag = receive.pattern.tag,
                               .operation = Operation::kReceive,
                               .tagged = receive.pattern.tagged};
  return DeferToTrigger(domain_, this, channel_.receives, description, std::move(post));
}

}  // namespace skua::fabric
