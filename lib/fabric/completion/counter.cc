#include "fabric/completion/counter.h"

#include "base/bytes.h"
#include "fabric/new_names.h"

namespace skua::fabric {
namespace {

fi_ops_cntr counter_ops = {.size = sizeof(fi_ops_cntr),
                           .read = kEntry<&Counter::Read>,
                           .readerr = kEntry<&Counter::ReadErrors>,
                           .add = kEntry<&Counter::Add>,
                           .set = kEntry<&Counter::Set>,
                           .wait = kEntry<&Counter::Wait>,
                           .adderr = kEntry<&Counter::AddErrors>,
                           .seterr = kEntry<&Counter::SetErrors>};

}  // namespace

Counter::Counter(Domain& domain, const fi_cntr_attr& attributes, void* context)
    : fid_cntr{.fid = MakeFid<Counter>(FI_CLASS_CNTR, context), .ops = &counter_ops},
      domain_(&domain),
      attributes_(attributes) {}

Counter::~Counter() {
  LeaveWaitSet();
  if (!value_) return;
  const std::lock_guard lock(domain_->shared());
  domain_->RemoveCounter(*value_);
  value_.reset();
}

int Counter::Open() {
  const int events = base::Load<int>(reinterpret_cast<const std::byte*>(&attributes_.events));
  if (events != FI_CNTR_EVENTS_COMP) return events == kCountBytes ? -FI_ENOSYS : -FI_EINVAL;
  if (attributes_.flags != 0) return -FI_EBADFLAGS;
  {
    const std::lock_guard lock(domain_->shared());
    domain_->AddCounter(value_.emplace(domain_->shared().engine().triggers()));
  }
  return JoinWaitSet(domain_->fabric(), attributes_.wait_obj, attributes_.wait_set);
}

int Counter::Control(int command, void* argument) { return ControlWait(command, argument); }

uint64_t Counter::Read() {
  const std::lock_guard lock(domain_->shared());
  domain_->shared().Poll();
  return noticed_successes_ = value_->successes();
}

uint64_t Counter::ReadErrors() {
  const std::lock_guard lock(domain_->shared());
  domain_->shared().Poll();
  return noticed_errors_ = reported_errors_ = value_->errors();
}

int Counter::Change(uint64_t successes, uint64_t errors, Keep keep) {
  const std::lock_guard lock(domain_->shared());
  value_->Set(successes + (keep == Keep::kErrors ? 0 : value_->successes()),
              errors + (keep == Keep::kSuccesses ? 0 : value_->errors()));
  if (keep == Keep::kSuccesses) reported_errors_ = errors;
  if (value_->has_triggers()) domain_->shared().Poll();
  return 0;
}

// An error that the progress thread counted before the call ends the wait too, unless it is known.
int Counter::Wait(uint64_t threshold, int timeout_ms) {
  const Patience patience(timeout_ms);
  worker::SharedCore& shared = domain_->shared();
  std::unique_lock lock(shared);
  const uint64_t errors = reported_errors_;
  const auto over = [&] {
    return value_->successes() >= threshold || value_->errors() != errors ||
           shared.engine().stopped();
  };
  for (shared.Poll(); !over(); shared.Poll()) {
    if (patience.exhausted()) return -FI_ETIMEDOUT;
    lock.unlock();
    if (!patience.should_spin()) SleepOn(shared, over, patience);
    lock.lock();
  }
  if (value_->successes() >= threshold) return 0;
  if (shared.engine().stopped()) return -FI_ENOMEM;
  reported_errors_ = value_->errors();
  return -FI_EAVAIL;
}

bool Counter::HasNews() {
  return value_->successes() != noticed_successes_ || value_->errors() != noticed_errors_;
}

bool Counter::TakeNews() {
  const std::lock_guard lock(domain_->shared());
  const bool news = HasNews();
  noticed_successes_ = value_->successes();
  noticed_errors_ = value_->errors();
  return news;
}

}  // namespace skua::fabric
