#include "fabric/domain/listening_port.h"

#include <algorithm>
#include <condition_variable>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "os/process_local.h"

namespace skua::fabric {
namespace {

// The listening ports of this process. One stays listed until its address is free again.
struct OpenPorts {
  struct Entry {
    const ListeningPort* port;
    std::weak_ptr<ListeningPort> reference;
  };

  static OpenPorts& Get() {
    static constinit os::ProcessLocal<OpenPorts> ports;
    return ports.Get();
  }

  std::mutex mutex;
  std::condition_variable closed;
  std::vector<Entry> entries;
};

}  // namespace

absl::StatusOr<std::shared_ptr<ListeningPort>> ListeningPort::Open(Worker& worker, Address wanted,
                                                                   const AuthKey& key) {
  OpenPorts& ports = OpenPorts::Get();
  const auto is_abandoned_there = [&](const OpenPorts::Entry& entry) {
    const ListeningPort& port = *entry.port;
    return !port.has_listener_ && port.worker().device() == worker.device() &&
           (port.address_ == wanted || port.wanted_.WithPort(port.address_.port()) == wanted);
  };
  for (std::unique_lock listed(ports.mutex);; ports.closed.wait(listed)) {
    const auto entry = std::ranges::find_if(ports.entries, is_abandoned_there);
    if (entry == ports.entries.end()) break;
    if (entry->port->key_ != key) {
      if (entry->reference.expired()) continue;
      return absl::AlreadyExistsError(
          absl::StrCat("cannot listen on ", wanted.ToString(), ": an earlier listener with ",
                       DescribeAuthKey(entry->port->key_.id()),
                       " still has connections there; close them, or use the same key"));
    }
    if (std::shared_ptr<ListeningPort> port = entry->reference.lock()) {
      port->has_listener_ = true;
      return port;
    }
  }

  std::shared_ptr<ListeningPort> port(new ListeningPort(worker, wanted, key));
  {
    const std::lock_guard lock(worker.shared());
    worker::Core& core = worker.shared().core();
    auto endpoint = core.OpenEndpoint(wanted, {}, nullptr, key.keys());
    if (!endpoint.ok()) return endpoint.status();
    port->endpoint_ = *std::move(endpoint);
    port->address_ = port->endpoint_->address();
    port->manager_.emplace(core.engine(), *port->endpoint_, static_cast<uint32_t>(core.Random()));
  }
  const std::lock_guard listed(ports.mutex);
  ports.entries.push_back({port.get(), port});
  return port;
}

ListeningPort::~ListeningPort() {
  if (endpoint_ == nullptr) return;
  {
    const std::lock_guard lock(worker_->shared());
    switch_.reset();
    manager_.reset();
    worker_->shared().CloseEndpoint(std::move(endpoint_));
  }
  OpenPorts& ports = OpenPorts::Get();
  const std::lock_guard listed(ports.mutex);
  std::erase_if(ports.entries, [this](const auto& entry) { return entry.port == this; });
  ports.closed.notify_all();
}

void ListeningPort::Listen(cm::ConnectionManager::RequestHook hook) {
  const std::lock_guard lock(worker_->shared());
  manager_->Listen(std::move(hook));
  worker_->HandOver();
}

void ListeningPort::Abandon() {
  Listen(nullptr);
  has_listener_ = false;
}

void ListeningPort::Reject(const cm::ConnectionRequest& request, base::Bytes data) {
  const std::lock_guard lock(worker_->shared());
  manager_->Reject(request, data);
  worker_->shared().core().Flush();
}

void ListeningPort::Refer(const cm::ConnectionRequest& request, Address acceptor) {
  const std::lock_guard lock(worker_->shared());
  manager_->Refer(request, acceptor);
  worker_->shared().core().Flush();
}

void ListeningPort::Redirect(const cm::ConnectionRequest& request,
                             const cm::Redirection& redirection) {
  const std::lock_guard lock(worker_->shared());
  manager_->Redirect(request, redirection);
  worker_->shared().core().Flush();
  worker_->HandOver();
}

absl::StatusOr<std::shared_ptr<GuestPort>> ListeningPort::OpenGuestPort(Worker& worker,
                                                                        const AuthKey& key) {
  const std::lock_guard guests(guests_mutex_);
  std::erase_if(guests_, [](const auto& guest) { return guest.reference.expired(); });
  for (const Guest& known : guests_) {
    if (known.worker != &worker || known.key != key.id()) continue;
    if (std::shared_ptr<GuestPort> guest = known.reference.lock()) return guest;
  }
  if (!switch_) {
    worker::SharedCore& shared = worker_->shared();
    const std::lock_guard lock(shared);
    const absl::StatusOr<worker::RelayLink*> relay = worker::RelayLink::Of(shared.core());
    if (!relay.ok()) return relay.status();
    switch_.emplace(shared.core(), **relay, *endpoint_);
    shared.MarkRelaying();
  }
  std::shared_ptr<GuestPort> guest(new GuestPort(*this, worker));
  if (const absl::Status status = guest->Open(key); !status.ok()) return status;
  guests_.push_back({&worker, key.id(), guest});
  return guest;
}

absl::Status GuestPort::Open(const AuthKey& key) {
  const std::lock_guard lock(worker_.shared());
  worker::Core& core = worker_.shared().core();
  const absl::StatusOr<worker::RelayLink*> relay = worker::RelayLink::Of(core);
  if (!relay.ok()) return relay.status();
  // On a wildcard, if the listener is, so that it too answers from the host that was asked.
  const Address wanted = host_->wanted().WithPort(host_->address().port());
  auto endpoint = core.OpenEndpoint(wanted, worker::RelayLink::kDeviceName, nullptr, key.keys());
  if (!endpoint.ok()) return endpoint.status();
  endpoint_ = *std::move(endpoint);
  manager_.emplace(core.engine(), *endpoint_, static_cast<uint32_t>(core.Random()));
  ticket_ = core.Random();
  host_->switch_->AddGuest(ticket_, **relay, *endpoint_);
  return absl::OkStatus();
}

GuestPort::~GuestPort() {
  if (endpoint_ == nullptr) return;
  const std::lock_guard lock(worker_.shared());
  manager_.reset();
  worker_.shared().CloseEndpoint(std::move(endpoint_));
  host_->switch_->RemoveGuest(ticket_);
}

cm::Redirection GuestPort::DrawRedirection() const {
  return {.ticket = ticket_, .pass = worker_.shared().core().Random() | 1U};
}

}  // namespace skua::fabric
