#include "fabric/memory/memory_region.h"

#include <utility>

#include "base/bytes.h"
#include "fabric/errors.h"
#include "fabric/old_names.h"
#include "fabric/transfer/handle.h"

namespace skua::fabric {
namespace {

int Register(Domain& domain, KeyId auth_key, const iovec* buffers, size_t count, uint64_t access,
             uint64_t offset, uint64_t key, uint64_t flags, fid_mr** region, void* context) {
  if (count > 1 || (count == 1 && buffers == nullptr)) return -FI_EINVAL;
  if ((flags & ~FI_RMA_EVENT) != 0) return -FI_EBADFLAGS;
  const iovec buffer = count == 0 ? iovec{} : *buffers;
  const auto address = reinterpret_cast<uintptr_t>(buffer.iov_base);
  if (buffer.iov_len > UINTPTR_MAX - address) return -FI_EINVAL;

  const int mode = domain.info().domain_attr->mr_mode;
  message::RegionOptions options{
      .memory = buffer.iov_base,
      .size = buffer.iov_len,
      .access = {.read = (access & FI_REMOTE_READ) != 0, .write = (access & FI_REMOTE_WRITE) != 0},
      .base = (mode & (kMrBasic | FI_MR_VIRT_ADDR)) != 0 ? address : offset};
  const bool remote = options.access.read || options.access.write;
  if (remote && (mode & (kMrBasic | FI_MR_PROV_KEY)) == 0) {
    if (key == FI_KEY_NOTAVAIL) return -FI_EKEYREJECTED;
    options.key = key;
  }
  return Create<MemoryRegion>(region, domain, options, remote ? auth_key : 0, context);
}

int RegisterVector(Domain& domain, const iovec* buffers, size_t count, uint64_t access,
                   uint64_t offset, uint64_t key, uint64_t flags, fid_mr** region, void* context) {
  return Register(domain, domain.key().id(), buffers, count, access, offset, key, flags, region,
                  context);
}

int RegisterBuffer(Domain& domain, const void* memory, size_t size, uint64_t access,
                   uint64_t offset, uint64_t key, uint64_t flags, fid_mr** region, void* context) {
  const iovec buffer{const_cast<void*>(memory), size};
  return RegisterVector(domain, &buffer, 1, access, offset, key, flags, region, context);
}

// A part of another region is registered as any memory is, so `base_mr` adds nothing.
int RegisterAttributes(Domain& domain, const fi_mr_attr* attributes, uint64_t flags,
                       fid_mr** region) {
  if (attributes == nullptr) return -FI_EINVAL;
  // The field counts only with FI_HMEM, which is not offered, but which a program may have added.
  if ((domain.info().caps & FI_HMEM) != 0 && attributes->iface != FI_HMEM_SYSTEM) return -FI_ENOSYS;
  // Before 1.5 the structure ended without these two fields.
  const absl::StatusOr<AuthKey> own =
      domain.fabric().api_version < FI_VERSION(1, 5)
          ? AuthKey()
          : AuthKey::Read({"fi_mr_attr", attributes->auth_key, attributes->auth_key_size});
  if (!own.ok()) return Complain(own.status());
  return Register(domain, (own->empty() ? domain.key() : *own).id(), attributes->mr_iov,
                  attributes->iov_count, attributes->access, attributes->offset,
                  attributes->requested_key, flags, region, attributes->context);
}

}  // namespace

fi_ops_mr registration_ops = {.size = sizeof(fi_ops_mr),
                              .reg = kEntry<&RegisterBuffer>,
                              .regv = kEntry<&RegisterVector>,
                              .regattr = kEntry<&RegisterAttributes>};

MemoryRegion::MemoryRegion(Domain& domain, const message::RegionOptions& options, KeyId auth_key,
                           void* context)
    : fid_mr{.fid = MakeFid<MemoryRegion>(FI_CLASS_MR, context), .mem_desc = this},
      domain_(&domain),
      options_(options),
      auth_key_(auth_key) {}

MemoryRegion::~MemoryRegion() {
  if (region_ == nullptr && !is_guarded_) return;
  if (EventQueue* const events = domain_->region_events()) events->Forget(&fid);
  const std::lock_guard lock(domain_->shared());
  if (is_guarded_) domain_->region_guard().RemoveRegion(auth_key_);
  if (region_ == nullptr) return;
  domain_->shared().engine().CloseRegion(*region_);
  domain_->shared().core().Kick();
}

int MemoryRegion::Open() {
  if (options_.memory != nullptr && options_.size <= kMaxMessageBytes) {
    pin_ = domain_->shared().PinMemory(
        {static_cast<const std::byte*>(options_.memory), options_.size});
  }
  const std::lock_guard lock(domain_->shared());
  if (auth_key_ != 0) {
    const absl::Status status = domain_->region_guard().AddRegion(auth_key_);
    if (!status.ok()) return Complain(status);
    is_guarded_ = true;
  }
  const auto region = domain_->shared().engine().OpenRegion(options_);
  if (!region.ok()) {
    return absl::IsAlreadyExists(region.status()) ? -FI_ENOKEY : -ErrorCode(region.status());
  }
  region_ = *region;
  key = region_->key;
  if (EventQueue* const events = domain_->region_events()) {
    events->Post(FI_MR_COMPLETE, {.fid = &fid, .context = fid.context});
  }
  return 0;
}

int MemoryRegion::Bind(fid_t other, uint64_t flags) {
  if (const Handle* const endpoint = As<Handle>(other)) {
    return &endpoint->domain() == domain_.get() ? 0
                                                : -FI_EDOMAIN;  // It serves all of those anyway.
  }
  auto* const counter = As<Counter>(other);
  if (counter == nullptr || counter_) return -FI_EINVAL;
  if (&counter->domain() != domain_.get()) return -FI_EDOMAIN;
  if (flags != FI_REMOTE_WRITE) return -FI_EBADFLAGS;
  const std::lock_guard lock(domain_->shared());
  counter_ = Use(counter);
  region_->writes = &counter->value();
  return 0;
}

int MemoryRegion::Control(int command, void* argument) {
  if (command == FI_ENABLE) return 0;
  if (command != FI_REFRESH && command != FI_GET_RAW_MR) return -FI_ENOSYS;
  if (argument == nullptr) return -FI_EINVAL;
  return command == FI_REFRESH ? Refresh(*static_cast<const fi_mr_modify*>(argument))
                               : GiveRawKey(*static_cast<const struct fi_mr_raw_attr*>(argument));
}

// Skua follows the page tables as any code does, but a NIC keeps the pages that were pinned.
int MemoryRegion::Refresh(const fi_mr_modify& request) const {
  if (request.flags != 0) return -FI_EBADFLAGS;
  return pin_ == nullptr ? 0 : -FI_ENOSYS;
}

int MemoryRegion::GiveRawKey(const struct fi_mr_raw_attr& request) const {
  if (request.flags != 0) return -FI_EBADFLAGS;
  if (request.key_size == nullptr) return -FI_EINVAL;
  if (std::exchange(*request.key_size, sizeof key) < sizeof key) return -FI_ETOOSMALL;
  if (request.raw_key == nullptr) return -FI_EINVAL;
  base::Store(reinterpret_cast<std::byte*>(request.raw_key), key);
  if (request.base_addr != nullptr) *request.base_addr = options_.base;
  return 0;
}

}  // namespace skua::fabric
