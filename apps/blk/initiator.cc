#include "blk/initiator.h"

#include <algorithm>
#include <random>
#include <utility>

namespace skua::blk {
namespace {

constexpr auto kTick = std::chrono::milliseconds(100);

bool EndedTheConnection(Error error) {
  return error == Error::kPeerTimeout || error == Error::kPeerReset ||
         error == Error::kPeerClosed || error == Error::kPathMtu || error == Error::kCanceled ||
         error == Error::kAborted || error == Error::kTooManyPeers;
}

size_t AnswerBytes(const Request& request) {
  if (request.command == Command::kDescribe) return sizeof(Description);
  return request.command == Command::kRead ? request.length : 0;
}

}  // namespace

std::string DescribeFailure(const Call& call) {
  const char* cause = call.error != Error::kNone ? Describe(call.error) : Describe(call.status);
  if (call.error == Error::kUnknownHandler) cause = "the peer is not a block target";
  if (call.error == Error::kPeerTimeout) {
    cause = "the target does not answer; is skua-blk serve running there, on a matching device?";
  }
  return ToString(call.request) + " failed: " + cause;
}

absl::StatusOr<std::unique_ptr<Initiator>> Initiator::Open(Worker& worker, Address target) {
  if (target.ipv4() == 0 || target.port() == 0) {
    return absl::InvalidArgumentError("the target " + target.ToString() +
                                      " needs a host and a port");
  }
  absl::StatusOr<Endpoint> endpoint = worker.OpenEndpoint();
  if (!endpoint.ok()) return endpoint.status();
  return std::unique_ptr<Initiator>(new Initiator(worker, target, *std::move(endpoint)));
}

// Tags start at random, since answers for an earlier process on this address may still come.
Initiator::Initiator(Worker& worker, Address target, Endpoint endpoint)
    : worker_(worker), target_(target), endpoint_(std::move(endpoint)) {
  std::random_device random;
  next_tag_ = std::uniform_int_distribution<uint64_t>()(random);
  endpoint_->SetPeerHook([this](const PeerEvent& event) { OnPeer(event); });
}

Initiator::~Initiator() {
  endpoint_->SetPeerHook(nullptr);
  endpoint_.reset();
  while (worker_.TakeCompletions(completions_) != 0) continue;
}

void Initiator::Submit(Call& call) {
  call.progress = {};
  queued_.push_back(&call);
}

size_t Initiator::Step(Clock::time_point now, std::vector<Call*>& ended) {
  now_ = now;
  if (now >= next_tick_) Tick();
  size_t work = 0;
  while (!queued_.empty() && open_.size() < kMaxDepth &&
         Send(*queued_.front(), /*more=*/queued_.size() > 1)) {
    queued_.pop_front();
    ++work;
  }
  work += worker_.Poll();
  for (size_t count = 0; (count = worker_.TakeCompletions(completions_)) != 0; work += count) {
    for (const Completion& completion : std::span(completions_).first(count)) {
      OnCompletion(completion, ended);
    }
  }
  return work;
}

Clock::duration Initiator::LongestSleep(Clock::time_point now) const {
  const bool idle = open_.empty() && resting_.empty() && queued_.empty();
  return idle ? Clock::duration::max() : next_tick_ - now;
}

// The request leaves first: its answer cannot be seen before the next poll.
bool Initiator::Send(Call& call, bool more) {
  Request& request = call.request;
  request.tag = next_tag_++;
  const iovec payload = {call.data, request.command == Command::kWrite ? request.length : 0};
  const iovec answer = {call.data, AnswerBytes(request)};
  if (endpoint_->Request(target_, kRequestHandler, Encode(request), {&payload, 1},
                         {.context = &call, .more = more}) != Error::kNone) {
    return false;
  }
  call.error =
      endpoint_->ReceiveTagged(request.tag, {&answer, 1}, {.context = &call, .source = target_});
  call.status = Status::kOk;
  call.progress.slot = open_.size();
  call.progress.sending = true;
  call.progress.receiving = call.error == Error::kNone;
  call.progress.writes_before = writes_;
  open_.push_back(&call);
  return true;
}

void Initiator::Tick() {
  next_tick_ = now_ + kTick;
  queued_.insert(queued_.begin(), resting_.begin(), resting_.end());
  resting_.clear();

  // A receive has no deadline, but a send has: a dead target fails the ping, and a slow one not.
  if (!std::exchange(heard_, false) && !open_.empty() && !pinging_) {
    pinging_ = endpoint_->Request(target_, kRequestHandler, Encode({.command = Command::kPing}), {},
                                  {.context = this}) == Error::kNone;
  }

  // Whatever is stored answers a request that was given up.
  while (const std::optional<Completion> stale = endpoint_->Peek(0, {.ignore = UINT64_MAX})) {
    if (endpoint_->ReceiveTagged(stale->tag, {}, {.source = stale->peer}) != Error::kNone) break;
  }
}

void Initiator::OnPeer(const PeerEvent& event) {
  if (event.up || event.peer != target_) return;
  const Error cause = event.cause == Error::kNone ? Error::kPeerClosed : event.cause;
  for (Call* call : open_) Withdraw(*call, cause);
}

// An unsent request is taken back too, or it and its retry would both reach the next connection.
void Initiator::Withdraw(Call& call, Error cause) {
  if (call.error == Error::kNone) call.error = cause;
  while (endpoint_->Cancel(&call)) continue;
}

void Initiator::OnCompletion(const Completion& completion, std::vector<Call*>& ended) {
  if (completion.context == this) pinging_ = false;
  if (completion.context == this || completion.context == nullptr) return;
  Call& call = *static_cast<Call*>(completion.context);
  Call::Progress& progress = call.progress;
  const bool is_answer = completion.operation == Operation::kReceive;
  (is_answer ? progress.receiving : progress.sending) = false;
  if (completion.error != Error::kNone) {
    Withdraw(call, completion.error);
  } else if (is_answer) {
    OnAnswer(call, completion);
  }
  if (progress.sending || progress.receiving) return;

  open_.back()->progress.slot = progress.slot;
  open_[progress.slot] = open_.back();
  open_.pop_back();
  if (progress.answered) call.error = Error::kNone;
  const bool failed_before = progress.failing_since.has_value();
  if (!ShouldRetry(call)) return ended.push_back(&call);
  failed_before ? resting_.push_back(&call) : queued_.push_back(&call);
}

void Initiator::OnAnswer(Call& call, const Completion& completion) {
  heard_ = true;
  call.status = StatusOf(completion.data);
  if (!completion.has_data ||
      (call.status == Status::kOk && completion.length != AnswerBytes(call.request))) {
    call.error = Error::kProtocol;
    return;
  }
  call.progress.answered = true;
  if (std::exchange(epoch_, EpochOf(completion.data)) != EpochOf(completion.data)) {
    losses_ += std::exchange(flushed_writes_, writes_) != writes_ ? 1 : 0;
  }
  call.losses = losses_;
  if (call.status != Status::kOk) return;
  if (call.request.changes_volume() && (call.request.flags & kDurable) == 0) ++writes_;
  if (call.request.command == Command::kFlush) {
    flushed_writes_ = std::max(flushed_writes_, call.progress.writes_before);
  }
}

// A target that has restarted is there now, so even a call with no patience tries it once.
bool Initiator::ShouldRetry(Call& call) {
  if (!EndedTheConnection(call.error)) return false;
  std::optional<Clock::time_point>& since = call.progress.failing_since;
  if (since) return now_ - *since < call.patience;
  since = now_;
  return call.error == Error::kPeerReset || call.patience > Clock::duration::zero();
}

}  // namespace skua::blk
