#include "fabric/endpoint/passive_endpoint.h"

#include <rdma/fi_cm.h>

#include <algorithm>

#include "fabric/info/flags.h"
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

// The passive endpoints of this process.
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

IncomingRequest::IncomingRequest(std::shared_ptr<ListeningPort> port,
                                 const cm::ConnectionRequest& request)
    : fid(MakeFid<IncomingRequest>(FI_CLASS_CONNREQ, nullptr)),
      port_(std::move(port)),
      request_(request) {}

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
  if (worker_ == nullptr) return;
  {
    const std::lock_guard registry(Registry::Get().mutex);
    base::List<PassiveEndpoint>::Remove(*this);
  }
  ClosePort();
  for (const auto& request : requests_) {
    if (!request->claimed() && request->Answer()) request->port()->Reject(request->request(), {});
  }
  if (events_) events_->Forget(&fid);
}

int PassiveEndpoint::Open() {
  const std::optional<OwnName> source = OwnName::Of(*info_);
  if (!source) return -FI_EINVAL;
  own_name_ = *source;
  address_ = own_name_.wanted();
  absl::StatusOr<AuthKey> key = AuthKey::OfEndpoint(*info_);
  if (!key.ok()) return Complain(key.status());
  key_ = *std::move(key);
  Worker::Opened worker = Worker::ForListener(*fabric_, *info_);
  if (!worker.ok()) return Complain(worker.status());
  const std::lock_guard registry(Registry::Get().mutex);
  Registry::Get().open.PushBack(*this);
  worker_ = *std::move(worker);
  return 0;
}

int PassiveEndpoint::Bind(fid_t other, uint64_t flags) {
  auto* const queue = As<EventQueue>(other);
  if (queue == nullptr || events_) return -FI_EINVAL;
  if (!IsPlainBinding(flags)) return -FI_EBADFLAGS;
  events_ = Use(queue);
  return 0;
}

int PassiveEndpoint::Control(int command, void* argument) {
  if (command != FI_BACKLOG) return -FI_ENOSYS;
  const auto* const backlog = static_cast<const int*>(argument);
  if (backlog == nullptr || *backlog <= 0) return -FI_EINVAL;
  const std::lock_guard lock(requests_mutex_);
  backlog_ = static_cast<size_t>(*backlog);
  return 0;
}

int PassiveEndpoint::GetOption(int level, int name, void* value, size_t* size) {
  if (level != FI_OPT_ENDPOINT || name != FI_OPT_CM_DATA_SIZE) return -FI_ENOPROTOOPT;
  return GiveSizeOption(cm::kMaxConnectionDataBytes, value, size);
}

int PassiveEndpoint::SetName(void* name, size_t size) {
  const std::optional<OwnName> wanted = OwnName::Parse(FormatOf(*info_), name, size);
  if (name == nullptr || !wanted) return -FI_EINVAL;
  const std::lock_guard lock(port_mutex_);
  if (listening_) return -FI_EOPBADSTATE;
  ClosePort();
  own_name_ = *wanted;
  address_ = own_name_.wanted();
  return OpenPortOnce();
}

int PassiveEndpoint::GetName(void* name, size_t* size) {
  const std::lock_guard lock(port_mutex_);
  if (const int result = OpenPortOnce(); result != 0) return result;
  const absl::StatusOr<Address> own = own_name_.NameOf(address_, *info_->domain_attr);
  return own.ok() ? CopyName(FormatOf(*info_), *own, name, size) : Complain(own.status());
}

int PassiveEndpoint::Listen() {
  if (!events_) return -FI_ENOEQ;
  const std::lock_guard lock(port_mutex_);
  if (const int result = OpenPortOnce(); result != 0) return result;
  port_->Listen(std::bind_front(&PassiveEndpoint::OnRequest, this));
  listening_ = true;
  return 0;
}

int PassiveEndpoint::Reject(fid_t handle, const void* data, size_t size) {
  if (size > cm::kMaxConnectionDataBytes) return -FI_EINVAL;
  const std::shared_ptr<IncomingRequest> request = OwnRequest(handle);
  if (request == nullptr || !request->Answer()) return -FI_EINVAL;
  request->port()->Reject(request->request(), {static_cast<const std::byte*>(data), size});
  return 0;
}

std::optional<Address> PassiveEndpoint::GiveUpAddress() {
  const std::lock_guard lock(port_mutex_);
  if (listening_) return std::nullopt;
  ClosePort();
  return address_;
}

int PassiveEndpoint::OpenPortOnce() {
  if (port_ != nullptr) return 0;
  auto port = ListeningPort::Open(*worker_, address_, key_);
  if (absl::IsAlreadyExists(port.status()) && worker_.use_count() > 1) {
    // A link has each port once, but another link can have the same one on another host.
    const Worker::Opened own = Worker::NewForListener(*fabric_, *info_);
    if (own.ok()) port = ListeningPort::Open(**own, address_, key_);
  }
  if (!port.ok()) return Complain(port.status());
  port_ = *std::move(port);
  address_ = port_->address();
  return 0;
}

void PassiveEndpoint::ClosePort() {
  if (port_ != nullptr) port_->Abandon();
  port_.reset();
}

std::shared_ptr<IncomingRequest> PassiveEndpoint::OwnRequest(fid_t handle) {
  const std::lock_guard lock(requests_mutex_);
  const auto request = std::ranges::find_if(
      requests_, [handle](const auto& pending) { return pending.get() == handle; });
  return request != requests_.end() ? *request : nullptr;
}

bool PassiveEndpoint::OnRequest(const cm::ConnectionRequest& request, base::Bytes data) {
  const std::lock_guard lock(requests_mutex_);
  std::erase_if(requests_, [](const auto& old) { return old->answered(); });
  if (requests_.size() >= backlog_) return false;
  Info info = CopyInfo(info_.get());
  if (!StoreEnds(*info, request.asked, request.client)) return false;
  info->handle = requests_.emplace_back(std::make_shared<IncomingRequest>(port_, request)).get();
  events_->PostConnection(FI_CONNREQ, &fid, std::move(info), data);
  return true;
}

}  // namespace skua::fabric
