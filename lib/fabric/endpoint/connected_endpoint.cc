#include "fabric/endpoint/connected_endpoint.h"

#include "fabric/info/names.h"

namespace skua::fabric {

ConnectedEndpoint::~ConnectedEndpoint() {
  if (manager_ != nullptr) {
    const std::lock_guard lock(domain().shared());
    tx().Silence();
    rx().Silence();
    tx().Disable();
    connection_.reset();
    if (request_ != nullptr && request_->Answer()) manager_->Reject(request_->request(), {});
    domain().shared().core().Flush();
    domain().connection_ports().Release(domain().shared(), *manager_);
  }
  if (events() != nullptr) events()->Forget(&fid);
}

int ConnectedEndpoint::Open() {
  if (origin_ == nullptr) return 0;
  if (auto* const passive = PassiveEndpoint::Find(origin_)) {
    const std::optional<Address> address = passive->GiveUpAddress();
    if (!address) return -FI_EBUSY;
    set_wanted(*address);
    const std::lock_guard lock(domain().shared());
    return OpenPortOnce();
  }
  const std::shared_ptr<IncomingRequest> request = PassiveEndpoint::FindRequest(origin_);
  if (request == nullptr) return -FI_EINVAL;
  listener_ = request->listener();
  peer_name_ = request->request().client;
  set_wanted(Address::FromIpv4(listener_.ipv4(), 0));
  {
    const std::lock_guard lock(domain().shared());
    if (const int result = OpenPortOnce(); result != 0) return result;
  }
  request_ = request->Claim(address());
  return request_ != nullptr ? 0 : -FI_EINVAL;
}

int ConnectedEndpoint::GetName(void* name, size_t* size) {
  return listener_.empty() ? Endpoint::GetName(name, size)
                           : CopyName(format(), listener_, name, size);
}

int ConnectedEndpoint::GetPeer(void* name, size_t* size) {
  const std::lock_guard lock(domain().shared());
  return peer_name_.empty() ? -FI_ENOTCONN : CopyName(format(), peer_name_, name, size);
}

int ConnectedEndpoint::Connect(const void* name, const void* data, size_t size) {
  const std::optional<Address> listener = DecodeName(format(), name);
  if (!listener || listener->ipv4() == 0 || listener->port() == 0) return -FI_EINVAL;
  const std::lock_guard lock(domain().shared());
  if (!listener_.empty()) return -FI_EOPBADSTATE;
  if (const int result = MakeConnection(size); result != 0) return result;
  const Error error = connection_->Connect(*listener, {static_cast<const std::byte*>(data), size});
  if (error != Error::kNone) {
    connection_.reset();
    return -ErrorCode(error);
  }
  peer_name_ = *listener;
  domain().shared().core().Flush();
  domain().worker().HandOver();
  return 0;
}

int ConnectedEndpoint::Accept(const void* data, size_t size) {
  const std::lock_guard lock(domain().shared());
  if (request_ == nullptr) return -FI_EOPBADSTATE;
  if (const int result = MakeConnection(size); result != 0) return result;
  const Error error =
      request_->Answer()
          ? connection_->Accept(request_->request(), {static_cast<const std::byte*>(data), size})
          : Error::kInvalidArgument;
  request_.reset();
  if (error != Error::kNone) return -ErrorCode(error);
  OnEvent(cm::ConnectionEvent::kConnected, Error::kNone, {});
  domain().shared().core().Flush();
  domain().worker().HandOver();
  return 0;
}

int ConnectedEndpoint::Shutdown(uint64_t flags) {
  if (flags != 0) return -FI_EBADFLAGS;
  const std::lock_guard lock(domain().shared());
  if (!connection_) return -FI_ENOTCONN;
  tx().Disable();
  rx().CancelPosted();
  connection_->Shutdown();
  domain().shared().core().Flush();
  domain().worker().HandOver();
  return 0;
}

int ConnectedEndpoint::Enable() {
  return events() == nullptr ? -FI_ENOEQ : Prepare(/*needs_vector=*/false);
}

absl::StatusOr<Address> ConnectedEndpoint::OpenPort(Address wanted) {
  const auto manager = domain().connection_ports().Acquire(domain().shared(), wanted);
  if (!manager.ok()) return manager.status();
  manager_ = *manager;
  return manager_->endpoint().address();
}

int ConnectedEndpoint::MakeConnection(size_t data_size) {
  if (data_size > cm::kMaxConnectionDataBytes) return -FI_EINVAL;
  if (connection_) return -FI_EISCONN;
  if (const int result = EnableOnce(); result != 0) return result;
  connection_.emplace(*manager_, rx().channel(), std::bind_front(&ConnectedEndpoint::OnEvent, this),
                      tx().traffic());
  return 0;
}

void ConnectedEndpoint::OnEvent(cm::ConnectionEvent event, Error cause, base::Bytes data) {
  using Event = cm::ConnectionEvent;
  if (event == Event::kConnected) {
    tx().Enable(manager_->endpoint(), connection_->peer(), connection_->peer_channel());
    events()->PostConnection(FI_CONNECTED, &fid, nullptr, data);
  } else if (event == Event::kShutDown) {
    tx().Disconnect();
    events()->PostConnection(FI_SHUTDOWN, &fid, nullptr, {});
  } else {
    const bool refused = event == Event::kRefused || cause == Error::kPeerClosed;
    events()->PostError({.fid = &fid,
                         .context = fid.context,
                         .err = refused ? FI_ECONNREFUSED : ErrorCode(cause),
                         .prov_errno = static_cast<int>(cause)},
                        data);
  }
}

}  // namespace skua::fabric
