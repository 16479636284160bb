#include "core/workload/call_model.h"

#include <algorithm>
#include <utility>

namespace skua::test {
namespace {

constexpr uint8_t kServed = 1;
constexpr uint8_t kNotServed = 2;
constexpr uint32_t kFailure = 77;
constexpr std::byte kUntouched{0xee};

}  // namespace

void CallModel::OnStart(Node& node) {
  Appliance& appliance = runs_.emplace_back(world_.lab(), node);
  current_[node.index()] = &appliance;
  deferred_[node.index()].clear();
  appliance.on_completion = [this](const Completion& end) { OnEnd(end); };
  appliance->callee().Serve(
      kServed, [this, &appliance](const IncomingCall& call) { Handle(appliance, call); },
      {.max_open = world_.Chance(0.3) ? 1 + world_.Below(3) : 1000});
}

CallModel::Record& CallModel::Draw(Node& from, base::Duration& timeout) {
  const uint64_t position = records_.size();
  Record& record = records_.emplace_back();
  record.from = &from;
  record.sent = MakeContent(sizeof position + world_.AnySize(), position);
  base::Store(record.sent.data(), position);
  record.request = record.sent;
  record.answer = MakeContent(world_.AnySize(), ~position);
  record.room.assign(world_.Chance(0.8) ? record.answer.size() : world_.AnySize(), kUntouched);
  record.reply = world_.Chance(0.8) ? Reply::kAnswer : static_cast<Reply>(world_.Below(3));
  record.known_handler = world_.Chance(0.93);
  timeout = world_.Chance(0.5)
                ? kNoTimeout
                : base::Duration(world_.Below(world_.Chance(0.6) ? 300'000 : 30'000'000));
  record.deadline = service::After(world_.lab().now(), timeout);
  return record;
}

void CallModel::Started(Record& record, Error result) {
  EXPECT_TRUE(result == Error::kNone || result == Error::kAgain) << Describe(result);
  if (record.from->Submit(result) != Error::kNone) records_.pop_back();
}

void CallModel::Call(Node& from) {
  CallOptions options = {.priority = world_.AnyFlags(from, 0).priority};
  Record& record = Draw(from, options.timeout);
  options.context = &record;
  record.to = {&world_.AnyPeerOf(from)};
  const iovec request = {record.request.data(), record.request.size()};
  Started(record, Of(from)->caller().Call(record.to[0]->address(),
                                          record.known_handler ? kServed : kNotServed,
                                          {&request, 1}, record.room, options, world_.lab().now()));
}

void CallModel::CallGroup(Node& from) {
  GroupOptions options;
  Record& record = Draw(from, options.timeout);
  std::vector<Address> peers;
  for (Node& node : world_.nodes()) {
    record.to.push_back(&node);
    peers.push_back(node.address());
  }
  record.is_group = true;
  record.outcomes.resize(peers.size());
  options.context = &record;
  options.quorum = record.quorum = world_.Below(peers.size() + 1);
  options.outcomes = record.outcomes;
  if (world_.Chance(0.5)) {
    const size_t each = record.answer.size();
    record.room.assign(peers.size() * each, kUntouched);
    for (size_t i = 0; i < peers.size(); ++i)
      record.rooms.push_back({record.room.data() + i * each, each});
    options.answers = record.rooms;
  }
  const iovec request = {record.request.data(), record.request.size()};
  Started(record, Of(from)->groups().Start(peers,
                                           {.request = {&request, 1},
                                            .handler = record.known_handler ? kServed : kNotServed},
                                           options, world_.lab().now()));
}

void CallModel::Cancel(Node& node) {
  for (auto record = records_.rbegin(); record != records_.rend(); ++record) {
    if (record->from != &node || record->end || record->canceled) continue;
    record->canceled = Of(node)->Cancel(&*record);
    static_cast<void>(node.Submit(Error::kNone));
    return;
  }
}

void CallModel::Handle(Appliance& server, const IncomingCall& call) {
  Record& record = records_.at(base::Load<uint64_t>(call.request.data()));
  EXPECT_TRUE(std::ranges::equal(call.request, record.sent));
  EXPECT_EQ(call.peer, record.from->address());
  EXPECT_EQ(++record.runs[server.node().index()], 1U) << "a handler ran twice";
  if (record.deadline != base::kNever) {
    EXPECT_GE(world_.lab().now() + server->callee().TimeLeft(call.id), record.deadline);
  }
  if (world_.Chance(0.1)) server.node().Spend(world_.Below(2000) * 1us);
  if (world_.Chance(0.3))
    return deferred_[server.node().index()].emplace_back(call.id, &record), void();
  Answer(server, call.id, record);
}

void CallModel::Answer(Appliance& server, CallId id, const Record& record) {
  Content answer = record.answer;
  const iovec whole = {answer.data(), answer.size()};
  const Error error =
      record.reply == Reply::kShed
          ? server->callee().Shed(id)
          : server->callee().Answer(id, {&whole, 1}, record.reply == Reply::kFail ? kFailure : 0);
  EXPECT_TRUE(error == Error::kNone || error == Error::kPeerReset) << Describe(error);
  EXPECT_EQ(server->callee().Shed(id), Error::kNoMessage);
}

void CallModel::AnswerAll(Node& node) {
  for (const auto& [id, record] : std::exchange(deferred_[node.index()], {}))
    Answer(Of(node), id, *record);
  static_cast<void>(node.Submit(Error::kNone));
}

void CallModel::CheckOutcome(const Record& record, Node& to, Error error) const {
  const bool ran = record.runs.contains(to.index());
  bool fits = false;
  switch (error) {
    case Error::kNone:
    case Error::kTruncated:
      fits = ran && record.reply == Reply::kAnswer;
      break;
    case Error::kCallFailed:
      fits = ran && record.reply == Reply::kFail;
      break;
    case Error::kOverloaded:
      fits = !ran || record.reply == Reply::kShed;
      break;
    case Error::kDeadline:
      fits = world_.lab().now() >= record.deadline;
      break;
    case Error::kUnknownHandler:
    case Error::kPeerTooOld:
      fits = !record.known_handler || world_.Disturbed(*record.from, to);
      break;
    case Error::kCanceled:
      fits = record.canceled || world_.Disturbed(*record.from, *record.from);
      break;
    case Error::kInProgress:
      fits = record.quorum != 0;
      break;
    default:
      fits = world_.Excuses(error, *record.from, to);
  }
  EXPECT_TRUE(fits) << "a call ended with: " << Describe(error);
}

void CallModel::OnEnd(const Completion& end) {
  Record& record = *static_cast<Record*>(end.context);
  ASSERT_FALSE(record.end) << "a call ended twice";
  record.end = end;
  if (record.is_group) {
    for (size_t i = 0; i < record.to.size(); ++i)
      CheckOutcome(record, *record.to[i], record.outcomes[i]);
    for (size_t i = 0; i < record.rooms.size(); ++i) {
      const base::Bytes placed(static_cast<const std::byte*>(record.rooms[i].iov_base),
                               record.rooms[i].iov_len);
      const bool answered =
          record.outcomes[i] == Error::kNone || record.outcomes[i] == Error::kCallFailed;
      EXPECT_TRUE(answered ? std::ranges::equal(placed, record.answer) : placed.empty());
    }
    EXPECT_EQ(end.data, std::ranges::count(record.outcomes, Error::kNone));
    EXPECT_EQ(end.error == Error::kNone,
              end.data >= (record.quorum != 0 ? record.quorum : record.to.size()));
    std::ranges::fill(record.outcomes, Error::kNoMessage);
  } else {
    CheckOutcome(record, *record.to[0], end.error);
    if (end.error == Error::kNone || end.error == Error::kTruncated ||
        end.error == Error::kCallFailed) {
      EXPECT_EQ(end.length + end.dropped, record.answer.size());
      EXPECT_TRUE(std::equal(record.room.begin(),
                             record.room.begin() + static_cast<ptrdiff_t>(end.length),
                             record.answer.begin()));
      EXPECT_EQ(end.data, end.error == Error::kCallFailed ? kFailure : 0);
    }
  }
  std::ranges::fill(record.room, kUntouched);
  // A node that is killed waits for no device.
  if (!Of(*record.from).stopped()) std::ranges::fill(record.request, kUntouched);
}

bool CallModel::HasOpenCalls() const {
  return std::ranges::any_of(current_, [](const auto& each) { return each.second->open() != 0; }) ||
         std::ranges::any_of(records_, [](const Record& record) { return !record.end; });
}

void CallModel::Check() const {
  for (const Record& record : records_) {
    ASSERT_TRUE(record.end) << "a call never ended";
    EXPECT_EQ(std::ranges::count(record.room, kUntouched), record.room.size())
        << "an answer came late";
    EXPECT_EQ(std::ranges::count(record.outcomes, Error::kNoMessage), record.outcomes.size());
    if (!record.is_group && !record.end->may_have_run && record.reply != Reply::kShed) {
      EXPECT_TRUE(record.runs.empty()) << "it ran, and ended with: " << Describe(record.end->error);
    }
  }
}

}  // namespace skua::test
