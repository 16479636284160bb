#include "core/workload/active_model.h"

#include <algorithm>

namespace skua::test {
namespace {

constexpr uint16_t kKnownHandler = 3;
constexpr uint16_t kMissingHandler = 4;

}  // namespace

void ActiveModel::OnStart(Node& node) {
  node.endpoint().SetHandler(kKnownHandler,
                             [this, &node](const ActiveMessage& one) { Handle(node, one); });
}

void ActiveModel::OnExit(Node& node) {
  for (Call& call : calls_) {
    if (call.attempt->to == &node) call.pending = 0;
  }
}

void ActiveModel::Start(Node& from, Node& to, uint32_t reply_to) {
  const uint64_t position = calls_.size();
  Call& call =
      calls_.emplace_back(Call{.reply = reply_to != 0, .known_handler = world_.Chance(0.9)});
  const size_t size = world_.AnySize();
  How how = world_.AnyFlags(from, size);
  how.level = message::Level::kTransmit;
  how.fence &= !call.reply;
  if (call.reply) how.channel = 0;
  const message::ActiveRequest active = {
      call.known_handler ? kKnownHandler : kMissingHandler, {&position, 1}, reply_to};
  call.attempt =
      &world_.Track(from, to, how, world_.lab().SendActive(from, to.address(), active, size, how));
}

void ActiveModel::Handle(Node& node, const ActiveMessage& message) {
  ASSERT_EQ(message.arguments.size(), 1U);
  const uint64_t position = message.arguments[0];
  Call& call = calls_.at(position);
  const Attempt& attempt = *call.attempt;
  ASSERT_TRUE(attempt.to == &node && attempt.from->address() == message.from.address);
  EXPECT_TRUE(call.known_handler && !attempt.never_sent);
  uint64_t& next = next_in_lane_[{attempt.from->index(), node.index(), call.reply, attempt.stream}];
  EXPECT_GE(position, next) << "a handler ran twice or out of order";
  next = position + 1;
  call.handled = true;
  if (world_.Chance(0.2)) node.Spend(world_.Below(3000) * 1us);
  const bool has_streams = (attempt.from->options().features & node.options().features) != 0;
  EXPECT_EQ(message.priority, has_streams ? attempt.stream.second : Priority::kNormal);

  EXPECT_EQ(message.length, attempt.transfer->content.size());
  call.pending = message.pending;
  if (message.pending == 0) {
    EXPECT_TRUE(std::ranges::equal(message.payload, attempt.transfer->content));
  } else {
    EXPECT_GT(message.length, kInlinePayloadBytes);
    if (world_.Chance(0.6)) Pull(call);
  }
  if (!call.reply && world_.Chance(0.6)) Start(node, *attempt.from, message.from.connection);
}

void ActiveModel::Pull(Call& call) {
  const size_t length = call.attempt->transfer->content.size();
  const size_t room = world_.Chance(0.7) ? length : world_.Below(2) * world_.Below(length);
  call.pull = &world_.lab().Pull(*call.attempt->to, std::exchange(call.pending, 0), room);
}

void ActiveModel::PullAll(Node& node) {
  for (Call& call : calls_) {
    if (call.pending != 0 && call.attempt->to == &node) Pull(call);
  }
}

void ActiveModel::CheckPull(const Call& call) {
  const Attempt& attempt = *call.attempt;
  const Error error = call.pull->error();
  if (error == Error::kNone || error == Error::kTruncated) {
    const Content& placed = call.pull->content;
    EXPECT_TRUE(
        std::ranges::equal(placed, std::span(attempt.transfer->content).first(placed.size())));
  } else {
    EXPECT_TRUE(attempt.withdrawn || world_.Disturbed(*attempt.from, *attempt.to))
        << "a pull ended with: " << Describe(error);
  }
}

void ActiveModel::Check() {
  for (const Call& call : calls_) {
    const Attempt& attempt = *call.attempt;
    EXPECT_TRUE(
        world_.EndedAs(attempt, call.known_handler ? Error::kNone : Error::kUnknownHandler));
    EXPECT_TRUE(call.handled || !attempt.transfer->ok()) << "a handler never ran";
    if (call.pull != nullptr) CheckPull(call);
  }
}

}  // namespace skua::test
