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
         error == Error::kAborted || error == Error::kTooManyPeers ||
         error == Error::kUnauthenticated;
}

size_t AnswerBytes(const Request& request) {
  if (request.command == Command::kDescribe) return sizeof(Description);
  return request.command == Command::kRead ? request.length : 0;
}

}  // namespace

std::string DescribeFailure(const Call& call) {
  return ToString(call.request) +
         " failed: " + (call.error != Error::kNone ? call.cause : Describe(call.status));
}

absl::StatusOr<std::unique_ptr<Initiator>> Initiator::Open(Worker& worker, TargetName target,
                                                           const Settings& settings) {
  absl::StatusOr<Endpoint> endpoint = worker.OpenEndpoint();
  if (!endpoint.ok()) return endpoint.status();
  return std::unique_ptr<Initiator>(
      new Initiator(worker, std::move(target), settings.peer_timeout, *std::move(endpoint)));
}

absl::StatusOr<std::unique_ptr<Initiator>> Initiator::Open(Worker& worker, Address target) {
  return Open(worker, {target.ToString(), {target}}, {});
}

// Tags start at random, since answers for an earlier process on this address may still come.
Initiator::Initiator(Worker& worker, TargetName target, Clock::duration peer_timeout,
                     Endpoint endpoint)
    : worker_(worker), peer_timeout_(peer_timeout) {
  std::random_device random;
  next_tag_ = std::uniform_int_distribution<uint64_t>()(random);
  locator_.emplace(worker, std::move(target), peer_timeout, std::move(endpoint),
                   [this](const PeerEvent& event) { OnPeer(event); });
}

Initiator::~Initiator() {
  locator_.reset();
  while (worker_.TakeCompletions(completions_) != 0) continue;
}

void Initiator::Submit(Call& call) {
  call.progress = {};
  queued_.push_back(&call);
}

size_t Initiator::Step(Clock::time_point now, std::vector<Call*>& ended) {
  now_ = now;
  if (now >= next_tick_) Tick();
  if (!locator_->is_found()) Search(ended);
  size_t work = 0;
  while (!queued_.empty() && locator_->is_found() && open_.size() < kMaxDepth &&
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
  if (idle) return Clock::duration::max();
  return locator_->is_found() ? next_tick_ - now : locator_->LongestSleep(now);
}

// To a call, each peer timeout of searching is one try that has failed. So is a refusal.
void Initiator::Search(std::vector<Call*>& ended) {
  if (queued_.empty() && resting_.empty()) return locator_->EndSearch();
  if (!open_.empty()) return;
  locator_->Search(now_);
  if (locator_->is_found() || locator_->is_about_to_find()) return;
  const bool is_refused = locator_->IsRefused(now_);
  std::erase_if(queued_, [&](Call* call) {
    std::optional<Clock::time_point>& since = call->progress.searching_since;
    if (!since) since = now_;
    if (!is_refused && now_ - *since < peer_timeout_) return false;
    since = now_;
    call->error = is_refused ? Error::kUnauthenticated : Error::kPeerTimeout;
    if (ShouldRetry(*call)) return false;
    call->status = Status::kOk;
    call->cause = locator_->Explain();
    ended.push_back(call);
    return true;
  });
}

// The request leaves first: its answer cannot be seen before the next poll.
bool Initiator::Send(Call& call, bool more) {
  Request& request = call.request;
  request.tag = next_tag_++;
  const iovec payload = {call.data, request.command == Command::kWrite ? request.length : 0};
  const iovec answer = {call.data, AnswerBytes(request)};
  if (endpoint().Request(target(), kRequestHandler, Encode(request), {&payload, 1},
                         {.context = &call, .more = more}) != Error::kNone) {
    return false;
  }
  call.error =
      endpoint().ReceiveTagged(request.tag, {&answer, 1}, {.context = &call, .source = target()});
  call.status = Status::kOk;
  call.progress.slot = open_.size();
  call.progress.searching_since.reset();
  call.progress.answered = false;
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
  locator_->CheckName();

  // A receive has no deadline, but a send has: a dead target fails the ping, and a slow one not.
  if (!std::exchange(heard_, false) && !open_.empty() && !pinging_) {
    pinging_ = endpoint().Request(target(), kRequestHandler, Encode({.command = Command::kPing}),
                                  {}, {.context = this}) == Error::kNone;
  }

  // Whatever is stored answers a request that was given up.
  while (const std::optional<Completion> stale = endpoint().Peek(0, {.ignore = UINT64_MAX})) {
    if (endpoint().ReceiveTagged(stale->tag, {}, {.source = stale->peer}) != Error::kNone) break;
  }
}

void Initiator::OnPeer(const PeerEvent& event) {
  if (event.up || event.peer != target()) return;
  locator_->Lose();
  const Error cause = event.cause == Error::kNone ? Error::kPeerClosed : event.cause;
  for (Call* call : open_) Withdraw(*call, cause);
}

// An unsent request is taken back too, or it and its retry would both reach the next connection.
void Initiator::Withdraw(Call& call, Error cause) {
  if (call.error == Error::kNone) call.error = cause;
  while (endpoint().Cancel(&call)) continue;
}

void Initiator::OnCompletion(const Completion& completion, std::vector<Call*>& ended) {
  if (completion.context == this) pinging_ = false;
  if (completion.context == this || completion.context == nullptr) return;
  if (locator_->OnCompletion(completion)) return;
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
  if (EndedTheConnection(call.error)) locator_->Lose();
  if (ShouldLookElsewhere(call)) return queued_.push_back(&call);
  if (ShouldRetry(call))
    return failed_before ? resting_.push_back(&call) : queued_.push_back(&call);
  if (call.error != Error::kNone) call.cause = ExplainTarget(worker_, target(), call.error);
  ended.push_back(&call);
}

void Initiator::OnAnswer(Call& call, const Completion& completion) {
  heard_ = has_met_target_ = true;
  call.status = StatusOf(completion.data);
  if (!completion.has_data ||
      (call.status == Status::kOk && completion.length != AnswerBytes(call.request))) {
    call.error = Error::kProtocol;
    return;
  }
  call.progress.answered = true;
  if (call.status == Status::kWrongVolume) return;  // Its epoch is of another machine, perhaps.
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
  // A key that has never worked is a mistake. One that has may be in the middle of a rotation.
  if (call.error == Error::kUnauthenticated && !has_met_target_) return false;
  std::optional<Clock::time_point>& since = call.progress.failing_since;
  if (since) return now_ - *since < call.patience;
  since = now_;
  return call.error == Error::kPeerReset || call.patience > Clock::duration::zero();
}

// The address may have passed to another target, while the name leads to ours.
bool Initiator::ShouldLookElsewhere(Call& call) {
  if (call.status != Status::kWrongVolume || call.progress.moves >= locator_->choices())
    return false;
  ++call.progress.moves;
  locator_->MoveOn();
  return true;
}

}  // namespace skua::blk
