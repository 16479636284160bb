// fid_ep: anything that takes transfer calls. That is an endpoint, a context or an alias.
//
// A handle points to the halves that it has, and holds the flags of calls that take none.

#ifndef SKUA_FABRIC_TRANSFER_HANDLE_H_
#define SKUA_FABRIC_TRANSFER_HANDLE_H_

#include <rdma/fi_endpoint.h>

#include "base/likely.h"
#include "fabric/domain/domain.h"
#include "fabric/transfer/rx_context.h"
#include "fabric/transfer/tx_context.h"

namespace skua::fabric {

class Handle : public fid_ep, public Object {
 public:
  using Fid = fid_ep;

  virtual ~Handle() = default;

  Domain& domain() const { return *domain_; }

  uint64_t transmit_flags() const { return transmit_flags_; }
  uint64_t receive_flags() const { return receive_flags_; }
  uint64_t tagged_receive_flags() const { return tagged_receive_flags_; }

  // See TxContext::Refuse. It takes the lock.
  ssize_t Refuse(int code);

  template <typename Verb>
  ssize_t Start(const Call& call, const Verb& verb) {
    return tx_ != nullptr ? tx_->Start(call, verb) : -FI_EOPNOTSUPP;
  }
  ssize_t Post(const Posting& posting) {
    return rx_ != nullptr ? rx_->Post(posting) : -FI_EOPNOTSUPP;
  }

  // For a call with one buffer. The flags are `kFlags` and `chosen`, which need not be constant.
  template <uint64_t kFlags, typename Verb>
  [[gnu::always_inline]] ssize_t StartOne(iovec buffer, fi_addr_t peer, void* context,
                                          uint64_t chosen, uint64_t data, Verb verb) {
    if (SKUA_LIKELY(
            tx_ != nullptr && (chosen & ~(FI_COMPLETION | FI_TRANSMIT_COMPLETE)) == 0 &&
            tx_->TryStart({{&buffer, 1}, peer, context, kFlags | (chosen & FI_COMPLETION), data},
                          verb))) {
      return 0;
    }
    const iovec copy = buffer;  // So that the original need never be in memory.
    return Start({{&copy, 1}, peer, context, kFlags | chosen, data}, Verb(verb));
  }

  // The same for a receive.
  [[gnu::always_inline]] ssize_t PostOne(iovec buffer, Posting posting) {
    posting.buffers = {&buffer, 1};
    if (SKUA_LIKELY(rx_ != nullptr && rx_->TryPost(posting))) return 0;
    const iovec copy = buffer;
    return Post({{&copy, 1},
                 posting.source,
                 posting.context,
                 posting.flags,
                 posting.tagged,
                 posting.tag,
                 posting.ignore});
  }

  int Bind(fid_t other, uint64_t flags);
  int Control(int command, void* argument);
  ssize_t Cancel(void* context);
  int GetOption(int level, int name, void* value, size_t* size);
  int SetOption(int level, int name, const void* value, size_t size);
  ssize_t TransmitSizeLeft();
  ssize_t ReceiveSizeLeft();

  // These take the domain's lock themselves.
  virtual int SetName(void* /*name*/, size_t /*size*/) { return -FI_ENOSYS; }
  virtual int GetName(void* /*name*/, size_t* /*size*/) { return -FI_ENOSYS; }
  virtual int GetPeer(void* /*name*/, size_t* /*size*/) { return -FI_ENOSYS; }
  virtual int Connect(const void* /*name*/, const void* /*data*/, size_t /*size*/) {
    return -FI_ENOSYS;
  }
  virtual int Accept(const void* /*data*/, size_t /*size*/) { return -FI_ENOSYS; }
  virtual int Shutdown(uint64_t /*flags*/) { return -FI_ENOSYS; }
  virtual int OpenTransmitContext(int /*index*/, fi_tx_attr* /*attributes*/, fid_ep** /*handle*/,
                                  void* /*context*/) {
    return -FI_ENOSYS;
  }
  virtual int OpenReceiveContext(int /*index*/, fi_rx_attr* /*attributes*/, fid_ep** /*handle*/,
                                 void* /*context*/) {
    return -FI_ENOSYS;
  }

 protected:
  Handle(Domain& domain, size_t fclass, void* context);

  // Either may be null. The derived class owns them.
  void SetHalves(TxContext* tx, RxContext* rx) {
    tx_ = tx;
    rx_ = rx;
  }

  // Once it has its halves. -FI_EBADFLAGS, with nothing changed, if it cannot honour them all.
  int SetDefaultFlags(uint64_t transmit, uint64_t receive);
  virtual bool is_reliable() const { return true; }

  // Under the lock. Once enabled, a handle takes no more bindings but counters and BindLate's.
  int EnableOnce();

  // Under the lock. Queues and counters are bound here, and everything else by the derived class.
  virtual int BindOther(fid_t /*other*/, uint64_t /*flags*/) { return -FI_EINVAL; }
  virtual int BindLate(fid_t /*other*/, uint64_t /*flags*/) { return -FI_EOPBADSTATE; }
  virtual int PermitSharedMemory(bool /*permitted*/) { return -FI_ENOPROTOOPT; }
  virtual int Enable() = 0;

 private:
  class Alias;

  int BindQueue(CompletionQueue& queue, uint64_t flags);
  int BindCounter(Counter& counter, uint64_t flags);
  int GetFlags(uint64_t& flags) const;
  int SetFlags(uint64_t flags);

  TxContext* tx_ = nullptr;
  RxContext* rx_ = nullptr;
  uint64_t transmit_flags_ = 0;
  uint64_t receive_flags_ = 0;
  uint64_t tagged_receive_flags_ = 0;
  Use<Domain> domain_;
  bool enabled_ = false;
  bool is_alias_ = false;  // Bindings go through the original.
};

// FI_OPT_CM_DATA_SIZE and the like.
int GiveSizeOption(size_t option, void* value, size_t* size);

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_TRANSFER_HANDLE_H_
