#include "block/initiator/session.h"

#include <algorithm>
#include <random>
#include <utility>

namespace skua::block {
namespace {

constexpr auto kTick = std::chrono::milliseconds(100);

// A write holds one of the 1,024 places of the connection's stream until its payload is taken.
constexpr size_t kMostUnfetched = 256;

// What a lane may have open, however much the others have.
constexpr size_t kReserve = 4;
static_assert(kMaxTotalDepth / 2 + kReserve * SKUA_BLK_MAX_VOLUMES <= kMaxTotalDepth);

bool EndedTheConnection(Error error) {
  return error == Error::kPeerTimeout || error == Error::kPeerReset ||
         error == Error::kPeerClosed || error == Error::kPathMtu || error == Error::kCanceled ||
         error == Error::kAborted || error == Error::kTooManyPeers ||
         error == Error::kUnauthenticated;
}

bool IsWrite(const Call& call) { return call.request.command == Command::kWrite; }

bool IsWholeAnswer(const Request& request, size_t bytes) {
  switch (request.command) {
    case Command::kDescribe:
      return bytes == sizeof(Description);
    case Command::kRead:
      return bytes == request.length;
    case Command::kExtents:
      return bytes % sizeof(skua_blk_extent) == 0;
    default:
      return bytes == 0;
  }
}

}  // namespace

// Tags start at random, since answers for an earlier process on this address may still come.
Session::Session(Worker& worker, Endpoint endpoint, TargetName target, Clock::duration peer_timeout)
    : worker_(worker),
      peer_timeout_(peer_timeout),
      lanes_(1),
      locator_(std::make_unique<Locator>(worker, std::move(target), peer_timeout,
                                         std::move(endpoint),
                                         [this](const PeerEvent& event) { OnPeer(event); })),
      runs_(*locator_, peer_timeout) {
  std::random_device random;
  std::uniform_int_distribution<uint64_t> draw(1);
  identity_ = draw(random);
  next_tag_ = draw(random);
}

Session::~Session() {
  for (Call& call : open_) Withdraw(call, Error::kCanceled);
  while (endpoint().Cancel(this)) continue;
  locator_.reset();
  while (worker_.TakeCompletions(completions_) != 0) continue;
}

Lane& Session::OpenLane(const skua_blk_volume_info& volume) {
  const uint32_t token = volume.id == 0 ? volume.flags >> kTokenShift : 0;
  if (volume.id == 0) runs_.Adopt(token);
  const auto found = std::find_if(std::next(lanes_.begin()), lanes_.end(), [&](const Lane& lane) {
    return lane.volume == volume.id && lane.token == token;
  });
  Lane& lane = found != lanes_.end() ? *found : lanes_.emplace_back();
  lane.volume = volume.id;
  lane.token = token;
  ++lane.users;
  return lane;
}

// The next user's flush must still know of the writes that this one left, or lost.
void Session::CloseLane(Lane& lane) {
  if (--lane.users != 0) return;
  if (last_served_ == &lane) last_served_ = nullptr;
  if (lane.writes != lane.flushed_writes || lane.losses != lane.reported_losses) return;
  lanes_.remove_if([&](const Lane& each) { return &each == &lane; });
}

void Session::Submit(Lane& lane, Call& call) {
  call.progress = {.lane = &lane};
  Queue(call);
}

void Session::Queue(Call& call) {
  call.progress.lane->queued.PushBack(call);
  turns_.Add(*call.progress.lane);
  has_news_ = true;
}

size_t Session::Step(Clock::time_point now, base::List<Call>& ended) {
  now_ = now;
  if (now >= next_tick_) Tick();
  if (!locator_->is_found()) Search(ended);
  has_news_ = false;
  size_t work = locator_->is_found() ? SendQueued(ended) : 0;
  work += worker_.Poll();
  for (size_t count = 0; (count = worker_.TakeCompletions(completions_)) != 0; work += count) {
    has_news_ = true;
    for (const Completion& completion : std::span(completions_).first(count)) {
      OnCompletion(completion, ended);
    }
  }
  return work;
}

Clock::duration Session::LongestSleep(Clock::time_point now) const {
  if (open_.empty() && resting_.empty() && turns_.empty()) return Clock::duration::max();
  if (has_news_ && !turns_.empty()) return {};
  return locator_->is_found() ? next_tick_ - now : locator_->LongestSleep(now);
}

// To a call, each peer timeout of searching is one try that has failed. So is a refusal.
void Session::Search(base::List<Call>& ended) {
  if (turns_.empty() && resting_.empty()) return locator_->EndSearch();
  if (!open_.empty()) return;
  locator_->Search(now_);
  if (locator_->is_found()) runs_.OnFound();
  if (locator_->is_found() || locator_->is_about_to_find()) return;
  const bool is_refused = locator_->IsRefused(now_);
  for (Lane& lane : turns_) {
    for (Call& call : lane.queued) {
      std::optional<Clock::time_point>& since = call.progress.searching_since;
      if (!since) since = now_;
      if (!is_refused && now_ - *since < peer_timeout_) continue;
      since = now_;
      call.error = is_refused ? Error::kUnauthenticated : Error::kPeerTimeout;
      if (ShouldRetry(call)) continue;
      call.status = Status::kOk;
      call.cause = locator_->Explain();
      base::List<Call>::Remove(call);
      ended.PushBack(call);
    }
    if (lane.queued.empty()) base::List<Lane>::Remove(lane);
  }
}

size_t Session::SendQueued(base::List<Call>& ended) {
  base::List<Lane> held;
  size_t sent = 0;
  while (Lane* lane = turns_.PopFront()) {
    Call& call = *lane->queued.front();
    if (lane->volume == 0 && lane != &control() && runs_.IsStale(lane->token)) {
      call.error = Error::kNone;
      call.status = Status::kWrongVolume;
      ended.PushBack(*lane->queued.PopFront());
    } else if (!MaySend(*lane) ||
               !Send(call, /*more=*/!turns_.empty() || lane->queued.back() != &call)) {
      held.PushBack(*lane);
      continue;
    }
    ++sent;
    if (!lane->queued.empty()) turns_.PushBack(*lane);
  }
  turns_.Splice(held);
  return sent;
}

bool Session::MaySend(const Lane& lane) const {
  if (lane.open >= (open_count_ < kMaxTotalDepth / 2 ? kMaxDepth : kReserve)) return false;
  return !IsWrite(*lane.queued.front()) ||
         lane.unfetched < (unfetched_ < 2 * kMostUnfetched ? kMostUnfetched : kReserve);
}

// The request leaves first: its answer cannot be seen before the next poll.
bool Session::Send(Call& call, bool more) {
  Lane& lane = *call.progress.lane;
  Request& request = call.request;
  request.tag = next_tag_++;
  request.volume = lane.volume;
  request.initiator = identity_;
  request.generation = generation_;
  if (call.lists) {
    const std::span room(static_cast<std::byte*>(call.buffers[0].iov_base),
                         call.buffers[0].iov_len);
    if (endpoint().Call(target(), kListHandler, {}, room, {.context = &call}) != Error::kNone) {
      return false;
    }
    call.error = Error::kNone;
  } else {
    if (endpoint().Request(target(), kRequestHandler, Encode(request),
                           IsWrite(call) ? call.buffers : Buffers(),
                           {.context = &call, .more = more}) != Error::kNone) {
      return false;
    }
    call.error = endpoint().ReceiveTagged(request.tag, IsWrite(call) ? Buffers() : call.buffers,
                                          {.context = &call, .source = target()});
  }
  call.status = Status::kOk;
  call.progress.searching_since.reset();
  call.progress.answered = false;
  call.progress.sending = !call.lists;
  call.progress.receiving = call.error == Error::kNone;
  call.progress.writes_before = lane.writes;
  open_.PushBack(*lane.queued.PopFront());
  ++open_count_;
  ++lane.open;
  unfetched_ += IsWrite(call) ? 1 : 0;
  lane.unfetched += IsWrite(call) ? 1 : 0;
  return true;
}

void Session::Tick() {
  next_tick_ = now_ + kTick;
  while (Call* call = resting_.PopFront()) Queue(*call);
  locator_->CheckName();

  // A dead target fails the ping after one peer timeout of silence, and a slow disk does not.
  if (!std::exchange(heard_, false) && !open_.empty() && !pinging_) {
    pinging_ = endpoint().Request(target(), kRequestHandler, Encode({.command = Command::kPing}),
                                  {}, {.context = this}) == Error::kNone;
  }

  // Whatever is stored answers a request that was given up.
  while (const std::optional<Completion> stale = endpoint().Peek(0, {.ignore = UINT64_MAX})) {
    if (endpoint().ReceiveTagged(stale->tag, {}, {.source = stale->peer}) != Error::kNone) break;
  }
}

void Session::OnPeer(const PeerEvent& event) {
  if (event.up && event.cause == Error::kPeerReset) runs_.OnNewProcess();
  if (event.up || event.peer != target()) return;
  locator_->Lose();
  last_served_ = nullptr;
  const Error cause = event.cause == Error::kNone ? Error::kPeerClosed : event.cause;
  for (Call& call : open_) Withdraw(call, cause);
}

// An unsent request is taken back too, or it and its retry would both reach the next connection.
// The new generation has the target finish or drop this one before it starts any later request.
void Session::Withdraw(Call& call, Error cause) {
  if (call.error == Error::kNone) call.error = cause;
  if (call.request.generation == generation_ && call.request.changes_volume()) ++generation_;
  while (endpoint().Cancel(&call)) continue;
}

void Session::OnCompletion(const Completion& completion, base::List<Call>& ended) {
  if (completion.context == this) pinging_ = false;
  if (completion.context == this || completion.context == nullptr) return;
  if (locator_->OnCompletion(completion)) return;
  Call& call = *static_cast<Call*>(completion.context);
  Call::Progress& progress = call.progress;
  const bool is_answer = completion.operation != Operation::kActiveMessage;
  (is_answer ? progress.receiving : progress.sending) = false;
  if (!is_answer && IsWrite(call)) {
    --unfetched_;
    --progress.lane->unfetched;
  }
  if (completion.error != Error::kNone) {
    // A target of version 0.1.0 has no handler while it closes.
    const bool is_closing =
        completion.error == Error::kUnknownHandler && has_met_target_ && !call.lists;
    Withdraw(call, is_closing ? Error::kPeerClosed : completion.error);
  } else if (is_answer) {
    OnAnswer(call, completion);
  }
  if (!progress.sending && !progress.receiving) Conclude(call, ended);
}

void Session::OnAnswer(Call& call, const Completion& completion) {
  heard_ = has_met_target_ = true;
  call.answer_bytes = completion.length;
  if (call.lists) {
    call.progress.answered = true;
    return;
  }
  call.status = StatusOf(completion.data);
  if (!completion.has_data ||
      (call.status == Status::kOk && !IsWholeAnswer(call.request, completion.length))) {
    call.error = Error::kProtocol;
    return;
  }
  call.progress.answered = true;
  if (call.status != Status::kOk) return;  // Its epoch may be of no volume, or of another.
  Lane& lane = *call.progress.lane;
  if (&lane != &control()) last_served_ = &lane;
  call.epoch = EpochOf(completion.data);
  if (std::exchange(lane.epoch, call.epoch) != call.epoch) {
    lane.losses += std::exchange(lane.flushed_writes, lane.writes) != lane.writes ? 1 : 0;
  }
  if (call.request.changes_volume() && (call.request.flags & kDurable) == 0) ++lane.writes;
  if (call.request.command == Command::kFlush) {
    lane.flushed_writes = std::max(lane.flushed_writes, call.progress.writes_before);
  }
}

void Session::Conclude(Call& call, base::List<Call>& ended) {
  base::List<Call>::Remove(call);
  --open_count_;
  --call.progress.lane->open;
  if (call.progress.answered) call.error = Error::kNone;
  if (call.ok()) return ended.PushBack(call);

  const bool failed_before = call.progress.failing_since.has_value();
  if (EndedTheConnection(call.error)) locator_->Lose();
  if (call.status == Status::kSuperseded && call.request.generation == generation_) ++generation_;
  if (call.status == Status::kSuperseded || call.status == Status::kTooDeep) {
    return resting_.PushBack(call);
  }
  if (ShouldLookElsewhere(call)) {
    // A search stops all lanes until their calls have ended, and another's disk may be stuck.
    ++call.progress.moves;
    if (open_count_ != call.progress.lane->open) return resting_.PushBack(call);
    locator_->MoveOn();
    return Queue(call);
  }
  if (ShouldRetry(call)) return failed_before ? resting_.PushBack(call) : Queue(call);
  if (call.error != Error::kNone) call.cause = ExplainTarget(worker_, target(), call.error);
  ended.PushBack(call);
}

// A target that has restarted is there now, so even a call with no patience tries it once.
bool Session::ShouldRetry(Call& call) {
  if (!EndedTheConnection(call.error)) return false;
  // A key that has never worked is a mistake. One that has may be in the middle of a rotation.
  if (call.error == Error::kUnauthenticated && !has_met_target_) return false;
  std::optional<Clock::time_point>& since = call.progress.failing_since;
  if (since) return now_ - *since < call.patience;
  since = now_;
  return call.error == Error::kPeerReset || call.patience > Clock::duration::zero() ||
         (call.error == Error::kPeerClosed && call.progress.lane == &control());
}

// The address may have passed to another target, while the name leads to ours.
bool Session::ShouldLookElsewhere(const Call& call) const {
  return call.status == Status::kWrongVolume && call.progress.moves < locator_->choices() &&
         (last_served_ == nullptr || last_served_ == call.progress.lane);
}

}  // namespace skua::block
