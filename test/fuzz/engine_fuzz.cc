// A live engine with a hostile peer. The input is a script: packets with a valid checksum on an
// open connection, raw datagrams, calls of the engine's own user, and the passing of time.
// For half of the inputs both sides have a key. Otherwise the peer may be a neighbour, which also
// lends memory and scribbles on its rings.
//
// Whatever the peer does, the caps hold, every operation ends once, no buffer is touched outside
// its bounds or after its end (each is a heap block that is freed then), and nothing is left over.

#include <fuzzer/FuzzedDataProvider.h>

#include <cstdlib>
#include <map>
#include <optional>
#include <vector>

#include "cluster/puppet.h"
#include "wire/piece.h"

namespace skua::fuzz {
namespace {

using Buffer = std::vector<std::byte>;
using std::chrono::microseconds;

constexpr Settings kSettings = {.peer_timeout = std::chrono::milliseconds(20),
                                .idle_timeout = std::chrono::milliseconds(30),
                                .eager_bytes = 3000,
                                .unexpected_bytes = 16'384,
                                .unexpected_messages = 4,
                                .keepalive = std::chrono::milliseconds(10)};
constexpr size_t kMostStored = kSettings.unexpected_messages * (1 + 4);  // With the reserves.
constexpr uint64_t kKey = 1;

void Require(bool condition) {
  if (!condition) std::abort();
}

class Script {
 public:
  Script(const uint8_t* data, size_t size) : input_(data, size) {
    node_.on_completion = [this](const Completion& end) { OnCompletion(end); };
    node_.endpoint().SetHandler(0, [this](const ActiveMessage& message) { Handle(message); });
    node_.local_rules().reads = link::Attempt::kLater;
    ToggleRegion();
    Reconnect();
  }

  void Run() {
    constexpr std::array kSteps = {
        &Script::SendRaw,    &Script::SendPacket,   &Script::SendBody,  &Script::SendRecord,
        &Script::SendRecord, &Script::SendNotice,   &Script::SendChunk, &Script::Skip,
        &Script::Ack,        &Script::Start,        &Script::Receive,   &Script::Pull,
        &Script::Withdraw,   &Script::ToggleRegion, &Script::Wait,      &Script::SendPiece,
        &Script::Move,       &Script::Narrow,       &Script::SendLoan,  &Script::Scribble};
    for (size_t steps = 0; steps < 64 && input_.remaining_bytes() != 0; ++steps) {
      (this->*kSteps[Below(kSteps.size())])();
      const message::Usage usage = node_.usage();
      Require(usage.unexpected_bytes <= kSettings.unexpected_bytes &&
              usage.unexpected_messages <= kMostStored + long_active_messages_);
      if (usage.peers == 0) Reconnect();
    }
    if (input_.ConsumeBool()) {
      Require(cluster_.RunUntil([this] { return node_.usage().peers == 0; }));
      Require(node_.target().open == 0);
    }
    node_.Kill();
    Require(open_.empty() && !node_.leaked() && cluster_.network().buffers_in_use() == 0);
  }

 private:
  test::Node& AddNode() {
    if (input_.ConsumeBool()) cluster_.UseKeys({test::TestKey(1)}, wire::kPacketsPerKey - 8);
    return cluster_.Add({.settings = kSettings, .ipv6 = true, .any_host = true, .machine = 1});
  }

  uint32_t Below(uint32_t bound) { return input_.ConsumeIntegralInRange<uint32_t>(0, bound - 1); }

  // Mostly small, or near a limit.
  uint64_t Number() {
    constexpr std::array<uint64_t, 12> kNear = {
        0, 0, 0, 8, 512, 1024, 3000, 5000, 70'000, 1U << 20U, kMaxMessageBytes, UINT64_MAX - 1};
    const uint32_t dice = Below(kNear.size() * 4);
    return kNear[dice / 4] + dice % 4;
  }

  Buffer Bytes() { return input_.ConsumeBytes<std::byte>(Below(100)); }
  Buffer Filler() { return Buffer(Number() % 1200); }

  // One that the engine has told the peer, as a rule.
  uint64_t Handle() {
    std::vector<uint64_t> known = {1, 2};
    for (const wire::Record& record : puppet_->records()) known.push_back(record.handle);
    for (const wire::Notice& notice : puppet_->notices()) known.push_back(notice.sink);
    return known[known.size() - 1 - Below(known.size())];
  }

  // Half of them are the first two.
  wire::StreamId Stream() {
    return input_.ConsumeBool() ? wire::StreamId(8 + Below(16)) : wire::StreamId(Below(2));
  }

  Address AnyAddress() {
    return cluster_.Host(0x0b000001 + Below(2), input_.ConsumeBool()).WithPort(9 + Below(2));
  }

  void Reconnect() {
    name_ = AnyAddress();
    puppet_.emplace(cluster_, node_, name_);
    puppet_->terms().initiator.features = Below(4) == 3 ? 0 : wire::kOfferedFeatures;
    !cluster_.is_keyed() && input_.ConsumeBool() ? puppet_->ConnectLocally() : puppet_->Connect();
  }

  void SendRaw() { puppet_->SendRaw(Bytes()); }
  void SendBody() { puppet_->SendData(Bytes(), input_.ConsumeIntegral<uint8_t>()); }
  void Ack() { puppet_->AcknowledgeAll(); }
  void Wait() { cluster_.RunFor(microseconds(1U << Below(16))); }

  void SendPacket() {
    wire::Header header = puppet_->HeaderFor(static_cast<wire::PacketType>(Below(16)));
    header.flags = input_.ConsumeIntegral<uint8_t>();
    header.ack_delay = static_cast<uint16_t>(Number() - 1);
    header.number = header.number + static_cast<uint32_t>(Number() - 1);
    header.ack = header.ack + static_cast<uint32_t>(Number() - 1);
    if (header.type() == wire::PacketType::kHello && input_.ConsumeBool()) return Reconnect();
    puppet_->Send(header, Bytes());
  }

  // Some pieces of a data packet, in any order, and now and then with a header that lies.
  void SendPiece() {
    Buffer whole(wire::kHeaderBytes);
    const Buffer body = input_.ConsumeBool() ? Bytes() : Filler();
    whole.insert(whole.end(), body.begin(), body.end());
    wire::Seal(puppet_->HeaderFor(static_cast<wire::PacketType>(Below(4) == 3 ? Below(15) : 0)),
               whole);
    wire::Header header = puppet_->HeaderFor(wire::PacketType::kPiece);
    header.number = wire::PacketNumber(base::Load<uint32_t>(whole.data()));
    wire::Piece piece = {static_cast<uint16_t>(whole.size()), 0,
                         static_cast<uint8_t>(2 + Below(3))};
    for (uint32_t sends = Below(6); sends != 0; --sends) {
      piece.index = Below(piece.count);
      header.ack = piece.AsAck() + (Below(8) == 7 ? 1U << Below(32) : 0);
      puppet_->Send(header, std::span(whole).subspan(piece.offset(), piece.bytes()));
    }
  }

  void Move() {
    puppet_->MoveTo(AnyAddress());
    puppet_->AcknowledgeAll();
    if (input_.ConsumeBool()) puppet_->Respond();
  }

  void Narrow() {
    cluster_.network().conditions().icmp = input_.ConsumeBool();
    cluster_.network().conditions().hop_datagram_bytes = Below(1500);
  }

  wire::Record AnyRecord() {
    return {.kind = static_cast<wire::RecordKind>(Below(6)),
            .fields = static_cast<uint8_t>(Below(128)),
            .channel = Below(2),
            .selector = wire::Selector(Below(20), Below(17)),
            .tag = Below(2),
            .length = Number(),
            .handle = Below(3),
            .remote = {Below(4) == 3 ? 0 : kKey, Number()}};
  }

  void SendRecord() {
    const wire::Record record = AnyRecord();
    puppet_->SendRecord(Stream(), record, Filler());
  }

  void SendNotice() {
    const Buffer payload = Filler();
    wire::Notice notice = {.kind = static_cast<wire::NoticeKind>(Below(9)),
                           .flags = static_cast<uint8_t>(Below(32)),
                           .error = Below(2) == 0 ? Error::kNone : static_cast<Error>(Below(22)),
                           .source = Handle(),
                           .sink = Handle(),
                           .offset = Number()};
    const uint32_t first = puppet_->terms().acceptor.first_number.value();
    notice.stream = Stream();
    notice.credit = static_cast<uint32_t>(Number() - 1);
    notice.before = wire::PacketNumber(first + Below(16));
    const uint32_t start = notice.stream.is_further() ? 0 : first;
    notice.serial = wire::FlowSerial(start + Below(16));
    notice.position = wire::Position(start + Below(3) * wire::kRewindDistance + Below(16));
    if (notice.kind == wire::NoticeKind::kResult) notice.payload = payload;
    puppet_->SendNotice(notice);
  }

  void SendChunk() {
    puppet_->SendChunk({input_.ConsumeBool(), Handle(), Handle(), Number(), Filler()});
  }

  // The simulator would read any address, so only those are sound.
  void SendLoan() {
    static const Buffer lent(wire::kMostLoanBytes);
    node_.local_rules().reads = static_cast<link::Attempt>(Below(8) % 6 % 3);
    const wire::Loan loan = {.address = reinterpret_cast<uintptr_t>(lent.data()),
                             .bytes = Number(),
                             .guard_address = reinterpret_cast<uintptr_t>(lent.data()),
                             .guard = Below(8) / 7,
                             .recalls = Below(8) / 7};
    if (input_.ConsumeBool()) {
      wire::Record record = AnyRecord();
      if (input_.ConsumeBool()) record.length = loan.bytes;
      puppet_->SendLentRecord(Stream(), record, loan);
    } else {
      Buffer body(wire::kLoanBodyBytes);
      wire::EncodeLoan(body.data(), {input_.ConsumeBool(), Handle(), Handle(), Number()}, loan);
      puppet_->SendData(body);
    }
    node_.local_rules().reads = link::Attempt::kLater;
  }

  void Scribble() {
    test::PuppetRings* rings = puppet_->rings();
    if (rings == nullptr) return;
    if (input_.ConsumeBool()) {
      rings->SetCursor({.ack = puppet_->HeaderFor({}).ack + static_cast<uint32_t>(Number() - 1),
                        .flags = input_.ConsumeIntegral<uint8_t>(),
                        .ending = static_cast<wire::Ending>(Below(16) < 11 ? 0 : Below(5))});
    } else {
      const Buffer junk = Bytes();
      std::ranges::copy(junk, &rings->memory()[Below(wire::kNarrowArea.Start(2))]);
    }
    puppet_->Ring();
  }

  void Skip() {
    const uint32_t distance =
        input_.ConsumeBool() ? wire::kRewindDistance - Below(8) : Below(5) - 2;
    Below(3) == 2 ? puppet_->SkipPackets(distance) : puppet_->SkipRecords(Stream(), distance);
  }

  // Returns the context of a new operation. Its buffer is freed when it ends.
  void* Open(iovec& segment) {
    Buffer buffer(1 + Number() % 80'000);
    segment = {buffer.data() + 1, buffer.size() - 1};
    void* context = buffer.data();
    open_.emplace(context, std::pair(std::move(buffer), false));
    return context;
  }

  void Started(void* context, Error result) {
    if (node_.Submit(result) != Error::kNone) open_.erase(context);
  }

  void Start() {
    iovec segment;
    message::Request request = {.peer = name_,
                                .buffers = {&segment, 1},
                                .target = &node_.target(),
                                .context = Open(segment),
                                .traffic = {Stream().priority()},
                                .inject = Below(8) == 7,
                                .fence = Below(8) == 7};
    message::Endpoint& endpoint = node_.endpoint();
    const uint32_t kind = Below(5);
    const message::AtomicRequest atomic = {.result = request.buffers, .fetch = true};
    Started(request.context, kind == 0   ? endpoint.Send(request)
                             : kind == 1 ? endpoint.Write(request, {})
                             : kind == 2 ? endpoint.Read(request, {})
                             : kind == 3 ? endpoint.Atomic(request, {}, atomic)
                                         : endpoint.SendActive(request, {.reply_to = requester_}));
  }

  void Receive() {
    iovec segment;
    const message::Receive receive = {.pattern = {.tag = Below(2), .tagged = input_.ConsumeBool()},
                                      .buffers = {&segment, 1},
                                      .context = Open(segment),
                                      .multi_min_bytes = Below(4) == 3 ? size_t{8} : 0};
    open_.at(receive.context).second = receive.multi_min_bytes != 0;
    Started(receive.context, node_.queue().Post(receive));
  }

  void Pull() {
    iovec segment;
    void* context = Open(segment);
    Started(context, node_.endpoint().Pull(pending_, {&segment, 1}, node_.target(), context));
  }

  void Withdraw() {
    const uint32_t how = Below(4);
    if (how == 0) node_.engine().Release(node_.target());
    if (how == 1) node_.queue().CancelAll(node_.target());
    if (how == 2) node_.queue().Peek({}, message::PeekAction::kDiscard, nullptr);
    if (how == 3) {
      node_.endpoint().CloseChannel(0);
      node_.endpoint().OpenChannel(0, node_.channel());
    }
  }

  void ToggleRegion() {
    if (region_ != nullptr) {
      node_.engine().CloseRegion(*std::exchange(region_, nullptr));
      memory_ = Buffer();
      return;
    }
    memory_.resize(70'001);
    region_ = *node_.engine().OpenRegion(
        {.memory = memory_.data(), .size = memory_.size(), .access = {true, true}, .key = kKey});
  }

  void Handle(const ActiveMessage& message) {
    Require(message.arguments.size() <= kMaxArguments && message.payload.size() <= message.length);
    pending_ = message.pending;
    if (pending_ != 0) ++long_active_messages_;
    requester_ = message.from.connection;
  }

  void OnCompletion(const Completion& end) {
    if (end.operation == Operation::kRemoteWrite) return;
    const auto found = open_.find(end.context);
    Require(found != open_.end());
    const auto& [buffer, multi] = found->second;
    Require(end.error != Error::kNone || end.length < buffer.size());
    if (!multi || end.buffer_released) open_.erase(found);
  }

  FuzzedDataProvider input_;
  Buffer memory_;
  message::Region* region_ = nullptr;
  std::map<void*, std::pair<Buffer, bool>> open_;  // The flag marks a multi-receive buffer.
  uint64_t pending_ = 0;
  size_t long_active_messages_ = 0;  // Those that are replies have room beyond the cap.
  uint32_t requester_ = 0;
  Address name_;
  test::Cluster cluster_{1};
  test::Node& node_ = AddNode();
  std::optional<test::Puppet> puppet_;
};

}  // namespace
}  // namespace skua::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  skua::fuzz::Script(data, size).Run();
  return 0;
}
