#include "perf/qualify/client.h"

#include "common/interrupt.h"
#include "common/units.h"
#include "info/text.h"
#include "perf/native_transport.h"

namespace skua::perf::qualify {

Client::Client(Worker& worker, Address server, std::chrono::nanoseconds patience)
    : worker_(worker), patience_(patience), transport_(OpenNativeTransport(worker)) {
  constexpr size_t kSmallReceives = 128;
  const absl::StatusOr<std::string> name = transport_->Resolve(server.ToString());
  const absl::StatusOr<uint32_t> endpoint =
      name.ok() ? transport_->OpenEndpoint("") : name.status();
  const absl::StatusOr<uint64_t> peer =
      endpoint.ok() ? transport_->AddPeer(*endpoint, *name) : endpoint.status();
  status_ = peer.status();
  if (!status_.ok()) return;
  route_ = {.endpoint = *endpoint, .peer = *peer};
  status_ = transport_->AddReceives(route_.endpoint, kSmallReceives, kSmallBytes);
}

// A client has little else under way when it asks, so there is room.
void Client::Post(Kind kind, const std::string& payload) {
  answer_.reset();
  if (status_.ok()) transport_->SendCopy(route_, {kind, session_.value_or(0)}, payload);
}

absl::StatusOr<std::string> Client::Ask(const Request& request) {
  constexpr size_t kLongestAnswerBytes = size_t{256} << 10U;
  if (status_.ok()) status_ = transport_->AddReceives(route_.endpoint, 1, kLongestAnswerBytes);
  Post(Kind::kHello, request.Encode());
  if (!Await([this] { return answer_.has_value(); }).ok()) return status_;
  return *answer_;
}

void Client::StartGreeting(Traffic traffic, size_t largest_bytes) {
  constexpr size_t kLargeReceives = 8;
  if (status_.ok() && traffic == Traffic::kTagged && largest_bytes > kSmallBytes) {
    status_ = transport_->AddReceives(route_.endpoint, kLargeReceives, largest_bytes);
  }
  if (!status_.ok()) return;
  traffic_ = traffic;
  pattern_ = Pattern(largest_bytes);
  const Hello hello = {.traffic = traffic,
                       .echo = true,
                       .verify = true,
                       .largest_bytes = largest_bytes,
                       .region_bytes = IsRma(traffic) ? Pattern::Extent(largest_bytes) : 0,
                       .lifetime_s = SessionLifetimeSeconds(std::chrono::minutes(10)),
                       .name = transport_->Name(route_.endpoint)};
  Post(Kind::kHello, hello.Encode());
}

absl::Status Client::Greet(Traffic traffic, size_t largest_bytes) {
  StartGreeting(traffic, largest_bytes);
  return Await([this] { return is_greeted(); });
}

void Client::Leave() {
  if (!session_) return;
  Post(Kind::kGoodbye, "");
  Await([this] { return answer_.has_value(); }).IgnoreError();
}

bool Client::Send(size_t size) {
  const auto sequence = static_cast<uint32_t>(sizes_.size());
  if (!transport_->Send(*traffic_, route_, {Kind::kData, *session_, sequence},
                        pattern_.Payload(sequence, size), false)) {
    return false;
  }
  sizes_.push_back(size);
  return true;
}

bool Client::Write(size_t offset, Bytes payload) {
  return transport_->Write(route_, {}, {region_.key, region_.address + offset}, payload);
}

bool Client::Read(size_t offset, std::span<std::byte> into) {
  return transport_->Read(route_, {}, {region_.key, region_.address + offset}, into);
}

absl::Status Client::Await(const std::function<bool()>& done) {
  Clock::time_point heard = Clock::now();
  while (status_.ok() && !done()) {
    const uint64_t before = progress_.answers;
    Poll();
    const Clock::time_point now = Clock::now();
    if (progress_.answers != before) heard = now;
    // After an interrupt there is still time to say goodbye.
    if (apps::IsInterrupted() && now - heard > std::chrono::seconds(1)) {
      status_.Update(absl::CancelledError("interrupted"));
    } else if (now - heard > patience_) {
      status_.Update(transport_->GiveUp(
          route_, "no answer in " + apps::FormatDuration(static_cast<double>(patience_.count()))));
    }
  }
  return status_;
}

void Client::OnMessage(const Message& message) {
  const auto [kind, channel, sequence] = message.header;
  const Bytes payload = message.payload;
  if (kind == Kind::kEcho) {
    ++progress_.answers;
    const bool intact = sequence < sizes_.size() && payload.size() == sizes_[sequence] &&
                        pattern_.Matches(sequence, payload);
    progress_.corrupt += intact ? 0 : 1;
  } else if (kind == Kind::kCorrupt) {
    ++progress_.corrupt;
  } else if (kind == Kind::kWelcome && traffic_) {
    OnWelcome(payload);
  } else {
    answer_.emplace(reinterpret_cast<const char*>(payload.data()), payload.size());
    if (kind != Kind::kRefusal) return;
    status_.Update(absl::AbortedError("the far host refused: " + info::Printable(*answer_)));
  }
}

void Client::OnWelcome(Bytes payload) {
  Welcome welcome;
  if (!welcome.Decode(payload)) return OnFailure("the far host's welcome makes no sense");
  session_ = welcome.session;
  region_ = {welcome.region_key, welcome.region_address};
}

void Client::OnFailure(const std::string& cause) { status_.Update(absl::UnavailableError(cause)); }

}  // namespace skua::perf::qualify
