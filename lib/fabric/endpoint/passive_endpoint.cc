#include "fabric/endpoint/passive_endpoint.h"

#include <rdma/fi_cm.h>

#include <algorithm>

#include "fabric/info/names.h"
#include "fabric/provider.h"
#include "fabric/transfer/handle.h"
#include "os/process_local.h"

namespace skua::fabric {
namespace {

fi_ops_ep passive_ops = {
    .size = sizeof(fi_ops_ep),
    .cancel = kUnsupported,
    .getopt = kEntry<&PassiveEndpoint::GetOption>,
    .setopt = [](fid_t, int, int, const void*, size_t) { return -FI_ENOPROTOOPT; },
    .tx_ctx = kUnsupported,
    .rx_ctx = kUnsupported,
    .rx_size_left = kUnsupported,
    .tx_size_left = kUnsupported};

fi_ops_cm passive_connection_ops = {.size = sizeof(fi_ops_cm),
                                    .setname = kEntry<&PassiveEndpoint::SetName>,
                                    .getname = kEntry<&PassiveEndpoint::GetName>,
                                    .getpeer = kUnsupported,
                                    .connect = kUnsupported,
                                    .listen = kEntry<&PassiveEndpoint::Listen>,
                                    .accept = kUnsupported,
                                    .reject = kEntry<&PassiveEndpoint::Reject>,
                                    .shutdown = kUnsupported,
                                    .join = kUnsupported};

// The passive endpoints of this process. The mutex is taken before any worker's lock.
struct Registry {
  static Registry& Get() {
    static constinit os::ProcessLocal<Registry> registry;
    return registry.Get();
  }

  std::mutex mutex;
  base::List<PassiveEndpoint> open;
};

}  // namespace

fi_ops BasicOps<IncomingRequest>::table = {.size = sizeof(fi_ops),
                                           .close = [](fid_t) { return 0; },
                                           .bind = kUnsupported,
                                           .control = kUnsupported,
                                           .ops_open = kUnsupported,
                                           .tostr = kUnsupported,
                                           .ops_set = kUnsupported};

IncomingRequest::IncomingRequest(PassiveEndpoint& owner, Address listener,
                                 const cm::ConnectionRequest& request)
    : fid(MakeFid<IncomingRequest>(FI_CLASS_CONNREQ, nullptr)),
      owner_(owner),
      listener_(listener),
      request_(request) {}

std::shared_ptr<IncomingRequest> IncomingRequest::Claim(Address acceptor) {
  const std::lock_guard registry(Registry::Get().mutex);  // Keeps the listener from closing.
  if (answered_ || claimed_) return nullptr;
  owner_.Refer(request_, acceptor);
  claimed_ = true;
  return shared_from_this();
}

PassiveEndpoint* PassiveEndpoint::Find(fid_t handle) {
  if (handle == nullptr) return nullptr;
  const std::lock_guard registry(Registry::Get().mutex);
  for (PassiveEndpoint& listener : Registry::Get().open) {
    if (&listener.fid == handle) return &listener;
  }
  return nullptr;
}

std::shared_ptr<IncomingRequest> PassiveEndpoint::FindRequest(fid_t handle) {
  const std::lock_guard registry(Registry::Get().mutex);
  for (PassiveEndpoint& listener : Registry::Get().open) {
    const std::lock_guard lock(listener.worker_.shared());
    if (auto request = listener.OwnRequest(handle)) return request;
  }
  return nullptr;
}

PassiveEndpoint::PassiveEndpoint(Fabric& fabric, const fi_info& info, void* context)
    : fid_pep{.fid = MakeFid<PassiveEndpoint>(FI_CLASS_PEP, context),
              .ops = &passive_ops,
              .cm = &passive_connection_ops},
      fabric_(&fabric),
      info_(CopyInfo(&info)) {}

PassiveEndpoint::~PassiveEndpoint() {
  if (!opened_) return;
  std::unique_lock registry(Registry::Get().mutex);
  base::List<PassiveEndpoint>::Remove(*this);
  const std::lock_guard lock(worker_.shared());
  for (const auto& request : requests_) {
    if (!request->claimed() && request->Answer()) manager_->Reject(request->request(), {});
  }
  registry.unlock();
  ClosePort();
  if (events_) events_->Forget(&fid);
}

int PassiveEndpoint::Open() {
  if (info_->src_addr != nullptr) {
    const auto source = DecodeName(info_->addr_format, info_->src_addr, info_->src_addrlen);
    if (!source) return -FI_EINVAL;
    address_ = *source;
  }
  fi_domain_attr attributes = *info_->domain_attr;
  attributes.data_progress = FI_PROGRESS_MANUAL;  // It moves no data, so it need not spin.
  if (const absl::Status status = worker_.Open(attributes); !status.ok()) return Complain(status);
  const std::lock_guard registry(Registry::Get().mutex);
  Registry::Get().open.PushBack(*this);
  opened_ = true;
  return 0;
}

int PassiveEndpoint::Bind(fid_t other, uint64_t /*flags*/) {
  auto* const queue = As<EventQueue>(other);
  if (queue == nullptr || events_) return -FI_EINVAL;
  events_ = Use(queue);
  return 0;
}

int PassiveEndpoint::Control(int command, void* argument) {
  if (command != FI_BACKLOG) return -FI_ENOSYS;
  const auto* const backlog = static_cast<const int*>(argument);
  if (backlog == nullptr || *backlog <= 0) return -FI_EINVAL;
  const std::lock_guard lock(worker_.shared());
  backlog_ = static_cast<size_t>(*backlog);
  return 0;
}

int PassiveEndpoint::GetOption(int level, int name, void* value, size_t* size) {
  if (level != FI_OPT_ENDPOINT || name != FI_OPT_CM_DATA_SIZE) return -FI_ENOPROTOOPT;
  return GiveSizeOption(cm::kMaxConnectionDataBytes, value, size);
}

int PassiveEndpoint::SetName(void* name, size_t size) {
  const std::optional<Address> wanted = DecodeName(info_->addr_format, name, size);
  if (!wanted) return -FI_EINVAL;
  const std::lock_guard lock(worker_.shared());
  if (listening_) return -FI_EOPBADSTATE;
  ClosePort();
  address_ = *wanted;
  return OpenPortOnce();
}

int PassiveEndpoint::GetName(void* name, size_t* size) {
  const std::lock_guard lock(worker_.shared());
  if (const int result = OpenPortOnce(); result != 0) return result;
  return CopyName(info_->addr_format, address_, name, size);
}

int PassiveEndpoint::Listen() {
  if (!events_) return -FI_ENOEQ;
  const std::lock_guard lock(worker_.shared());
  if (const int result = OpenPortOnce(); result != 0) return result;
  manager_->Listen(std::bind_front(&PassiveEndpoint::OnRequest, this));
  listening_ = true;
  worker_.HandOver();
  return 0;
}

int PassiveEndpoint::Reject(fid_t handle, const void* data, size_t size) {
  if (size > cm::kMaxConnectionDataBytes) return -FI_EINVAL;
  const std::lock_guard lock(worker_.shared());
  const std::shared_ptr<IncomingRequest> request = OwnRequest(handle);
  if (request == nullptr || !request->Answer()) return -FI_EINVAL;
  manager_->Reject(request->request(), {static_cast<const std::byte*>(data), size});
  worker_.shared().core().Flush();
  return 0;
}

void PassiveEndpoint::Refer(const cm::ConnectionRequest& request, Address acceptor) {
  const std::lock_guard lock(worker_.shared());
  manager_->Refer(request, acceptor);
  worker_.shared().core().Flush();
}

std::optional<Address> PassiveEndpoint::GiveUpAddress() {
  const std::lock_guard lock(worker_.shared());
  if (listening_) return std::nullopt;
  ClosePort();
  return address_;
}

int PassiveEndpoint::OpenPortOnce() {
  if (manager_) return 0;
  worker::Core& core = worker_.shared().core();
  auto port = core.OpenEndpoint(address_);
  if (!port.ok()) return Complain(port.status());
  manager_.emplace(core.engine(), **port, 0);
  port_ = *std::move(port);
  address_ = port_->address();
  return 0;
}

void PassiveEndpoint::ClosePort() {
  manager_.reset();
  if (port_ != nullptr) worker_.shared().CloseEndpoint(std::move(port_));
}

std::shared_ptr<IncomingRequest> PassiveEndpoint::OwnRequest(fid_t handle) const {
  const auto request = std::ranges::find_if(
      requests_, [handle](const auto& pending) { return pending.get() == handle; });
  return request != requests_.end() ? *request : nullptr;
}

bool PassiveEndpoint::OnRequest(const cm::ConnectionRequest& request, base::Bytes data) {
  std::erase_if(requests_, [](const auto& old) { return old->answered(); });
  if (requests_.size() >= backlog_) return false;
  Info info = CopyInfo(info_.get());
  StoreName(info->addr_format, address_, info->src_addr, info->src_addrlen);
  StoreName(info->addr_format, request.client, info->dest_addr, info->dest_addrlen);
  info->handle =
      requests_.emplace_back(std::make_shared<IncomingRequest>(*this, address_, request)).get();
  events_->PostConnection(FI_CONNREQ, &fid, std::move(info), data);
  return true;
}

}  // namespace skua::fabric
