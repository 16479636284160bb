#include "service/groups.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/container/inlined_vector.h"
#include "base/best_effort.h"
#include "service/call_format.h"

namespace skua::service {

Groups::~Groups() {
  groups_.ForEach([this](Group& group) { Destroy(group); });
}

Error Groups::Check(std::span<const Address> peers, const GroupOptions& options) const {
  if (peers.size() > kMaxGroupMembers) return Error::kTooLarge;
  if (peers.empty() || options.quorum > peers.size() ||
      message::RankOf(options.priority) >= message::kPriorities ||
      (!options.outcomes.empty() && options.outcomes.size() != peers.size()) ||
      (!options.answers.empty() && options.answers.size() != peers.size()) ||
      !std::ranges::all_of(options.answers, message::IsValid) ||
      !std::ranges::all_of(peers, [this](Address peer) { return endpoint_.CanCall(peer); })) {
    return Error::kInvalidArgument;
  }
  // One peer must not count twice towards a quorum.
  absl::InlinedVector<uint64_t, 16> keys(peers.size());
  std::ranges::transform(peers, keys.begin(), &Address::key);
  std::ranges::sort(keys);
  if (std::ranges::adjacent_find(keys) != keys.end()) return Error::kInvalidArgument;
  const auto with_room = static_cast<size_t>(std::ranges::count_if(peers, [&](Address peer) {
    return endpoint_.Queued(peer, options.priority) < message::kMaxQueuedPerPeer;
  }));
  const bool fits = with_room >= std::max<size_t>(options.quorum, 1) &&
                    caller_.size() + peers.size() <= kMaxOpenCalls;
  return fits ? Error::kNone : Error::kAgain;
}

Error Groups::Start(std::span<const Address> peers, Order each, const GroupOptions& options,
                    base::Time now) {
  size_t bytes = 0;
  if (const Error error = message::Measure(each.request, bytes); error != Error::kNone)
    return error;
  if (const Error error = Check(peers, options); error != Error::kNone) return error;
  reactor_.completions().Reserve();
  Group& group = groups_.Create(*this, options);
  absl::Cleanup undo = [&] { Destroy(group); };
  group.members.resize(peers.size());
  group.bytes = bytes;
  group.borrows =
      bytes > std::min(message::kMaxLoggedPayloadBytes, reactor_.engine().settings().eager_bytes);
  each.is_loose = !group.borrows;
  const size_t most_queued = each.is_loose ? kMostQueued : kMostQueuedLong;
  iovec whole = {};
  if (group.borrows && options.quorum != 0 && copied_bytes_ + bytes <= kMostCopiedBytes) {
    group.copy = std::make_unique_for_overwrite<std::byte[]>(bytes);
    copied_bytes_ += bytes;
    message::Gather(each.request, group.copy.get());
    whole = {group.copy.get(), bytes};
    each.request = {&whole, 1};
    group.borrows = false;
  }
  std::move(undo).Cancel();
  by_context_.Add(group);
  each.listener = &group;
  for (size_t i = 0; i < peers.size(); ++i) {
    each.peer = peers[i];
    each.options = {AsContext(i), options.timeout, options.priority};
    if (!options.answers.empty()) {
      each.answer = {static_cast<std::byte*>(options.answers[i].iov_base),
                     options.answers[i].iov_len};
    }
    Member& member = group.members[i];
    Error error = Error::kAgain;
    if (endpoint_.Queued(each.peer, options.priority) < most_queued) {
      base::BestEffort([&] { error = caller_.Start(each, now, &member.call); });
    }
    error == Error::kNone ? void(++group.open) : void(member.outcome = error);
  }
  Review(group);
  return Error::kNone;
}

void Groups::Group::OnOutcome(const Completion& outcome) {
  const bool is_dropped = outcome.error == Error::kTruncated && options.answers.empty();
  const Error error = is_dropped ? Error::kNone : outcome.error;
  Member& member = members[AsHandle(outcome.context)];
  member.outcome = error;
  member.answer_bytes = outcome.length;
  successes += error == Error::kNone ? 1 : 0;
  --open;
  if (!busy) groups.Review(*this);
}

void Groups::WithdrawMembers(Group& group) {
  group.busy = true;
  for (const Member& member : group.members) caller_.Withdraw(member.call);
  group.busy = false;
}

void Groups::Review(Group& group) {
  const size_t quorum = group.options.quorum;
  const bool decided =
      quorum != 0 && (group.successes >= quorum || group.successes + group.open < quorum);
  if (!group.reported && (decided || group.open == 0)) {
    if (group.borrows) WithdrawMembers(group);
    if (group.borrows && group.open != 0) return;  // A device still reads the buffer.
    Report(group);
  }
  if (group.open == 0) Destroy(group);
}

void Groups::Report(Group& group) {
  const GroupOptions& options = group.options;
  const bool met = group.successes >= (options.quorum != 0 ? options.quorum : group.members.size());
  group.reported = true;
  base::List<Group, ContextTag>::Remove(group);
  reactor_.completions().Append() = {.context = group.context,
                                     .length = met ? group.bytes : 0,
                                     .data = group.successes,
                                     .operation = Operation::kGroup,
                                     .error = met                  ? Error::kNone
                                              : group.was_canceled ? Error::kCanceled
                                                                   : Error::kNoQuorum,
                                     .has_data = true,
                                     .may_have_run = true};
  if (!options.outcomes.empty()) {
    std::ranges::transform(group.members, options.outcomes.begin(), &Member::outcome);
  }
  group.busy = true;
  for (size_t i = 0; i < options.answers.size(); ++i) {
    options.answers[i].iov_len = group.members[i].answer_bytes;
    caller_.DropAnswer(group.members[i].call);
  }
  group.busy = false;
}

bool Groups::Cancel(void* context) {
  Group* found = by_context_.Find(context, [](const Group& group) { return !group.was_canceled; });
  if (found == nullptr) return false;
  found->was_canceled = true;
  WithdrawMembers(*found);
  Review(*found);
  return true;
}

void Groups::OnClosing() {
  groups_.ForEach([](Group& group) { group.was_canceled = true; });
}

void Groups::Destroy(Group& group) {
  if (group.copy != nullptr) copied_bytes_ -= group.bytes;
  groups_.Destroy(group);
}

}  // namespace skua::service
