#include "perf/packets/control_channel.h"

#include "common/interrupt.h"
#include "common/units.h"

namespace skua::perf {

absl::Status ControlChannel::Open(const std::string& server, std::chrono::nanoseconds patience) {
  constexpr size_t kLongestAnswerBytes = 64 << 10;
  const absl::StatusOr<std::string> name = transport_.Resolve(server);
  if (!name.ok()) return name.status();
  const absl::StatusOr<uint32_t> endpoint = transport_.OpenEndpoint("");
  if (!endpoint.ok()) return endpoint.status();
  const absl::StatusOr<uint64_t> peer = transport_.AddPeer(*endpoint, *name);
  absl::Status status = peer.status();
  status.Update(transport_.AddReceives(*endpoint, 1, kSmallBytes));
  status.Update(transport_.AddReceives(*endpoint, 1, kLongestAnswerBytes));
  if (!status.ok()) return status;
  route_ = {.endpoint = *endpoint, .peer = *peer};

  const Hello hello = {.traffic = Traffic::kPackets,
                       .lifetime_s = SessionLifetimeSeconds(patience),
                       .name = transport_.Name(*endpoint)};
  const absl::StatusOr<std::string> answer = Ask(Kind::kHello, hello.Encode(), patience);
  if (!answer.ok()) return AskWhetherServed(answer.status(), server);
  Welcome welcome;
  if (!welcome.Decode(AsBytes(*answer))) {
    return absl::DataLossError("the server's welcome makes no sense");
  }
  session_ = welcome.session;
  return absl::OkStatus();
}

void ControlChannel::Close() {
  if (session_) Ask(Kind::kGoodbye, "", std::chrono::seconds(1)).IgnoreError();
}

absl::StatusOr<std::string> ControlChannel::Ask(Kind kind, const std::string& payload,
                                                std::chrono::nanoseconds patience) {
  answer_.reset();
  const Clock::time_point start = Clock::now();
  for (bool asked = false; !answer_; Poll()) {
    asked = asked || transport_.SendCopy(route_, {kind, session_.value_or(0)}, payload);
    const Clock::duration waited = Clock::now() - start;
    if (apps::IsInterrupted() && waited > std::chrono::seconds(3)) {
      answer_ = absl::CancelledError("interrupted");
    } else if (waited > patience) {
      answer_ = transport_.GiveUp(
          route_, "no answer in " + apps::FormatDuration(static_cast<double>(patience.count())));
    }
  }
  if (!answer_->ok() && !absl::IsAborted(answer_->status())) session_.reset();
  return *answer_;
}

void ControlChannel::OnMessage(const Message& message) {
  const std::string text(reinterpret_cast<const char*>(message.payload.data()),
                         message.payload.size());
  if (message.header.kind == Kind::kRefusal) {
    answer_ = absl::AbortedError("the server refused: " + text);
  } else if (message.header.is_answer()) {
    answer_ = text;
  }
}

}  // namespace skua::perf
