#include "perf/qualify/prober.h"

#include "absl/strings/str_cat.h"
#include "perf/qualify/echoer.h"

namespace skua::perf::qualify {

Prober::Prober(const Context& context)
    : context_(context),
      client_(context.worker, context.server, context.timeout),
      pattern_(context.recorder.side().mtu),
      passed_(context.recorder.side().mtu) {}

Prober::~Prober() {
  if (endpoint_) client_.Ask({Request::Kind::kRest}).IgnoreError();
}

absl::Status Prober::Start(Echo manner) {
  const absl::StatusOr<std::string> answer =
      client_.Ask({Request::Kind::kEcho, static_cast<uint64_t>(manner)});
  if (!answer.ok()) return answer.status();
  echoer_ = context_.server.WithPort(Reader(*answer).Number());
  if (endpoint_) return absl::OkStatus();
  absl::StatusOr<DatagramEndpoint> endpoint = context_.worker.OpenDatagramEndpoint();
  if (!endpoint.ok()) return endpoint.status();
  endpoint_.emplace(*std::move(endpoint)).SetHandler([this](std::span<const Datagram> datagrams) {
    for (const Datagram& datagram : datagrams) {
      if (datagram.peer == echoer_) OnDatagram(datagram.payload);
    }
  });
  return absl::OkStatus();
}

void Prober::OnDatagram(Bytes payload) {
  const size_t size = payload.size();
  if (size < passed_.size() && pattern_.Matches(size, payload)) {
    passed_[size] = true;
    return;
  }
  // The count is there twice, so that damage cannot turn one marker into another.
  const uint64_t marker = Reader(payload).Number();
  if (size == sizeof marker && marker >> 32U == (marker & UINT32_MAX)) {
    last_marker_ = std::max(last_marker_, marker >> 32U);
  } else {
    ++corrupt_;
  }
}

bool Prober::SendMarker() {
  const uint64_t count = markers_sent_ + 1;
  const bool sent =
      SendDatagram(*endpoint_, echoer_, AsBytes(Writer().Number(count << 32U | count).Take()));
  markers_sent_ += sent ? 1 : 0;
  return sent;
}

absl::Status Prober::Probe(std::span<const size_t> sizes) {
  constexpr std::chrono::milliseconds kMarkerInterval(5);
  const uint64_t markers_before = markers_sent_;
  const Clock::time_point start = Clock::now();
  Clock::time_point marker_at;
  bool is_silent = false;
  const absl::Status status = client_.Await([&] {
    while (!sizes.empty() &&
           SendDatagram(*endpoint_, echoer_, pattern_.Payload(sizes.front(), sizes.front()))) {
      sizes = sizes.subspan(1);
    }
    const Clock::time_point now = Clock::now();
    if (sizes.empty() && now >= marker_at && SendMarker()) marker_at = now + kMarkerInterval;
    // Before the client gives up, since it is still needed.
    is_silent = now - start > context_.timeout / 2;
    return last_marker_ > markers_before || is_silent;
  });
  if (last_marker_ > markers_before || !is_silent) return status;
  return absl::UnavailableError(absl::StrCat("no datagram comes back from ", echoer_.ToString(),
                                             "; open that UDP port in every firewall on the path"));
}

std::optional<Clock::duration> Prober::Time(bool asleep) {
  // Uneven, so as not to keep step with a timer that wakes a sleeper.
  const auto pause = std::chrono::microseconds(5'000 + markers_sent_ * 3'719 % 10'000);
  for (const Clock::time_point end = Clock::now() + pause; Clock::now() < end;) client_.Poll();
  const Clock::time_point start = Clock::now();
  if (!SendMarker()) return std::nullopt;
  while (last_marker_ < markers_sent_) {
    if (Clock::now() - start > kLongestSleep * 3 / 2) return std::nullopt;
    if (asleep) context_.worker.Sleep(kLongestSleep);
    client_.Poll();
  }
  return Clock::now() - start;
}

}  // namespace skua::perf::qualify
