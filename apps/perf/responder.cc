#include "perf/responder.h"

#include <algorithm>

#include "perf/names.h"

namespace skua::perf {
namespace {

constexpr size_t kResponderSmallReceives = 512;
constexpr size_t kResponderLargeReceives = 8;
constexpr size_t kMostSessions = size_t{1} << 20U;
constexpr uint64_t kMostRegionBytes = uint64_t{1} << 30U;
constexpr uint64_t kLongestLifetimeS = uint64_t{1} << 32U;
constexpr auto kMeetingPatience = std::chrono::minutes(2);

Clock::time_point DeadlineAfter(uint64_t lifetime_s) {
  return Clock::now() + std::chrono::seconds(std::min(lifetime_s, kLongestLifetimeS));
}

}  // namespace

absl::Status Responder::Open(const std::string& listen) {
  const absl::StatusOr<uint32_t> endpoint = transport_.OpenEndpoint(listen);
  if (!endpoint.ok()) return endpoint.status();
  endpoint_ = *endpoint;
  return transport_.AddReceives(endpoint_, kResponderSmallReceives, kSmallBytes);
}

void Responder::OnMessage(const Message& message) {
  const Kind kind = message.header.kind;
  const uint32_t id = message.header.channel;
  if (message.is_call && kind != Kind::kData) return;
  if (kind == Kind::kHello) return OnHello(message);
  if (id >= sessions_.size() || sessions_[id] == nullptr || sessions_[id]->closing) return;
  // Session numbers are easily guessed, and a restarted server gives out the same ones again.
  const bool is_of_trial = kind == Kind::kStartTrial || kind == Kind::kStopTrial;
  if ((is_of_trial || sessions_[id]->hello.traffic == Traffic::kPackets) &&
      (!message.knows_peer || message.from.peer != sessions_[id]->control.peer)) {
    return;
  }
  if (kind == Kind::kData) return OnData(id, message);
  if (kind == Kind::kGather) return OnGather(id, message.payload);
  if (is_of_trial) {
    const absl::Status status =
        kind == Kind::kStartTrial ? StartTrial(id, message) : StopTrial(id, message.payload);
    if (!status.ok()) Queue(id, {.kind = Kind::kRefusal, .text = std::string(status.message())});
  } else if (kind == Kind::kGoodbye) {
    sessions_[id]->closing = true;
    Queue(id, {Kind::kFarewell});
  }
}

void Responder::OnHello(const Message& message) {
  auto session = std::make_unique<Session>();
  const bool understood = session->hello.Decode(message.payload);
  session->flow = message.header.channel;
  session->control = message.from;
  if (!message.knows_peer) {
    const auto peer = transport_.AddPeer(endpoint_, session->hello.name);
    if (!understood || !peer.ok()) return;
    session->control.peer = *peer;
  }
  if (open_sessions() == kMostSessions) return;
  session->data = session->control;
  session->deadline = DeadlineAfter(session->hello.lifetime_s);
  absl::StatusOr<Welcome> welcome =
      understood ? Equip(*session) : absl::AbortedError(std::string(kOtherVersion));
  session->closing = !welcome.ok();

  if (free_sessions_.empty()) {
    free_sessions_.push_back(sessions_.size());
    sessions_.emplace_back();
  }
  const uint32_t id = free_sessions_.front();
  free_sessions_.pop_front();
  sessions_[id] = std::move(session);
  ++totals_.sessions;
  if (!welcome.ok()) {
    return Queue(id, {.kind = Kind::kRefusal, .text = std::string(welcome.status().message())});
  }
  welcome->session = id;
  Queue(id, {.kind = Kind::kWelcome, .text = welcome->Encode()});
}

absl::StatusOr<Welcome> Responder::Equip(Session& session) {
  const Hello& hello = session.hello;
  if (hello.traffic == Traffic::kPackets && !transport_.AsNative(session.control)) {
    return absl::UnimplementedError("packets need Skua's own API: start it with no --provider");
  }
  session.pattern = Pattern(hello.largest_bytes);
  Welcome welcome;
  if (const auto route = transport_.AsNative(session.control))
    welcome.seen_as = NameOf(route->peer);
  absl::Status status;
  // Not before they are needed, since each small message has to look past them.
  if (hello.largest_bytes > kSmallBytes && !takes_large_) {
    status = transport_.AddReceives(endpoint_, kResponderLargeReceives, kLargestBytes);
    takes_large_ = status.ok();
  }
  if (IsRma(hello.traffic)) status.Update(EquipRegion(session, welcome));
  if (hello.traffic == Traffic::kDatagram) status.Update(EquipDatagrams(session, welcome));
  if (hello.traffic == Traffic::kCall) status.Update(transport_.ServeCalls(endpoint_));
  if (!status.ok()) return status;
  return welcome;
}

absl::Status Responder::EquipRegion(Session& session, Welcome& welcome) {
  const Hello& hello = session.hello;
  if (hello.region_bytes > kMostRegionBytes) {
    return absl::OutOfRangeError("it lends at most 1 GiB to a flow: lower --depth or --size");
  }
  absl::StatusOr<Mapping> memory = Mapping::Make(hello.region_bytes);
  if (!memory.ok()) return memory.status();
  if (hello.traffic == Traffic::kRead) {
    const Bytes string = Pattern::Prepare(hello.largest_bytes);
    std::copy_n(string.begin(), std::min(string.size(), hello.region_bytes),
                memory->bytes().begin());
  }
  const auto exposed = transport_.Expose(*std::move(memory));
  if (!exposed.ok()) return exposed.status();
  session.region = exposed->id;
  welcome.region_key = exposed->remote.key;
  welcome.region_address = exposed->remote.address;
  return absl::OkStatus();
}

absl::Status Responder::EquipDatagrams(Session& session, Welcome& welcome) {
  absl::Status status;
  if (!datagram_endpoint_) {
    const absl::StatusOr<uint32_t> endpoint = transport_.OpenDatagramEndpoint();
    if (!endpoint.ok()) return endpoint.status();
    datagram_endpoint_ = *endpoint;
    status = transport_.AddReceives(*endpoint, kResponderSmallReceives, kSmallBytes);
  }
  const auto peer = transport_.AddPeer(*datagram_endpoint_, session.hello.datagram_name);
  if (!peer.ok()) return peer.status();
  session.data = {.endpoint = *datagram_endpoint_, .peer = *peer};
  welcome.datagram_name = transport_.Name(*datagram_endpoint_);
  return status;
}

void Responder::OnData(uint32_t id, const Message& message) {
  Session& session = *sessions_[id];
  const uint32_t sequence = message.header.sequence;
  const size_t size = message.payload.size();
  if (!session.pattern.Covers(size) || IsRma(session.hello.traffic) ||
      session.hello.traffic == Traffic::kPackets ||
      message.is_call != (session.hello.traffic == Traffic::kCall)) {
    return;
  }
  ++totals_.messages;
  session.data.connection = message.from.connection;
  const bool corrupt = session.hello.verify && !session.pattern.Matches(sequence, message.payload);
  if (corrupt) ++totals_.corrupt;
  if (message.is_call) {
    return transport_.Answer(session.pattern.Payload(sequence, session.hello.echo ? size : 0),
                             corrupt);
  }
  if (corrupt) Queue(id, {Kind::kCorrupt, sequence});
  if (!session.hello.echo) {
    ++session.received;
    Owe(id);
  } else if (!session.backlog.empty() || !SendEcho(session, sequence, size)) {
    Queue(id, {Kind::kEcho, sequence, size});
  }
}

void Responder::OnGather(uint32_t id, Bytes payload) {
  Gather gather;
  if (!gather.Decode(payload)) return;
  Meeting& meeting = meetings_[gather.meeting];
  meeting.deadline = Clock::now() + kMeetingPatience;
  meeting.parts[gather.member] = {id, std::move(gather.part)};
  if (meeting.parts.size() < gather.members) return;

  Writer writer;
  for (const auto& [member, part] : meeting.parts) writer.Text(part.second);
  const std::string all = writer.Take();
  for (const auto& [member, part] : meeting.parts) {
    if (sessions_[part.first] != nullptr) Queue(part.first, {.kind = Kind::kGathered, .text = all});
  }
  meetings_.erase(gather.meeting);
}

absl::Status Responder::StartTrial(uint32_t id, const Message& message) {
  Session& session = *sessions_[id];
  TrialStart start;
  if (session.hello.traffic != Traffic::kPackets || !start.Decode(message.payload)) {
    return absl::InvalidArgumentError("the trial's start makes no sense");
  }
  const absl::StatusOr<uint16_t> port =
      reflector_.Start(id, *transport_.AsNative(session.control), start);
  if (!port.ok()) return port.status();
  session.deadline = DeadlineAfter(start.lifetime_s);
  Queue(id, {.kind = Kind::kTrialAnswer, .text = Writer().Number(*port).Take()});
  return absl::OkStatus();
}

absl::Status Responder::StopTrial(uint32_t id, Bytes payload) {
  TrialStop stop;
  return stop.Decode(payload) && reflector_.Stop(id, stop)
             ? absl::OkStatus()
             : absl::NotFoundError("it knows of no such trial");
}

void Responder::TendReflector() {
  reflector_.AfterPoll([this](uint32_t id, const TrialReport& report) {
    totals_.frames += report.reception.received;
    Queue(id, {.kind = Kind::kTrialAnswer, .text = report.Encode()});
  });
}

void Responder::Owe(uint32_t id) {
  if (!std::exchange(sessions_[id]->owing, true)) owing_.push_back(id);
}

void Responder::Queue(uint32_t id, Answer answer) {
  sessions_[id]->backlog.push_back(std::move(answer));
  Owe(id);
}

bool Responder::SendEcho(const Session& session, uint32_t sequence, size_t size) {
  return transport_.Send(session.hello.traffic, session.data, {Kind::kEcho, session.flow, sequence},
                         session.pattern.Payload(sequence, size), false);
}

bool Responder::Pay(Session& session) {
  for (; !session.backlog.empty(); session.backlog.pop_front()) {
    const Answer& answer = session.backlog.front();
    const bool sent =
        answer.kind == Kind::kEcho
            ? SendEcho(session, answer.sequence, answer.size)
            : transport_.SendCopy(session.control, {answer.kind, session.flow, answer.sequence},
                                  answer.text);
    if (!sent) return false;
  }
  const Header acknowledgement = {Kind::kAcknowledgement, session.flow, session.received};
  if (session.acknowledged != session.received &&
      transport_.Send(session.hello.traffic, session.data, acknowledgement, {}, false)) {
    session.acknowledged = session.received;
  }
  return session.acknowledged == session.received;
}

void Responder::PayDebts() {
  std::erase_if(owing_, [this](uint32_t id) {
    Session& session = *sessions_[id];
    if (!Pay(session)) return false;
    session.owing = false;
    if (session.closing) Close(id);
    return true;
  });
}

void Responder::Close(uint32_t id) {
  if (sessions_[id]->region) transport_.Conceal(*sessions_[id]->region);
  reflector_.Abandon(id);
  sessions_[id].reset();
  free_sessions_.push_back(id);
}

void Responder::Expire(Clock::time_point now) {
  for (uint32_t id = 0; id < sessions_.size(); ++id) {
    if (sessions_[id] != nullptr && sessions_[id]->deadline < now) Close(id);
  }
  std::erase_if(owing_, [this](uint32_t id) { return sessions_[id] == nullptr; });
  std::erase_if(meetings_, [now](const auto& entry) { return entry.second.deadline < now; });
}

}  // namespace skua::perf
