#include "fabric/domain/domain.h"

#include "base/bytes.h"
#include "fabric/info/open_objects.h"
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
  if (worker_ == nullptr) return;
  OpenObjects::Get().Remove(&fid);
  if (!connection_ports_.empty()) {
    const std::lock_guard lock(shared());
    connection_ports_.CloseAll(shared());
  }
  worker_->Vacate();
}

int Domain::Open() {
  absl::StatusOr<AuthKey> key = AuthKey::Read(AuthKeyFields::Of(info_->domain_attr));
  if (!key.ok()) return Complain(key.status());
  key_ = *std::move(key);
  WipeAuthKeys(*info_);
  Worker::Opened worker = Worker::ForDomain(*fabric_, *info_);
  if (!worker.ok()) return Complain(worker.status());
  worker_ = *std::move(worker);
  OpenObjects::Get().AddDomain(*this, *fabric_, *info_);
  return 0;
}

int Domain::Bind(fid_t other, uint64_t flags) {
  auto* const queue = As<EventQueue>(other);
  if (queue == nullptr || events_) return -FI_EINVAL;
  if ((flags & ~kRegisterMr) != 0) return -FI_EBADFLAGS;
  events_ = Use(queue);
  announce_regions_ = flags != 0;
  return 0;
}

// A raw key is the key's own eight bytes, so mapping one takes nothing that has to be freed.
int Domain::Control(int command, void* argument) {
  if (command == FI_UNMAP_KEY) return 0;
  if (command != FI_MAP_RAW_MR) return -FI_ENOSYS;
  const auto* const request = static_cast<const struct fi_mr_map_raw*>(argument);
  if (request == nullptr || request->raw_key == nullptr || request->key == nullptr ||
      request->key_size != sizeof(uint64_t)) {
    return -FI_EINVAL;
  }
  if (request->flags != 0) return -FI_EBADFLAGS;
  *request->key = base::Load<uint64_t>(reinterpret_cast<const std::byte*>(request->raw_key));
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
