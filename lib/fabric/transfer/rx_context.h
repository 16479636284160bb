// The receiving half of an endpoint, or one receive context: its posted receives and their reports.
//
// The calls that post take the domain's lock. The others need it held.

#ifndef SKUA_FABRIC_TRANSFER_RX_CONTEXT_H_
#define SKUA_FABRIC_TRANSFER_RX_CONTEXT_H_

#include <array>
#include <memory>
#include <optional>

#include "base/intrusive_list.h"
#include "base/likely.h"
#include "datagram/datagram.h"
#include "fabric/address/address_table.h"
#include "fabric/completion/reporting.h"
#include "fabric/errors.h"
#include "fabric/info/flags.h"
#include "fabric/new_names.h"
#include "message/match/receive_queue.h"

namespace skua::fabric {

// The arguments that all receives have.
struct Posting {
  message::Buffers buffers;
  fi_addr_t source;
  void* context;
  uint64_t flags;
  bool tagged = false;
  uint64_t tag = 0;
  uint64_t ignore = 0;
};

class RxContext : public base::ListNode<RxContext> {
 public:
  RxContext(Domain& domain, const fi_rx_attr& attributes, bool datagrams);
  RxContext(const RxContext&) = delete;
  RxContext& operator=(const RxContext&) = delete;
  ~RxContext();

  bool wanted() const { return (capabilities_ & FI_RECV) != 0; }
  bool reports() const;
  bool has_tagged_multi_receive() const { return (capabilities_ & kTaggedMultiReceive) != 0; }

  int BindQueue(CompletionQueue& queue, uint64_t flags) { return binding_.Bind(queue, flags); }

  // Also once it is enabled: the counter then has what ends from now on.
  int BindCounter(Counter& counter, uint64_t flags);

  // Takes its receives from a shared context, which outlives it.
  int ShareFrom(RxContext& context);

  // A null table means that sources have no numbers.
  void Enable(std::shared_ptr<const AddressTable> table);

  // Ends its own posted receives with FI_ECANCELED.
  void CancelPosted();

  // Before a close: nothing is reported from now on, except for a shared context's buffers.
  void Silence();

  message::Channel& channel() { return channel_; }
  datagram::DatagramQueue& datagram_queue() { return *owner_->own_datagrams_; }

  size_t min_multi_receive() const { return min_multi_receive_; }
  void set_min_multi_receive(size_t bytes) { min_multi_receive_ = bytes; }

  bool Cancel(void* context);
  ssize_t SizeLeft() const;

  ssize_t Post(const Posting& posting);

  // The commonest case of that: a plain receive while no message waits, by the thread that has the
  // domain to itself. It does nothing in any other case.
  [[gnu::always_inline]] bool TryPost(const Posting& posting) {
    worker::SharedCore& shared = shared_;
    if (SKUA_UNLIKELY((posting.flags & kUnusualFlags) != 0 || !shared.TryLockQuickly()))
      return false;
    Address source;
    const bool posted = SKUA_LIKELY(quick_queue_ != nullptr && FindSource(posting, source)) &&
                        quick_queue_->TryPost(ReceiveOf(posting, source));
    shared.UnlockQuickly();
    return posted;
  }

 private:
  static constexpr uint64_t kUnusualFlags = FI_MULTI_RECV | FI_TRIGGER | kProbeFlags;

  // What peers' operations leave while its port is open and it is not yet enabled.
  struct Early {
    explicit Early(message::TriggerQueue& triggers)
        : receives(triggers), writes(triggers), reads(triggers) {}

    message::CompletionQueue entries{0};
    message::Counter receives;  // Into the buffers of a shared context.
    message::Counter writes;
    message::Counter reads;
  };

  // Leaves `source` alone if any will do.
  bool FindSource(const Posting& posting, Address& source) const {
    const AddressTable* const table = directed_[posting.tagged ? 1 : 0];
    if (posting.source == FI_ADDR_UNSPEC || table == nullptr) return true;
    source = table->Find(posting.source);
    return !source.empty();
  }
  message::Receive ReceiveOf(const Posting& posting, Address source) const {
    return {.pattern = {posting.tag, posting.ignore, source, posting.tagged},
            .buffers = posting.buffers,
            .context = posting.context,
            .quiet = binding_.IsQuiet(posting.flags)};
  }

  bool FindSourceWarily(const Posting& posting, Address& source) const;
  void Direct();
  void ConnectCounters();
  void ReportEarly(message::CompletionQueue* queue);
  ssize_t PostDatagram(const message::Receive& receive, uint64_t flags);
  ssize_t Probe(const message::Receive& receive, uint64_t flags);
  ssize_t Defer(const message::Receive& receive);
  void Adopt(RxContext& member);
  void FollowFirstMember();

  worker::SharedCore& shared_;
  message::ReceiveQueue* queue_ = nullptr;         // Set once enabled, unless it takes datagrams.
  message::ReceiveQueue* quick_queue_ = nullptr;   // The same, if FindSource is enough.
  std::array<const AddressTable*, 2> directed_{};  // For untagged and for tagged receives.
  QueueBinding binding_;
  message::Channel channel_;
  Domain& domain_;
  const uint64_t capabilities_;
  const size_t size_;
  bool enabled_ = false;
  bool needs_source_ = false;  // FI_EXACT_DIRECTED_RECV
  std::optional<Early> early_;
  size_t min_multi_receive_ = 64;
  RxContext* owner_ = this;        // Whose queue it uses.
  base::List<RxContext> members_;  // Of a shared context: those that are enabled.
  std::optional<message::ReceiveQueue> own_queue_;
  std::optional<datagram::DatagramQueue> own_datagrams_;
  std::shared_ptr<const AddressTable> table_;
  Use<Counter> receives_;
  Use<Counter> remote_writes_;
  Use<Counter> remote_reads_;
};

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_TRANSFER_RX_CONTEXT_H_
