// fid_cq. It grows as needed, so it never overruns, and reading it polls the domain.

#ifndef SKUA_FABRIC_COMPLETION_COMPLETION_QUEUE_H_
#define SKUA_FABRIC_COMPLETION_COMPLETION_QUEUE_H_

#include <atomic>
#include <list>
#include <memory>

#include "base/likely.h"
#include "fabric/address/address_table.h"
#include "fabric/domain/domain.h"
#include "fabric/errors.h"
#include "message/completion/completion_queue.h"

namespace skua::fabric {

class CompletionQueue final : public fid_cq, public Object, public Waitable {
 public:
  using Fid = fid_cq;

  CompletionQueue(Domain& domain, const fi_cq_attr& attributes, void* context);
  ~CompletionQueue();
  int Open();
  int Control(int command, void* argument) { return ControlWait(command, argument); }

  Domain& domain() const { return *domain_; }

  // Under the lock: where receive completions go. Those that name their source differently
  // go to different lanes, and keep their order only within each.
  message::CompletionQueue& LaneFor(std::shared_ptr<const AddressTable> sources,
                                    bool unknown_source_fails);
  message::CompletionQueue& LaneForTransmits() { return lanes_.front().queue; }

  template <typename Format>
  ssize_t Read(void* buffer, size_t count, fi_addr_t* sources);
  ssize_t BlockingRead(void* buffer, size_t count, fi_addr_t* sources, const void* condition,
                       int timeout_ms);
  ssize_t ReadError(fi_cq_err_entry* entry, uint64_t flags);
  const char* DescribeError(int provider_error, const void* data, char* buffer, size_t size);
  int Signal();

  worker::Monitor& monitor() override { return shared_; }
  bool HasNews() override;
  bool TakeNews() override;

 private:
  struct Lane {
    bool Fails(const Completion& completion) const;
    bool IsFromStranger(const Completion& completion) const;
    fi_addr_t SourceOf(const Completion& completion) const;

    message::CompletionQueue queue;
    std::shared_ptr<const AddressTable> sources;
    bool unknown_source_fails = false;
  };

  // Moves on to a lane that has entries, if this one has none.
  bool FindEntries() {
    return !lane_->queue.empty() || (SKUA_UNLIKELY(lanes_.size() > 1) && NextLane());
  }
  bool NextLane();
  bool TakeSignal(uint64_t signals_before);

  Use<Domain> domain_;
  worker::SharedCore& shared_;
  const fi_cq_attr attributes_;
  std::list<Lane> lanes_;
  std::list<Lane>::iterator lane_;
  bool used_ = false;      // Whether any receiver has been given a lane.
  bool signaled_ = false;  // Kept for the next sleeper, if there is none now.
  std::atomic<uint64_t> signals_ = 0;
  LastError last_error_;
};

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_COMPLETION_COMPLETION_QUEUE_H_
