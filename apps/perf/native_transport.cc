#include "perf/native_transport.h"

#include <bit>
#include <cstring>
#include <utility>

#include "perf/names.h"

namespace skua::perf {
namespace {

constexpr uint8_t kHandler = 0;
constexpr uint32_t kCorruptRequest = 1;  // As the failure of a call.

// Up to here a copy costs less than a completion.
constexpr size_t kNativeInjectBytes = 1024;

uint64_t PeerOf(Address address) { return std::bit_cast<uint64_t>(address); }
Address AddressOf(Route route) { return std::bit_cast<Address>(route.peer); }

iovec SegmentOf(Bytes bytes) { return {const_cast<std::byte*>(bytes.data()), bytes.size()}; }

class NativeTransport final : public Transport {
 public:
  NativeTransport(Worker& worker, Shard shard) : worker_(worker), shard_(shard) {}

  // An endpoint would linger over what has not left, and completions would point at freed tasks.
  ~NativeTransport() override {
    for (Task& task : tasks()) {
      if (task.role == Role::kSend && !is_idle()) endpoints_[task.route.endpoint].Cancel(&task);
    }
    endpoints_.clear();
    while (worker_.TakeCompletions(completions_) > 0) continue;
  }

  absl::StatusOr<uint32_t> OpenEndpoint(const std::string& listen) override {
    const absl::StatusOr<Address> address = listen.empty() ? Address() : ResolveAddress(listen);
    if (!address.ok()) return address.status();
    absl::StatusOr<Endpoint> endpoint =
        worker_.OpenEndpoint({.address = *address, .shard = shard_});
    if (!endpoint.ok()) return endpoint.status();
    const auto index = static_cast<uint32_t>(endpoints_.size());
    endpoint->SetHandler(kHandler,
                         [this, index](const ActiveMessage& message) { Handle(index, message); });
    hosts_.push_back(*address);
    endpoints_.push_back(*std::move(endpoint));
    return index;
  }

  absl::StatusOr<uint32_t> OpenDatagramEndpoint() override {
    return absl::UnimplementedError(
        "datagrams go through libfabric: start it with --provider skua");
  }

  std::string Name(uint32_t endpoint) override {
    return NameOf(endpoints_[endpoint].local_address());
  }

  absl::StatusOr<std::string> Resolve(const std::string& host_and_port) override {
    const absl::StatusOr<Address> address = ResolveAddress(host_and_port);
    if (!address.ok()) return address.status();
    return NameOf(*address);
  }

  absl::StatusOr<uint64_t> AddPeer(uint32_t /*endpoint*/, const std::string& name) override {
    const absl::StatusOr<Address> address = AddressOfName(name);
    if (!address.ok()) return address.status();
    return PeerOf(*address);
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

  absl::Status ServeCalls(uint32_t endpoint) override {
    endpoints_[endpoint].Serve(
        kHandler, [this, endpoint](const IncomingCall& call) { Handle(endpoint, call); },
        {.max_open = SIZE_MAX});
    return absl::OkStatus();
  }

  bool Call(Route route, const OutgoingCall& call) override {
    Task& task = NewTask(Role::kCall, call.header.ToTag(0), route);
    task.echo = call.echo;
    Reserve(task, call.answer_bytes);
    const iovec segments[] = {{&task.tag, sizeof(task.tag)}, SegmentOf(call.payload)};
    return Taken(task,
                 endpoints_[route.endpoint].Call(AddressOf(route), kHandler, segments, task.buffer,
                                                 {.context = &task, .timeout = call.timeout}));
  }

  void Answer(Bytes payload, bool corrupt) override {
    CallAnswer answer = std::exchange(being_served_, {});
    answer.payload = payload;
    answer.failure = corrupt ? kCorruptRequest : 0;
    if (!TryAnswer(answer)) unsent_answers_.push_back(answer);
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
    const uint16_t port = endpoints_[route.endpoint].local_address().port();
    return NativeRoute{worker_, hosts_[route.endpoint].WithPort(port), AddressOf(route)};
  }

  std::string FindTrouble(Route route, std::chrono::nanoseconds /*patience*/) override {
    std::string trouble = worker_.Explain(AddressOf(route), Error::kPeerTimeout);
    return trouble == Describe(Error::kPeerTimeout) ? "" : trouble;
  }

 private:
  struct OwnedRegion {
    Mapping memory;
    Region region;
  };

  struct CallAnswer {
    uint32_t endpoint = 0;
    CallId call{};
    Bytes payload;
    uint32_t failure = 0;
  };

  static void Reserve(Task& task, size_t bytes) {
    if (task.storage.size() < bytes) task.storage.resize(bytes);
    task.buffer = std::as_writable_bytes(std::span(task.storage)).first(bytes);
  }

  bool TryAnswer(const CallAnswer& answer) {
    const iovec segment = SegmentOf(answer.payload);
    return Taken(endpoints_[answer.endpoint].Answer(answer.call, {&segment, 1}, answer.failure));
  }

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
      Reserve(task, message.length);
      const iovec segment = SegmentOf(task.buffer);
      Taken(task, endpoints_[endpoint].Pull(message.pending, {&segment, 1}, &task));
    } else {
      Taken(endpoints_[endpoint].Pull(message.pending, {}));
    }
  }

  void Handle(uint32_t endpoint, const IncomingCall& call) {
    being_served_ = {endpoint, call.id};
    if (uint64_t tag = 0; listener_ != nullptr && call.request.size() >= sizeof(tag)) {
      std::memcpy(&tag, call.request.data(), sizeof(tag));
      listener_->OnMessage({.header = Header::FromTag(tag),
                            .payload = call.request.subspan(sizeof(tag)),
                            .from = {endpoint, 0, PeerOf(call.peer)},
                            .knows_peer = true,
                            .is_call = true});
    }
    if (being_served_.call == call.id) Taken(endpoints_[endpoint].Shed(call.id));
  }

  bool Progress(Listener& listener) override {
    if (!unsent_answers_.empty()) {
      std::erase_if(unsent_answers_,
                    [this](const CallAnswer& answer) { return TryAnswer(answer); });
    }
    listener_ = &listener;
    const size_t frames = worker_.Poll();
    listener_ = nullptr;
    const size_t count = worker_.TakeCompletions(completions_);
    for (const Completion& completion : std::span(completions_, count)) {
      Complete(completion, listener);
    }
    return frames + count > 0;
  }

  [[gnu::cold]] void FailPeer(Address peer, Error error) {
    const std::string cause = worker_.Explain(peer, error);
    const std::string name = peer.ToString();
    Fail(cause.find(name) == std::string::npos ? name + ": " + cause : cause);
  }

  void EndCall(const Task& task, const Completion& outcome, Listener& listener) {
    const Error error = outcome.error;
    if (error == Error::kDeadline || error == Error::kOverloaded) {
      return listener.OnUnanswered(task.echo);
    }
    if (error == Error::kCallFailed && outcome.data == kCorruptRequest) {
      listener.OnMessage({{Kind::kCorrupt, task.echo.channel, task.echo.sequence}});
    } else if (error != Error::kNone) {
      return FailPeer(outcome.peer, error);
    }
    listener.OnMessage({task.echo, task.buffer.first(outcome.length), task.route, true});
  }

  void Complete(const Completion& completion, Listener& listener) {
    auto* task = static_cast<Task*>(completion.context);
    if (task != nullptr && task->role == Role::kCall) {
      EndCall(*task, completion, listener);
    } else if (completion.error != Error::kNone) {
      FailPeer(completion.peer, completion.error);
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
  const Shard shard_;
  Listener* listener_ = nullptr;  // Set during the worker's poll, when handlers run.
  Completion completions_[256];
  CallAnswer being_served_;
  std::vector<CallAnswer> unsent_answers_;
  std::map<uint64_t, OwnedRegion> regions_;
  std::vector<Endpoint> endpoints_;
  std::vector<Address> hosts_;  // As each was asked for.
};

}  // namespace

std::unique_ptr<Transport> OpenNativeTransport(Worker& worker, Shard shard) {
  return std::make_unique<NativeTransport>(worker, shard);
}

}  // namespace skua::perf
