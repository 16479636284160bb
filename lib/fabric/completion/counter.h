// fid_cntr. Reading it polls the domain.

#ifndef SKUA_FABRIC_COMPLETION_COUNTER_H_
#define SKUA_FABRIC_COMPLETION_COUNTER_H_

#include <optional>

#include "fabric/domain/domain.h"
#include "message/completion/counter.h"

namespace skua::fabric {

class Counter final : public fid_cntr, public Object, public Waitable {
 public:
  using Fid = fid_cntr;

  Counter(Domain& domain, const fi_cntr_attr& attributes, void* context);
  ~Counter();
  int Open();
  int Control(int command, void* argument);

  Domain& domain() const { return *domain_; }
  message::Counter& value() { return *value_; }

  uint64_t Read();
  uint64_t ReadErrors();
  int Add(uint64_t amount) { return Change(amount, 0, Keep::kBoth); }
  int AddErrors(uint64_t amount) { return Change(0, amount, Keep::kBoth); }
  int Set(uint64_t value) { return Change(value, 0, Keep::kErrors); }
  int SetErrors(uint64_t value) { return Change(0, value, Keep::kSuccesses); }
  int Wait(uint64_t threshold, int timeout_ms);

  worker::Monitor& monitor() override { return domain_->shared(); }
  bool HasNews() override;
  bool TakeNews() override;

 private:
  enum class Keep : uint8_t { kBoth, kSuccesses, kErrors };

  // Adds to the counts that are kept, and replaces the other.
  int Change(uint64_t successes, uint64_t errors, Keep keep);

  Use<Domain> domain_;
  const fi_cntr_attr attributes_;
  std::optional<message::Counter> value_;

  // What the application last knew of, and the errors that it has read or been woken for.
  uint64_t noticed_successes_ = 0;
  uint64_t noticed_errors_ = 0;
  uint64_t reported_errors_ = 0;
};

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_COMPLETION_COUNTER_H_
