#include "perf/fabric_transport.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include <thread>

#include "perf/fabric_domain.h"

namespace skua::perf {
namespace {

// A datagram has no tag, so its header goes in front of the payload.
constexpr size_t kPrefixBytes = sizeof(uint64_t);

class FabricTransport final : public Transport {
 public:
  FabricTransport(std::string provider, std::unique_ptr<FabricDomain> domain)
      : provider_(std::move(provider)), reliable_(std::move(domain)) {}

  absl::StatusOr<uint32_t> OpenEndpoint(const std::string& /*listen*/) override {
    return AddEndpoint(*reliable_);
  }

  absl::StatusOr<uint32_t> OpenDatagramEndpoint() override {
    if (datagrams_ == nullptr) {
      // On the host of the first endpoint, from the core provider of a pair such as udp;ofi_rxd.
      const std::string local = DescribeName(Name(0));
      absl::StatusOr<Info> info =
          FindFabric(provider_.substr(0, provider_.find(';')), FI_EP_DGRAM, FI_MSG,
                     local.substr(0, local.rfind(':')) + ":0", true);
      if (!info.ok()) return info.status();
      auto domain = FabricDomain::Open(*std::move(info));
      if (!domain.ok()) return domain.status();
      datagrams_ = *std::move(domain);
    }
    return AddEndpoint(*datagrams_);
  }

  std::string Name(uint32_t endpoint) override {
    std::string name(256, '\0');
    size_t length = name.size();
    name.resize(fi_getname(&ports_[endpoint].endpoint->fid, name.data(), &length) == 0 ? length
                                                                                       : 0);
    return name;
  }

  absl::StatusOr<std::string> Resolve(const std::string& host_and_port) override {
    const auto info = FindFabric(provider_, FI_EP_RDM, FI_TAGGED, host_and_port, false);
    if (!info.ok()) return info.status();
    return std::string(static_cast<const char*>((*info)->dest_addr), (*info)->dest_addrlen);
  }

  absl::StatusOr<uint64_t> AddPeer(uint32_t endpoint, const std::string& name) override {
    return ports_[endpoint].domain->AddPeer(name);
  }

  absl::StatusOr<Exposed> Expose(Mapping memory) override {
    if ((reliable_->info().caps & FI_RMA) == 0) {
      return absl::UnimplementedError("the provider has no RMA");
    }
    std::byte* start = memory.bytes().data();
    auto region = reliable_->Register(start, memory.bytes().size(), ++last_region_);
    if (!region.ok()) return region.status();
    const bool by_address = (reliable_->info().domain_attr->mr_mode & FI_MR_VIRT_ADDR) != 0;
    const RemoteAddress remote = {fi_mr_key(region->get()),
                                  by_address ? reinterpret_cast<uintptr_t>(start) : 0};
    regions_.emplace(last_region_, OwnedRegion{std::move(memory), *std::move(region)});
    return Exposed{last_region_, remote};
  }

  void Conceal(uint64_t id) override { regions_.erase(id); }

  bool Send(Traffic traffic, Route route, Header header, Bytes payload, bool /*more*/) override {
    const uint64_t tag = header.ToTag(payload.size());
    if (traffic == Traffic::kTagged && payload.size() <= reliable_->info().tx_attr->inject_size) {
      return Taken(fi_tinject(EndpointOf(route), payload.data(), payload.size(), route.peer, tag));
    }
    Task& task = NewTask(Role::kSend, tag, route);
    if (traffic == Traffic::kTagged) return SendTagged(task, payload);
    const iovec segments[] = {{&task.tag, kPrefixBytes},
                              {const_cast<std::byte*>(payload.data()), payload.size()}};
    return Taken(task, fi_sendv(EndpointOf(route), segments, nullptr, 2, route.peer, &task));
  }

  bool SendCopy(Route route, Header header, const std::string& payload) override {
    Task& task = NewTask(Role::kSend, header.ToTag(payload.size()), route);
    task.storage = payload;
    return SendTagged(task, std::as_bytes(std::span(task.storage)));
  }

  bool Write(Route route, Header header, RemoteAddress to, Bytes payload) override {
    Task& task = NewTask(Role::kTransfer, header.ToTag(0), route);
    const iovec local = {const_cast<std::byte*>(payload.data()), payload.size()};
    const fi_rma_iov remote = {to.address, payload.size(), to.key};
    const fi_msg_rma message = {&local, nullptr, 1, route.peer, &remote, 1, &task};
    return Taken(task,
                 fi_writemsg(EndpointOf(route), &message, FI_COMPLETION | FI_DELIVERY_COMPLETE));
  }

  bool Read(Route route, Header header, RemoteAddress from, std::span<std::byte> into) override {
    Task& task = NewTask(Role::kTransfer, header.ToTag(0), route);
    return Taken(task, fi_read(EndpointOf(route), into.data(), into.size(), nullptr, route.peer,
                               from.address, from.key, &task));
  }

  // Not every provider has a wait object, and asking for one slows some down.
  void Doze() override { std::this_thread::sleep_for(std::chrono::milliseconds(1)); }

  Counters ReadCounters() const override { return {}; }

 private:
  struct Port {
    FabricDomain* domain;
    Fid<fid_ep> endpoint;
  };
  struct OwnedRegion {
    Mapping memory;
    Fid<fid_mr> region;
  };

  absl::StatusOr<uint32_t> AddEndpoint(FabricDomain& domain) {
    auto endpoint = domain.OpenEndpoint();
    if (!endpoint.ok()) return endpoint.status();
    ports_.push_back({&domain, *std::move(endpoint)});
    return ports_.size() - 1;
  }

  fid_ep* EndpointOf(Route route) const { return ports_[route.endpoint].endpoint.get(); }
  bool IsDatagram(Route route) const { return ports_[route.endpoint].domain != reliable_.get(); }

  bool Taken(ssize_t result) {
    if (result != 0 && result != -FI_EAGAIN) Fail(fi_strerror(static_cast<int>(-result)));
    return result != -FI_EAGAIN;
  }

  bool Taken(Task& task, ssize_t result) {
    if (result != 0) Release(task);
    return Taken(result);
  }

  bool SendTagged(Task& task, Bytes payload) {
    return Taken(task, fi_tsend(EndpointOf(task.route), payload.data(), payload.size(), nullptr,
                                task.route.peer, task.tag, &task));
  }

  bool PostReceive(Task& receive) override {
    fid_ep* endpoint = EndpointOf(receive.route);
    const std::span<std::byte> buffer = receive.buffer;
    return Taken(
        IsDatagram(receive.route)
            ? fi_recv(endpoint, buffer.data(), buffer.size(), nullptr, FI_ADDR_UNSPEC, &receive)
            : fi_trecv(endpoint, buffer.data(), buffer.size(), nullptr, FI_ADDR_UNSPEC, receive.tag,
                       Header::kLargeBit - 1, &receive));
  }

  bool Progress(Listener& listener) override {
    const bool had_datagrams = datagrams_ != nullptr && Drain(datagrams_->queue(), listener);
    return Drain(reliable_->queue(), listener) || had_datagrams;
  }

  bool Drain(fid_cq* queue, Listener& listener) {
    fi_cq_tagged_entry entries[128];
    const ssize_t count = fi_cq_read(queue, entries, std::size(entries));
    for (ssize_t index = 0; index < count; ++index) {
      Task& task = *static_cast<Task*>(entries[index].op_context);
      if (task.role == Role::kReceive) Deliver(task, entries[index], listener);
      if (task.role == Role::kTransfer) listener.OnTransferred(Header::FromTag(task.tag));
      Retire(task);
    }
    if (fi_cq_err_entry error = {}; count == -FI_EAVAIL && fi_cq_readerr(queue, &error, 0) > 0) {
      Fail(fi_strerror(error.err));
      if (error.op_context != nullptr) Retire(*static_cast<Task*>(error.op_context));
    }
    return count > 0;
  }

  void Deliver(const Task& receive, const fi_cq_tagged_entry& entry, Listener& listener) {
    uint64_t tag = entry.tag;
    Bytes payload = receive.buffer.first(entry.len);
    if (IsDatagram(receive.route)) {
      if (payload.size() < kPrefixBytes) return;
      std::memcpy(&tag, payload.data(), kPrefixBytes);
      payload = payload.subspan(kPrefixBytes);
    }
    listener.OnMessage({Header::FromTag(tag), payload, receive.route});
  }

  void Retire(Task& task) { task.role == Role::kReceive ? Repost(task) : Release(task); }

  std::string provider_;
  std::unique_ptr<FabricDomain> reliable_;
  std::unique_ptr<FabricDomain> datagrams_;
  std::map<uint64_t, OwnedRegion> regions_;
  uint64_t last_region_ = 0;
  std::vector<Port> ports_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Transport>> OpenFabricTransport(const FabricChoice& choice) {
  const auto find = [&](uint64_t capabilities) {
    return FindFabric(choice.provider, FI_EP_RDM, capabilities, choice.host_and_port,
                      choice.is_local);
  };
  // Both sides ask for RMA if they can have it, since it changes the protocol of some providers.
  absl::StatusOr<Info> info = find(FI_TAGGED | FI_RMA);
  if (!info.ok() && !choice.rma) info = find(FI_TAGGED);
  if (!info.ok()) return info.status();
  auto domain = FabricDomain::Open(*std::move(info));
  if (!domain.ok()) return domain.status();
  return std::make_unique<FabricTransport>(choice.provider, *std::move(domain));
}

}  // namespace skua::perf
