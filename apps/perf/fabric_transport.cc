#include "perf/fabric_transport.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include <array>
#include <thread>

#include "common/host_port.h"
#include "perf/fabric_domain.h"
#include "perf/names.h"

namespace skua::perf {
namespace {

// A datagram has no tag, so its header goes in front of the payload.
constexpr size_t kPrefixBytes = sizeof(uint64_t);

// The provider's own words for a failure, where it has more than its number says.
std::string Explain(fid_cq* queue, const fi_cq_err_entry& error) {
  std::array<char, 512> buffer{};
  const char* text = error.prov_errno == 0 ? nullptr
                                           : fi_cq_strerror(queue, error.prov_errno, error.err_data,
                                                            buffer.data(), buffer.size());
  const std::string code = fi_strerror(error.err);
  if (text == nullptr || *text == '\0' || code == text) return code;
  // Skua ends every wait for a peer with that number, whatever the cause.
  return error.err == FI_ETIMEDOUT ? text : text + (" (" + code + ")");
}

class FabricTransport final : public Transport {
 public:
  FabricTransport(std::string provider, std::optional<apps::HostPort> wildcard,
                  std::unique_ptr<FabricDomain> domain)
      : provider_(std::move(provider)),
        wildcard_(std::move(wildcard)),
        learns_sources_((domain->info().caps & FI_SOURCE_ERR) != 0 && wildcard_),
        reliable_(std::move(domain)) {}

  absl::StatusOr<uint32_t> OpenEndpoint(const std::string& /*listen*/) override {
    return AddEndpoint(*reliable_);
  }

  absl::StatusOr<uint32_t> OpenDatagramEndpoint() override {
    if (datagrams_ == nullptr) {
      // On the host of the first endpoint, from the core provider of a pair such as udp;ofi_rxd.
      apps::HostPort local = wildcard_.value_or(
          apps::HostPort::Parse(DescribeName(Name(0))).value_or(apps::HostPort()));
      local.port = 0;
      absl::StatusOr<Info> info = FindFabric(provider_.substr(0, provider_.find(';')), FI_EP_DGRAM,
                                             FI_MSG, local.ToString(), true);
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

  // A provider tells only with a failure. That of Skua has been given the program's timeout.
  std::string FindTrouble(Route /*route*/, std::chrono::nanoseconds patience) override {
    if (provider_ != "skua") return "";
    for (const Clock::time_point end = Clock::now() + patience; Clock::now() < end; Doze()) {
      std::array<fi_cq_tagged_entry, 128> dropped;
      fi_cq_err_entry error = {};
      if (fi_cq_read(reliable_->queue(), dropped.data(), dropped.size()) == -FI_EAVAIL &&
          fi_cq_readerr(reliable_->queue(), &error, 0) > 0) {
        return Explain(reliable_->queue(), error);
      }
    }
    return "";
  }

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
    fi_addr_t sources[std::size(entries)];
    const bool has_sources = learns_sources_ && queue == reliable_->queue();
    const ssize_t count = has_sources ? fi_cq_readfrom(queue, entries, std::size(entries), sources)
                                      : fi_cq_read(queue, entries, std::size(entries));
    for (ssize_t index = 0; index < count; ++index) {
      Task& task = *static_cast<Task*>(entries[index].op_context);
      if (task.role == Role::kReceive) {
        Deliver(task, entries[index], has_sources ? sources[index] : FI_ADDR_NOTAVAIL, listener);
      }
      if (task.role == Role::kTransfer) listener.OnTransferred(Header::FromTag(task.tag));
      Retire(task);
    }
    if (count == -FI_EAVAIL) TakeError(queue, listener);
    return count > 0;
  }

  void TakeError(fid_cq* queue, Listener& listener) {
    fi_cq_err_entry error = {};
    if (fi_cq_readerr(queue, &error, 0) <= 0) return;
    auto* task = static_cast<Task*>(error.op_context);
    if (learns_sources_ && error.err == FI_EADDRNOTAVAIL && task != nullptr &&
        task->role == Role::kReceive) {
      const auto source =
          reliable_->AddPeer({static_cast<char*>(error.err_data), error.err_data_size});
      Deliver(*task, {.len = error.len, .tag = error.tag}, source.value_or(FI_ADDR_NOTAVAIL),
              listener);
    } else {
      Fail(Explain(queue, error));
    }
    if (task != nullptr) Retire(*task);
  }

  void Deliver(const Task& receive, const fi_cq_tagged_entry& entry, fi_addr_t source,
               Listener& listener) {
    uint64_t tag = entry.tag;
    Bytes payload = receive.buffer.first(entry.len);
    if (IsDatagram(receive.route)) {
      if (payload.size() < kPrefixBytes) return;
      std::memcpy(&tag, payload.data(), kPrefixBytes);
      payload = payload.subspan(kPrefixBytes);
    }
    listener.OnMessage({Header::FromTag(tag),
                        payload,
                        {receive.route.endpoint, 0, source},
                        source != FI_ADDR_NOTAVAIL});
  }

  void Retire(Task& task) { task.role == Role::kReceive ? Repost(task) : Release(task); }

  std::string provider_;
  std::optional<apps::HostPort> wildcard_;  // Set in a server that listens on any host.
  const bool learns_sources_;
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
  std::optional<apps::HostPort> wildcard;
  if (const auto parts = apps::HostPort::Parse(choice.host_and_port);
      choice.is_local && parts.ok() && parts->is_wildcard())
    wildcard = *parts;
  // Such a server answers where a message came from, since a client may not know that address.
  const uint64_t sources = wildcard && choice.provider == "skua" ? FI_SOURCE | FI_SOURCE_ERR : 0;
  // Both sides ask for RMA if they can have it, since it changes the protocol of some providers.
  absl::StatusOr<Info> info = find(FI_TAGGED | FI_RMA | sources);
  if (!info.ok() && !choice.rma) info = find(FI_TAGGED);
  if (!info.ok()) return info.status();
  auto domain = FabricDomain::Open(*std::move(info));
  if (!domain.ok()) return domain.status();
  return std::make_unique<FabricTransport>(choice.provider, wildcard, *std::move(domain));
}

}  // namespace skua::perf
