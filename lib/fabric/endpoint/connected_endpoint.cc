#include "fabric/endpoint/connected_endpoint.h"

#include "absl/strings/str_cat.h"
#include "fabric/info/names.h"
#include "fabric/provider.h"

namespace skua::fabric {

ConnectedEndpoint::~ConnectedEndpoint() {
  if (manager_ != nullptr) {
    const std::lock_guard lock(domain().shared());
    tx().Silence();
    rx().Silence();
    tx().Disable();
    connection_.reset();
    if (deadline_keeper_ != nullptr) deadline_keeper_->CancelDeadline(this);
    domain().shared().core().Flush();
    for (cm::ConnectionManager* port : {second_port_, own_port_}) {
      if (port != nullptr) domain().connection_ports().Release(domain().shared(), *port);
    }
  }
  if (request_ != nullptr && request_->Answer()) listening_port_->Reject(request_->request(), {});
  if (events() != nullptr) events()->Forget(&fid);
}

int ConnectedEndpoint::Open() {
  if (const int result = Addressable::Open(); result != 0) return result;
  if (origin_ == nullptr) return 0;
  if (auto* const passive = PassiveEndpoint::Find(origin_)) {
    if (!passive->key().empty() && passive->key() != key()) {
      return Complain(absl::UnauthenticatedError(absl::StrCat(
          "the passive endpoint has ", DescribeAuthKey(passive->key().id()),
          ", and the endpoint that is to take its place has ", DescribeAuthKey(key().id()))));
    }
    const std::optional<Address> address = passive->GiveUpAddress();
    if (!address) return -FI_EBUSY;
    set_wanted(*address);
    const std::lock_guard lock(domain().shared());
    return OpenPortOnce();
  }
  return OpenForRequest();
}

int ConnectedEndpoint::OpenForRequest() {
  std::shared_ptr<IncomingRequest> request = PassiveEndpoint::FindRequest(origin_);
  if (request == nullptr) return -FI_EINVAL;
  if (const absl::Status status = CheckCallersKey(request->request().key); !status.ok()) {
    return Complain(status);
  }
  listening_port_ = request->port();
  peer_name_ = request->request().client;
  asked_ = request->request().asked;
  if (&listening_port_->worker() == &domain().worker() && listening_port_->key() == key()) {
    manager_ = &listening_port_->manager();
  } else if (request->request().follows_redirects) {
    auto guest_port = listening_port_->OpenGuestPort(domain().worker(), key());
    if (!guest_port.ok()) return Complain(guest_port.status());
    guest_port_ = *std::move(guest_port);
    manager_ = &guest_port_->manager();
  }
  set_wanted(listening_port_->wanted().WithPort(0));  // For a client that can only be referred.
  const std::lock_guard lock(domain().shared());
  if (const int result = OpenPortOnce(); result != 0) return result;
  if (!request->Claim()) return -FI_EINVAL;
  request_ = std::move(request);
  return 0;
}

absl::Status ConnectedEndpoint::CheckCallersKey(KeyId shown) {
  const std::lock_guard lock(domain().shared());
  const worker::Core& core = domain().shared().core();
  const crypto::SharedKeyring own =
      key().empty() ? core.KeysOf(*core.KnownDevice({})) : key().keys();
  if (own != nullptr ? own->Find(shown) != nullptr : shown == 0) return absl::OkStatus();
  if (shown == 0) {
    return absl::UnauthenticatedError(
        "cannot accept: this endpoint has a key, but its listener has none, so the client has "
        "none; give the listener the key too");
  }
  return absl::UnauthenticatedError(absl::StrCat(
      "cannot accept: the client uses the key with the id ", crypto::FormatKeyId(shown),
      ", which this endpoint does not have; give it the listener's auth_key or key_file="));
}

// As with a socket, the name of a connection's end is the one that its peer sees.
int ConnectedEndpoint::GetName(void* name, size_t* size) {
  if (listening_port_ != nullptr) return CopyName(format(), asked_, name, size);
  std::unique_lock lock(domain().shared());
  if (!peer_name_.empty()) {
    Address host = manager_->endpoint().HostFor(peer_name_);
    if (host.empty()) host = wanted().RoutedHost(peer_name_, *domain().info().domain_attr);
    if (!host.empty()) return CopyName(format(), host.WithPort(address().port()), name, size);
  }
  lock.unlock();
  return Endpoint::GetName(name, size);
}

int ConnectedEndpoint::GetPeer(void* name, size_t* size) {
  const std::lock_guard lock(domain().shared());
  return peer_name_.empty() ? -FI_ENOTCONN : CopyName(format(), peer_name_, name, size);
}

int ConnectedEndpoint::Connect(const void* name, const void* data, size_t size) {
  const std::optional<Name> given = AsPeer(ParseName(format(), name), *domain().info().domain_attr);
  const std::optional<Address> listener = given ? AddressOf(*given) : std::nullopt;
  if (!listener) return -FI_EINVAL;
  const std::lock_guard lock(domain().shared());
  if (listening_port_ != nullptr) return -FI_EOPBADSTATE;
  if (const int result = MakeConnection(size); result != 0) return result;
  const Error error = connection_->Connect(*listener, {static_cast<const std::byte*>(data), size},
                                           [this](uint64_t ticket) { return Redial(ticket); });
  if (error != Error::kNone) {
    connection_.reset();
    return -ErrorCode(error);
  }
  peer_name_ = *listener;
  domain().shared().core().Flush();
  domain().worker().HandOver();
  return 0;
}

cm::ConnectionManager* ConnectedEndpoint::Redial(uint64_t ticket) {
  const auto port = domain().connection_ports().AcquireSecond(domain().shared().core(), *manager_,
                                                              peer_name_, ticket);
  if (port.ok()) return second_port_ = *port;
  explanation_ = absl::StrCat("this server needs a call from a second port, which did not open: ",
                              port.status().message());
  return nullptr;
}

int ConnectedEndpoint::Accept(const void* data, size_t size) {
  const base::Bytes bytes(static_cast<const std::byte*>(data), size);
  std::unique_lock lock(domain().shared());
  if (request_ == nullptr) return -FI_EOPBADSTATE;
  if (const int result = MakeConnection(size); result != 0) return result;
  const std::shared_ptr<IncomingRequest> incoming = std::move(request_);
  if (!incoming->Answer()) return -FI_EINVAL;
  const cm::ConnectionRequest& request = incoming->request();
  domain().worker().HandOver();
  if (manager_ == &listening_port_->manager()) {
    const Error error = connection_->Accept(request, bytes);
    if (error != Error::kNone) return -ErrorCode(error);
    OnEvent(cm::ConnectionEvent::kConnected, Error::kNone, {});
    domain().shared().core().Flush();
    return 0;
  }

  const auto redirection = guest_port_ ? guest_port_->DrawRedirection() : cm::Redirection();
  const int result = AwaitGreeting(request, redirection.pass, bytes);
  const Address acceptor = address();
  lock.unlock();
  if (result != 0) {
    listening_port_->Reject(request, {});
  } else if (guest_port_ != nullptr) {
    listening_port_->Redirect(request, redirection);
  } else {
    listening_port_->Refer(request, acceptor);
  }
  return result;
}

int ConnectedEndpoint::AwaitGreeting(const cm::ConnectionRequest& request, uint64_t pass,
                                     base::Bytes data) try {
  worker::Core& core = domain().shared().core();
  const absl::StatusOr<worker::RelayLink*> relay = worker::RelayLink::Of(core);
  if (!relay.ok()) return Complain(relay.status());
  (*relay)->SetDeadline(this, core.Now() + core.engine().settings().peer_timeout, [this] {
    deadline_keeper_ = nullptr;
    explanation_ = absl::StrCat("the client ", peer_name_.ToString(), " did not call back");
    if (guest_port_ == nullptr) {
      absl::StrAppend(&explanation_, ": its older Skua must reach UDP port ", address().port(),
                      " as well as the listener's");
    }
    connection_->GiveUp();
  });
  deadline_keeper_ = *relay;
  const Error error = connection_->AcceptWhenGreeted(request, pass, data);
  if (error != Error::kNone) return -ErrorCode(error);
  tx().AwaitPeer();
  return 0;
} catch (const std::bad_alloc&) {
  return -FI_ENOMEM;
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
  if (manager_ == nullptr) {
    const auto manager = domain().connection_ports().Acquire(domain().shared(), wanted, key());
    if (!manager.ok()) return manager.status();
    manager_ = own_port_ = *manager;
  }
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
  if (deadline_keeper_ != nullptr) std::exchange(deadline_keeper_, nullptr)->CancelDeadline(this);
  if (event == Event::kConnected) {
    tx().Enable(connection_->endpoint(), connection_->peer(), connection_->peer_channel());
    events()->PostConnection(FI_CONNECTED, &fid, nullptr, data);
  } else if (event == Event::kShutDown) {
    tx().Disconnect();
    events()->PostConnection(FI_SHUTDOWN, &fid, nullptr, {});
  } else {
    tx().Disconnect();
    const bool refused = event == Event::kRefused || cause == Error::kPeerClosed;
    events()->PostError({.fid = &fid,
                         .context = fid.context,
                         .err = refused ? FI_ECONNREFUSED : ErrorCode(cause),
                         .prov_errno = static_cast<int>(cause)},
                        data, Explain(event, cause));
  }
}

std::string ConnectedEndpoint::Explain(cm::ConnectionEvent event, Error cause) {
  if (!explanation_.empty()) return explanation_;
  if (event == cm::ConnectionEvent::kRefused) return "the listener refused the connection";
  if (cause == Error::kUnauthenticated && listening_port_ != nullptr) {
    return "the client " + peer_name_.ToString() + " called back with another key than it showed";
  }
  return domain().shared().engine().Explain(connection_->peer(), cause);
}

}  // namespace skua::fabric
