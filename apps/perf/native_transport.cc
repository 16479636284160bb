#include "perf/native_transport.h"

#include <netinet/in.h>

namespace skua::perf {
namespace {

constexpr uint8_t kHandler = 0;

// Up to here a copy costs less than a completion.
constexpr size_t kNativeInjectBytes = 1024;

// Names are socket addresses, as they are for the provider, so the two transports can meet.
std::string NameOf(Address address) {
  const sockaddr_in socket = {AF_INET, htons(address.port()), {htonl(address.ipv4())}};
  return {reinterpret_cast<const char*>(&socket), sizeof(socket)};
}

uint64_t PeerOf(Address address) { return uint64_t{address.ipv4()} << 16U | address.port(); }

Address AddressOf(Route route) {
  return Address::FromIpv4(static_cast<uint32_t>(route.peer >> 16U),
                           static_cast<uint16_t>(route.peer));
}

iovec SegmentOf(Bytes bytes) { return {const_cast<std::byte*>(bytes.data()), bytes.size()}; }

class NativeTransport final : public Transport {
 public:
  explicit NativeTransport(Worker& worker) : worker_(worker) {}

  absl::StatusOr<uint32_t> OpenEndpoint(const std::string& listen) override {
    const absl::StatusOr<Address> address = listen.empty() ? Address() : ResolveAddress(listen);
    if (!address.ok()) return address.status();
    absl::StatusOr<Endpoint> endpoint = worker_.OpenEndpoint({.address = *address});
    if (!endpoint.ok()) return endpoint.status();
    const auto index = static_cast<uint32_t>(endpoints_.size());
    endpoint->SetHandler(kHandler,
                         [this, index](const ActiveMessage& message) { Handle(index, message); });
    endpoints_.push_back(*std::move(endpoint));
    return index;
  }

  absl::StatusOr<uint32_t> OpenDatagramEndpoint() override {
    return absl::UnimplementedError(
        "datagrams go through libfabric: start it with --provider skua");
  }

  std::string Name(uint32_t endpoint) override { return NameOf(endpoints_[endpoint].address()); }

  absl::StatusOr<std::string> Resolve(const std::string& host_and_port) override {
    const absl::StatusOr<Address> address = ResolveAddress(host_and_port);
    if (!address.ok()) return address.status();
    return NameOf(*address);
  }

  absl::StatusOr<uint64_t> AddPeer(uint32_t /*endpoint*/, const std::string& name) override {
    sockaddr_in socket = {};
    name.copy(reinterpret_cast<char*>(&socket), sizeof(socket));
    return PeerOf(Address::FromIpv4(ntohl(socket.sin_addr.s_addr), ntohs(socket.sin_port)));
  }

  absl::StatusOr<Exposed> Expose(Mapping memory) override {
    absl::StatusOr<Region> region = worker_.Register(memory.bytes(), {.read = true, .write = true});
    if (!region.ok()) return region.status();
    const uint64_t key = region->key();
    regions_.emplace(key, OwnedRegion{std::move(memory), *std::move(region)});
    return Exposed{key, {key, 0}};
  }

  void Conceal(uint64_t id) override { regions_.erase(id); }

  bool Send(Traffic traffic, Route route, Header header, Bytes payload, bool more) override {
    const uint64_t tag = header.ToTag(payload.size());
    const iovec segment = SegmentOf(payload);
    const SendOptions options = {
        .inject = payload.size() <= kNativeInjectBytes, .quiet = true, .more = more};
    Endpoint& endpoint = endpoints_[route.endpoint];
    const Address peer = AddressOf(route);
    if (traffic == Traffic::kTagged) {
      return Taken(endpoint.SendTagged(peer, tag, {&segment, 1}, options));
    }
    return Taken(
        header.is_answer()
            ? endpoint.Reply({peer, route.connection}, kHandler, {&tag, 1}, {&segment, 1}, options)
            : endpoint.Request(peer, kHandler, {&tag, 1}, {&segment, 1}, options));
  }

  bool SendCopy(Route route, Header header, const std::string& payload) override {
    Task& task = NewTask(Role::kSend, header.ToTag(payload.size()), route);
    task.storage = payload;
    const iovec segment = {task.storage.data(), payload.size()};
    return Taken(task, endpoints_[route.endpoint].SendTagged(AddressOf(route), task.tag,
                                                             {&segment, 1}, {.context = &task}));
  }

  bool Write(Route route, Header header, RemoteAddress to, Bytes payload) override {
    Task& task = NewTask(Role::kTransfer, header.ToTag(0), route);
    const iovec segment = SegmentOf(payload);
    return Taken(task, endpoints_[route.endpoint].Write(AddressOf(route), to, {&segment, 1},
                                                        {.context = &task}));
  }

  bool Read(Route route, Header header, RemoteAddress from, std::span<std::byte> into) override {
    Task& task = NewTask(Role::kTransfer, header.ToTag(0), route);
    const iovec segment = SegmentOf(into);
    return Taken(task, endpoints_[route.endpoint].Read(AddressOf(route), from, {&segment, 1},
                                                       {.context = &task}));
  }

  void Doze() override { worker_.Sleep(std::chrono::milliseconds(50)); }

  Counters ReadCounters() const override {
    Counters counters;
    for (const Reading& statistic : worker_.Statistics()) {
      counters.emplace(statistic.name, statistic.value);
    }
    return counters;
  }

  std::optional<NativeRoute> AsNative(Route route) override {
    return NativeRoute{worker_, endpoints_[route.endpoint].address(), AddressOf(route)};
  }

 private:
  struct OwnedRegion {
    Mapping memory;
    Region region;
  };

  bool Taken(Error error) {
    if (error != Error::kNone && error != Error::kAgain) Fail(Describe(error));
    return error != Error::kAgain;
  }

  bool Taken(Task& task, Error error) {
    if (error != Error::kNone) Release(task);
    return Taken(error);
  }

  bool PostReceive(Task& receive) override {
    const iovec segment = SegmentOf(receive.buffer);
    return Taken(endpoints_[receive.route.endpoint].ReceiveTagged(
        receive.tag, {&segment, 1}, {.context = &receive, .ignore = Header::kLargeBit - 1}));
  }

  void Handle(uint32_t endpoint, const ActiveMessage& message) {
    const Route from = {endpoint, message.from.connection, PeerOf(message.from.address)};
    const bool wanted =
        listener_ != nullptr && message.arguments.size() == 1 && message.length <= kLargestBytes;
    if (message.pending == 0) {
      if (!wanted) return;
      listener_->OnMessage({Header::FromTag(message.arguments[0]), message.payload, from, true});
    } else if (wanted) {
      Task& task = NewTask(Role::kPull, message.arguments[0], from);
      task.storage.resize(std::max(task.storage.size(), message.length));
      task.buffer = std::as_writable_bytes(std::span(task.storage)).first(message.length);
      const iovec segment = SegmentOf(task.buffer);
      Taken(task, endpoints_[endpoint].Pull(message.pending, {&segment, 1}, &task));
    } else {
      Taken(endpoints_[endpoint].Pull(message.pending, {}));
    }
  }

  bool Progress(Listener& listener) override {
    listener_ = &listener;
    const size_t frames = worker_.Poll();
    listener_ = nullptr;
    const size_t count = worker_.TakeCompletions(completions_);
    for (const Completion& completion : std::span(completions_, count)) {
      Complete(completion, listener);
    }
    return frames + count > 0;
  }

  void Complete(const Completion& completion, Listener& listener) {
    auto* task = static_cast<Task*>(completion.context);
    if (completion.error != Error::kNone) {
      Fail(completion.peer.ToString() + ": " + Describe(completion.error));
    } else if (task == nullptr) {
      return;
    } else if (task->role == Role::kReceive) {
      const Route from = {task->route.endpoint, 0, PeerOf(completion.peer)};
      listener.OnMessage(
          {Header::FromTag(completion.tag), task->buffer.first(completion.length), from, true});
    } else if (task->role == Role::kPull) {
      listener.OnMessage({Header::FromTag(task->tag), task->buffer, task->route, true});
    } else if (task->role == Role::kTransfer) {
      listener.OnTransferred(Header::FromTag(task->tag));
    }
    if (task != nullptr) task->role == Role::kReceive ? Repost(*task) : Release(*task);
  }

  Worker& worker_;
  Listener* listener_ = nullptr;  // Set during the worker's poll, when handlers run.
  Completion completions_[256];
  std::map<uint64_t, OwnedRegion> regions_;
  std::vector<Endpoint> endpoints_;
};

}  // namespace

std::unique_ptr<Transport> OpenNativeTransport(Worker& worker) {
  return std::make_unique<NativeTransport>(worker);
}

}  // namespace skua::perf
