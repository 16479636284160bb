#include "fabric/domain/domain.h"

#include "fabric/old_names.h"
#include "fabric/provider.h"

namespace skua::fabric {

Domain::Domain(Fabric& fabric, const fi_info& info, fi_ops_domain& factories,
               fi_ops_mr& registration, void* context)
    : fid_domain{.fid = MakeFid<Domain>(FI_CLASS_DOMAIN, context),
                 .ops = &factories,
                 .mr = &registration},
      fabric_(&fabric),
      info_(CopyInfo(&info)) {}

Domain::~Domain() {
  if (connection_ports_.empty()) return;
  const std::lock_guard lock(shared());
  connection_ports_.CloseAll(shared());
}

int Domain::Open() {
  const absl::Status status = worker_.Open(*info_->domain_attr);
  return status.ok() ? 0 : Complain(status);
}

int Domain::Bind(fid_t other, uint64_t flags) {
  auto* const queue = As<EventQueue>(other);
  if (queue == nullptr || events_) return -FI_EINVAL;
  if ((flags & ~kRegisterMr) != 0) return -FI_EBADFLAGS;
  events_ = Use(queue);
  announce_regions_ = flags != 0;
  return 0;
}

bool Domain::CancelTriggers(const void* owner, void* context) {
  size_t canceled = 0;
  for (message::Counter* counter : counters_) {
    canceled += counter->CancelTriggers(owner, context);
    if (canceled != 0 && context != nullptr) break;
  }
  return canceled != 0;
}

}  // namespace skua::fabric
