#include "core/workload/message_model.h"

#include <algorithm>

namespace skua::test {
namespace {

constexpr std::array<uint64_t, 4> kTags = {0, 1, 0x101, 0x8000000000000001};

}  // namespace

size_t MessageModel::UnusedSize(const Node& from, const Node& to, size_t least) const {
  const auto same = [&](const Message& other) {
    return other.attempt->from == &from && other.attempt->to == &to &&
           other.attempt->transfer->content.size() == least;
  };
  while (std::ranges::any_of(messages_, same)) ++least;
  return least;
}

void MessageModel::Send(Node& from, Node& to, size_t size, How how) {
  if (world_.Chance(0.7)) how.tag = kTags[world_.Below(kTags.size())];
  if (world_.Chance(0.3)) how.data = world_.Below(UINT64_MAX);
  messages_.push_back({&world_.Track(from, to, how, world_.lab().Send(from, to, size, how)), how});
}

void MessageModel::Send(Node& from) {
  Node& to = world_.AnyPeerOf(from);
  const size_t size = UnusedSize(from, to, world_.AnySize());
  How how = world_.AnyFlags(from, size);
  how.quiet = how.inject && world_.Chance(0.3);
  Send(from, to, size, how);
}

void MessageModel::SendBurst(Node& from) {
  Node& to = world_.AnyPeerOf(from);
  const double more = world_.Chance(0.5) ? 0.9 : 0;
  for (size_t count = 2 + world_.Below(30); count != 0; --count) {
    const size_t size = UnusedSize(from, to, world_.Below(world_.Chance(0.9) ? 150 : 1100));
    How how = world_.AnyFlags(from, size);
    how.inject = world_.Chance(0.8);
    how.quiet = how.inject && world_.Chance(0.8);
    how.more = world_.Chance(more);
    Send(from, to, size, how);
  }
}

Match MessageModel::AnyMatch(Node& node) {
  constexpr std::array<uint64_t, 6> kMasks = {0, 0, 0, 1, 0x100, UINT64_MAX};
  Match match;
  if (world_.Chance(0.7)) {
    match.tag = kTags[world_.Below(kTags.size())];
    match.ignore = kMasks[world_.Below(kMasks.size())];
  }
  if (world_.Chance(0.3)) match.source = world_.AnyPeerOf(node).address();
  return match;
}

void MessageModel::Post(Node& node, const Match& match, size_t size) {
  searches_.push_back({&node, match, world_.lab().now(), &world_.lab().Receive(node, size, match)});
}

void MessageModel::Receive(Node& node) {
  Match match = AnyMatch(node);
  if (world_.Chance(0.1)) {
    match.multi_min_bytes = 1 + world_.Below(2000);
    Post(node, match, match.multi_min_bytes + world_.AnySize());
    return;
  }
  match.segments = world_.Chance(0.8) ? 1 : 1 + world_.Below(8);
  Post(node, match, world_.Chance(0.5) ? world_.room_for_any() : world_.AnySize());
}

void MessageModel::Peek(Node& node) {
  Search search = {
      .node = &node, .match = AnyMatch(node), .time = world_.lab().now(), .peek = true};
  const auto action = static_cast<message::PeekAction>(world_.Below(3));
  if (action == message::PeekAction::kClaim) {
    search.transfer = world_.lab().Claim(node, search.match);
    search.claim_open = search.transfer != nullptr;
    if (search.claim_open) search.found = search.transfer->completion;
  } else {
    search.found = node.queue().Peek(search.match.pattern(), action, nullptr);
    search.takes = action == message::PeekAction::kDiscard;
  }
  searches_.push_back(search);
}

void MessageModel::Resolve(Search& claim) {
  claim.claim_open = false;
  if (world_.Chance(0.7)) {
    world_.lab().TakeClaimed(*claim.node, *claim.transfer, world_.AnySize());
    return;
  }
  const std::optional<Completion> gone = world_.lab().DiscardClaimed(*claim.node, *claim.transfer);
  EXPECT_TRUE(gone.has_value());
  claim.transfer = nullptr;
}

void MessageModel::ResolveClaim(Node& node) {
  const auto claim = std::ranges::find_if(
      searches_, [&](const Search& one) { return one.claim_open && one.node == &node; });
  if (claim != searches_.end()) Resolve(*claim);
}

void MessageModel::Cancel(Node& node) {
  if (!messages_.empty() && world_.Chance(0.5)) {
    World::Cancel(*messages_[world_.Below(messages_.size())].attempt);
  } else if (!searches_.empty()) {
    const Search& search = searches_[world_.Below(searches_.size())];
    if (search.node == &node && !search.peek) node.queue().Cancel(search.transfer, node.target());
  }
}

void MessageModel::OnExit(Node& node) {
  for (Search& search : searches_) {
    if (search.node != &node || !search.claim_open) continue;
    search.claim_open = false;
    search.transfer = nullptr;
  }
}

void MessageModel::Drain(Node& node) {
  for (Search& search : searches_) {
    if (search.claim_open && search.node == &node) Resolve(search);
  }
  for (const Match& any : {Match{}, Match{.tag = 0, .ignore = UINT64_MAX}}) {
    while (const auto found = node.queue().Peek(any.pattern(), {}, nullptr)) {
      Post(node, any, found->length);
    }
  }
}

void MessageModel::CancelReceives(Node& node) { node.queue().CancelAll(node.target()); }

bool MessageModel::Matches(const Search& search, const Message& message) {
  const Match& match = search.match;
  return message.attempt->to == search.node &&
         match.tag.has_value() == message.how.tag.has_value() &&
         (match.source.empty() || match.source == message.attempt->from->address()) &&
         (!match.tag || ((*match.tag ^ *message.how.tag) & ~match.ignore) == 0);
}

MessageModel::Message* MessageModel::Identify(const Search& search, const Completion& completion) {
  const auto found = std::ranges::find_if(messages_, [&](const Message& message) {
    return message.attempt->to == search.node &&
           message.attempt->from->address() == completion.peer &&
           message.attempt->transfer->content.size() == completion.length + completion.dropped;
  });
  return found == messages_.end() ? nullptr : &*found;
}

// The messages that a search saw, each with the bytes placed if there are any to check.
std::vector<std::pair<Completion, const Content*>> MessageModel::Results(
    const Search& search) const {
  std::vector<std::pair<Completion, const Content*>> results;
  const auto add = [&](const Completion& end, const Content& content) {
    if (end.error == Error::kNone || end.error == Error::kTruncated) {
      results.emplace_back(end, &content);
    } else if (search.found) {
      results.emplace_back(*search.found, nullptr);
    } else {
      EXPECT_TRUE(end.error == Error::kCanceled || end.error == Error::kAborted ||
                  world_.Excuses(end.error, *search.node, world_.NodeAt(end.peer)))
          << "a receive ended with: " << Describe(end.error);
    }
  };
  if (search.transfer == nullptr) {
    if (search.found) results.emplace_back(*search.found, nullptr);
  } else if (search.transfer->multi) {
    for (const auto& [end, content] : search.transfer->parts) add(end, content);
  } else {
    add(search.transfer->completion, search.transfer->content);
  }
  return results;
}

void MessageModel::CheckResult(size_t position, const Completion& completion,
                               const Content* content) {
  const Search& search = searches_[position];
  Message* message = Identify(search, completion);
  ASSERT_NE(message, nullptr) << "a message that nobody sent";
  EXPECT_FALSE(message->attempt->never_sent) << "a canceled message arrived";
  EXPECT_TRUE(Matches(search, *message));
  EXPECT_EQ(completion.tagged ? std::optional(completion.tag) : std::nullopt, message->how.tag);
  EXPECT_EQ(completion.has_data ? std::optional(completion.data) : std::nullopt, message->how.data);
  EXPECT_EQ(message->taken_by, SIZE_MAX) << "a message was seen after it had been taken";
  if (search.takes) message->taken_by = position;
  EXPECT_TRUE(!search.found || Identify(search, *search.found) == message);
  if (content == nullptr) return;
  EXPECT_EQ(completion.error == Error::kTruncated, completion.dropped != 0);
  EXPECT_TRUE(std::ranges::equal(
      *content, std::span(message->attempt->transfer->content).first(completion.length)))
      << "corrupt message of " << completion.length << " bytes";
}

// A search never passes over a matching message that no earlier search took: neither one that was
// sent before the message that it got, nor one that was acknowledged before it gave up.
void MessageModel::CheckNothingWasPassedOver(size_t position) {
  const Search& search = searches_[position];
  const auto results = Results(search);
  const bool missed = search.peek ? !search.found
                                  : !search.transfer->multi && results.empty() &&
                                        search.transfer->completion.peer.empty();
  const base::Time gave_up = search.peek ? search.time : search.transfer->ended_at;
  std::vector<const Message*> got;
  for (const auto& result : results) got.push_back(Identify(search, result.first));

  for (auto message = messages_.rbegin(); message != messages_.rend(); ++message) {
    const Attempt& attempt = *message->attempt;
    if (message->taken_by <= position || !Matches(search, *message)) continue;
    if (message->taken_by == SIZE_MAX && MayBeLost(*message)) continue;
    const bool overtaken = std::any_of(messages_.rbegin(), message, [&](const Message& later) {
      return later.attempt->from == attempt.from && later.attempt->stream == attempt.stream &&
             std::ranges::count(got, &later) != 0;
    });
    EXPECT_FALSE(overtaken) << "a message of " << attempt.transfer->content.size() << " bytes from "
                            << attempt.from->index() << " was overtaken";
    EXPECT_FALSE(missed && attempt.transfer->ok() && !attempt.ends_early &&
                 attempt.transfer->ended_at < gave_up)
        << "a stored message of " << attempt.transfer->content.size() << " bytes was missed";
  }
}

bool MessageModel::MayBeLost(const Message& message) const {
  const Attempt& attempt = *message.attempt;
  return !world_.Confirmed(attempt) || world_.Disturbed(*attempt.to, *attempt.to);
}

void MessageModel::Check() {
  for (size_t position = 0; position < searches_.size(); ++position) {
    for (const auto& [end, content] : Results(searches_[position])) {
      CheckResult(position, end, content);
    }
  }
  for (size_t position = 0; position < searches_.size(); ++position) {
    CheckNothingWasPassedOver(position);
  }
  for (const Message& message : messages_) {
    EXPECT_TRUE(world_.EndedAs(*message.attempt, Error::kNone));
    EXPECT_TRUE(message.taken_by != SIZE_MAX || MayBeLost(message))
        << "a message of " << message.attempt->transfer->content.size() << " bytes was lost";
  }
}

}  // namespace skua::test
