#include "perf/member.h"

#include "common/interrupt.h"
#include "common/units.h"
#include "perf/names.h"

namespace skua::perf {
namespace {

// A member's notes are short, but a histogram is not, and it gets everyone's.
constexpr size_t kNoteBytes = size_t{160} << 10U;

// A responder keeps this many receives posted, and stores less if it is not asked for more at once.
constexpr size_t kMostRequests = 256;

uint64_t LifetimeSeconds(const Plan& plan) {
  const size_t steps = plan.mixes.size() *
                       (plan.search ? Plan::kSearchSteps : std::max<size_t>(plan.rates.size(), 1));
  const auto step = plan.warm_up + plan.duration + plan.timeout;
  return 60 + steps * (std::chrono::ceil<std::chrono::seconds>(step).count() + 1);
}

absl::Status ExplainRefusal(const Plan& plan, Bytes payload) {
  std::string reason(reinterpret_cast<const char*>(payload.data()), payload.size());
  if (plan.traffic == Traffic::kCall && reason == kOtherVersion) {
    reason += ", which has no calls: upgrade it, or use --op am";
  }
  return absl::AbortedError("the server refused: " + reason);
}

}  // namespace

Member::Member(const Plan& plan, Place place, std::unique_ptr<Transport> transport,
               Monitor& monitor)
    : plan_(plan), place_(std::move(place)), monitor_(monitor), transport_(std::move(transport)) {}

absl::Status Member::Connect() {
  std::vector<std::string> servers;
  for (const std::string& server : plan_.servers) {
    absl::StatusOr<std::string> name = transport_->Resolve(server);
    if (!name.ok()) return name.status();
    servers.push_back(*std::move(name));
  }
  absl::StatusOr<Mapping> slots = Mapping::Make(SlotBytes(plan_));
  if (!slots.ok()) return slots.status();
  slots_ = *std::move(slots);
  if (absl::Status status = OpenEndpoints(); !status.ok()) return status;
  if (plan_.layout == Layout::kAllToAll) return ConnectAllToAll(servers.front());
  loaded_flows_ = plan_.peers * servers.size();
  return AddFlows(0, plan_.peers, servers);
}

absl::Status Member::ConnectAllToAll(const std::string& server) {
  if (place_.count == 1) {
    return absl::InvalidArgumentError("all-to-all needs several members: use --cores or mpirun");
  }
  meeting_flow_ = loaded_flows_ = plan_.peers * (place_.count - 1);
  absl::Status status = AddFlows(meeting_flow_, 1, {server});
  if (status.ok()) status = OpenResponder(server);
  if (!status.ok()) return status;
  absl::StatusOr<std::vector<std::string>> names = Exchange(responder_->name());
  if (!names.ok()) return names.status();
  // Each starts with its neighbour, so that no one is everybody's first.
  std::rotate(names->begin(), names->begin() + static_cast<ptrdiff_t>(place_.index), names->end());
  names->erase(names->begin());
  for (std::string& name : *names) name = InScopeOf(server, name);
  return AddFlows(0, plan_.peers, *names);
}

// The members meet on the network that leads to the server. If our address there is a NAT's, or of
// use to this host alone, the device's own has to do.
absl::Status Member::OpenResponder(const std::string& server) {
  responder_.emplace(*transport_);
  const absl::StatusOr<Address> seen = AddressOfName(InScopeOf(server, seen_as_));
  if (seen.ok()) {
    const std::string own = seen->WithPort(0).ToString();
    const bool is_loopback = own.starts_with("127.") || own == "[::1]:0";
    if (!is_loopback && responder_->Open(own).ok()) return absl::OkStatus();
  }
  return responder_->Open("");
}

absl::Status Member::OpenEndpoints() {
  const bool has_large_echoes = plan_.traffic == Traffic::kTagged && plan_.reply == Reply::kEcho &&
                                plan_.largest_bytes() > kSmallBytes;
  while (endpoints_.size() < plan_.peers) {
    const auto control =
        OpenEndpoint(false, has_large_echoes || (place_.count > 1 && endpoints_.empty()));
    if (!control.ok()) return control.status();
    const auto data = plan_.traffic == Traffic::kDatagram ? OpenEndpoint(true, false) : control;
    if (!data.ok()) return data.status();
    endpoints_.emplace_back(*control, *data);
  }
  return absl::OkStatus();
}

absl::StatusOr<uint32_t> Member::OpenEndpoint(bool datagram, bool takes_large) {
  const auto endpoint =
      datagram ? transport_->OpenDatagramEndpoint() : transport_->OpenEndpoint("");
  if (!endpoint.ok()) return endpoint;
  absl::Status status =
      transport_->AddReceives(*endpoint, std::max<size_t>(256 / plan_.peers, 4), kSmallBytes);
  if (takes_large) {
    const bool has_large_data = plan_.largest_bytes() > kSmallBytes;
    const size_t notes = endpoints_.empty() ? place_.count * kNoteBytes : 0;
    status.Update(transport_->AddReceives(*endpoint,
                                          has_large_data ? std::max<size_t>(8 / plan_.peers, 1) : 1,
                                          std::max(plan_.largest_bytes(), notes)));
  }
  if (!status.ok()) return status;
  return endpoint;
}

absl::Status Member::AddFlows(size_t first_flow, size_t endpoints,
                              const std::vector<std::string>& names) {
  const size_t end_flow = first_flow + endpoints * names.size();
  if (end_flow > Header::kChannels) return absl::OutOfRangeError("too many flows: lower --peers");
  flows_.resize(std::max(flows_.size(), end_flow));
  for (size_t which = 0; which < names.size(); ++which) {
    const auto peer = transport_->AddPeer(endpoints_.front().first, names[which]);
    if (!peer.ok()) return peer.status();
    names_[*peer] = names[which];
    for (size_t index = 0; index < endpoints; ++index) {
      Flow& flow = flows_[first_flow + index * names.size() + which];
      flow.control = {.endpoint = endpoints_[index].first, .peer = *peer};
      flow.data = {.endpoint = endpoints_[index].second, .peer = *peer};
    }
  }
  return Greet(first_flow, end_flow);
}

absl::Status Member::Greet(size_t first_flow, size_t end_flow) {
  const bool reads = plan_.traffic == Traffic::kRead;
  Hello hello = {
      .traffic = first_flow < loaded_flows_ ? plan_.traffic : Traffic::kTagged,
      .echo = plan_.reply == Reply::kEcho,
      .verify = plan_.verify,
      .largest_bytes = std::max(plan_.largest_bytes(), place_.count > 1 ? kNoteBytes : 0),
      .region_bytes = reads ? Pattern::Extent(plan_.largest_bytes()) : SlotBytes(plan_),
      .lifetime_s = LifetimeSeconds(plan_)};
  return Ask(first_flow, end_flow, Kind::kHello, plan_.timeout, [&](const Flow& flow) {
    hello.name = transport_->Name(flow.control.endpoint);
    hello.datagram_name = transport_->Name(flow.data.endpoint);
    return hello.Encode();
  });
}

absl::StatusOr<std::vector<std::string>> Member::Exchange(std::string part) {
  if (place_.count == 1) return std::vector{std::move(part)};
  const Gather gather = {place_.job + "/" + std::to_string(rounds_++), place_.index, place_.count,
                         std::move(part)};
  // Another member may use up a whole timeout before it gets here.
  const absl::Status status = Ask(meeting_flow_, meeting_flow_ + 1, Kind::kGather,
                                  plan_.timeout * 2, [&](const Flow&) { return gather.Encode(); });
  if (!status.ok()) return status;
  if (gathered_.size() != place_.count) {
    return absl::AbortedError(
        "the members do not agree on their number: give all the same --cores");
  }
  return std::move(gathered_);
}

absl::Status Member::Ask(size_t first_flow, size_t end_flow, Kind kind,
                         std::chrono::nanoseconds patience,
                         const std::function<std::string(const Flow&)>& payload) {
  answers_ = 0;
  size_t asked = 0;
  for (Clock::time_point heard = Clock::now(); status_.ok() && first_flow + answers_ < end_flow;) {
    if (const size_t index = first_flow + asked;
        index < end_flow && asked < answers_ + kMostRequests) {
      const Flow& flow = flows_[index];
      const auto channel = static_cast<uint32_t>(kind == Kind::kHello ? index : flow.session);
      if (transport_->SendCopy(flow.control, {kind, channel}, payload(flow))) ++asked;
    }
    const size_t before = answers_;
    Poll();
    const Clock::time_point now = Clock::now();
    if (answers_ != before) heard = now;
    if (apps::IsInterrupted() && now - heard > std::chrono::seconds(2)) {
      status_.Update(absl::CancelledError("interrupted"));
    } else if (now - heard > patience) {
      status_.Update(GiveUp(
          first_flow, end_flow,
          kind == Kind::kGather
              ? "another member of the job did not arrive"
              : "no answer in " + apps::FormatDuration(static_cast<double>(patience.count()))));
    }
  }
  return status_;
}

absl::Status Member::Run(Step& step) {
  if (const auto ready = Exchange(""); !ready.ok()) return ready.status();
  const auto count = static_cast<double>(place_.count);
  generator_.emplace(
      Generator::Context{plan_, *transport_, monitor_, std::span(flows_).first(loaded_flows_),
                         slots_.bytes()},
      step.mix,
      Schedule(plan_.pacing, step.mix, step.rate / count, static_cast<double>(place_.index) / count,
               plan_.seed * place_.count + place_.index));
  while (status_.ok() && generator_->Advance()) Poll();
  if (generator_->timed_out()) {
    status_.Update(GiveUp(0, loaded_flows_, "answers stopped coming"));
  }
  step.tally = generator_->Finish();
  generator_.reset();
  if (!status_.ok()) return status_;

  const auto parts = Exchange(step.tally.Encode());
  if (!parts.ok()) return parts.status();
  step.tally.Clear();
  for (const std::string& part : *parts) {
    if (!step.tally.MergeEncoded(part)) return absl::DataLossError("a member sent a bad result");
  }
  return absl::OkStatus();
}

Counters Member::Leave() {
  Counters counters = transport_->ReadCounters();
  Writer writer;
  for (const auto& [name, value] : counters) writer.Text(name).Number(value);
  if (const auto parts = Exchange(writer.Take()); parts.ok()) {
    counters.clear();
    for (const std::string& part : *parts) {
      for (Reader reader(part); !reader.at_end();) {
        const std::string name = reader.Text();
        counters[name] += reader.Number();
      }
    }
  }
  // Other members are about to end anyway. A goodbye that fails costs a server only some memory.
  const size_t first_flow = responder_ ? meeting_flow_ : 0;
  Ask(first_flow, flows_.size(), Kind::kGoodbye, std::chrono::seconds(1), [](const Flow&) {
    return std::string();
  }).IgnoreError();
  return counters;
}

void Member::Poll() {
  transport_->Poll(*this);
  if (responder_) responder_->AfterPoll();
}

absl::Status Member::GiveUp(size_t first_flow, size_t end_flow, const std::string& symptom) {
  if (!status_.ok()) return status_;
  const auto flows = std::span(flows_).subspan(first_flow, end_flow - first_flow);
  const auto troubled = std::ranges::find_if(flows, [this](const Flow& flow) {
    return !transport_->FindTrouble(flow.control, std::chrono::seconds(0)).empty();
  });
  return transport_->GiveUp((troubled == flows.end() ? flows.front() : *troubled).control, symptom);
}

void Member::OnMessage(const Message& message) {
  const Kind kind = message.header.kind;
  if (!message.header.is_answer()) {
    if (responder_) responder_->OnMessage(message);
  } else if (kind == Kind::kEcho || kind == Kind::kAcknowledgement || kind == Kind::kCorrupt) {
    if (generator_) generator_->OnAnswer(message);
  } else if (message.header.channel < flows_.size()) {
    ++answers_;
    if (kind == Kind::kWelcome) {
      status_.Update(OnWelcome(flows_[message.header.channel], message.payload));
    } else if (kind == Kind::kRefusal) {
      status_.Update(ExplainRefusal(plan_, message.payload));
    } else if (kind == Kind::kGathered) {
      gathered_.clear();
      for (Reader reader(message.payload); !reader.at_end();) gathered_.push_back(reader.Text());
    }
  }
}

absl::Status Member::OnWelcome(Flow& flow, Bytes payload) {
  Welcome welcome;
  if (!welcome.Decode(payload)) return absl::DataLossError("the server's welcome makes no sense");
  flow.session = welcome.session;
  flow.region = {welcome.region_key, welcome.region_address};
  seen_as_ = welcome.seen_as;
  if (welcome.datagram_name.empty()) return absl::OkStatus();
  const auto peer = transport_->AddPeer(flow.data.endpoint,
                                        OnHostOf(names_[flow.control.peer], welcome.datagram_name));
  if (peer.ok()) flow.data.peer = *peer;
  return peer.status();
}

void Member::OnTransferred(Header header) {
  if (generator_) generator_->OnTransferred(header);
}

void Member::OnUnanswered(Header echo) {
  if (generator_) generator_->OnUnanswered(echo);
}

void Member::OnFailure(const std::string& cause) { status_.Update(absl::UnavailableError(cause)); }

}  // namespace skua::perf
