// Messages between the release and today's code, in every form that they take on the wire.

#include <algorithm>

#include "compat/native_peer.h"

namespace skua::test {
namespace {

constexpr uint64_t kInjected = SKUA_SEND_INJECT | SKUA_SEND_QUIET;

// Successive numbers go through every mix of tag, data and the given flags.
Message MessageOf(size_t size, size_t number, uint64_t flags) {
  Message message{.payload = Payload(size, number), .flags = flags};
  if (number % 2 == 1) message.tag = 0x8192'a3b4'c5d6'e7f8 + number;
  if (number / 2 % 2 == 1) message.flags |= SKUA_SEND_DATA;
  if (size > SKUA_MAX_INJECT_BYTES) message.flags &= ~kInjected;
  return message;
}

std::vector<Message> EverySizeAndKind() {
  std::vector<Message> messages;
  for (const size_t size : kSizes) {
    for (size_t kind = 0; kind < 8; ++kind) {
      messages.push_back(MessageOf(size, messages.size(), kind < 4 ? 0 : kInjected));
    }
  }
  return messages;
}

size_t LongerThanEager(const std::vector<Message>& messages) {
  return std::ranges::count_if(
      messages, [](const Message& message) { return message.payload.size() > kEagerBytes; });
}

TEST_P(NativeTest, MessagesOfEverySizeAndKindFindTheirReceives) {
  const std::vector<Message> messages = EverySizeAndKind();
  Deliver(client(), server(), messages);
  EXPECT_EQ(client().Count("rendezvous_sent"), LongerThanEager(messages));
  EXPECT_EQ(server().Count("messages_received"), messages.size());
  EXPECT_EQ(server().Count("messages_unexpected"), 0U);
  EXPECT_GT(client().Count("mtu_probes"), 0U);
  EXPECT_LT(client().Count("link_bytes_sent") / client().Count("link_frames_sent"), GetParam().mtu);
}

TEST_P(NativeTest, MessagesOfEverySizeAndKindWaitForLateReceives) {
  const std::vector<Message> messages = EverySizeAndKind();
  for (size_t i = 0; i < messages.size(); ++i) Send(client(), server(), messages[i], i);
  Until([&] { return server().Count("messages_unexpected") == messages.size(); });
  // Those that were stored whole end now, and the announced ones only when they are pulled.
  ExpectSuccesses(client(), Reported(messages) - LongerThanEager(messages));
  std::vector<std::string> rooms(messages.size());
  for (size_t i = 0; i < messages.size(); ++i) Post(server(), messages[i], rooms[i], i);
  ExpectReceived(client(), server(), messages, rooms);
  ExpectSuccesses(client(), LongerThanEager(messages));
}

TEST_P(NativeTest, MessagesAreSplitAtEveryPlaceNearTheEndOfAFrame) {
  for (const uint64_t flags : {uint64_t{0}, kInjected}) {
    std::vector<Message> messages;
    for (size_t size = 1100; size < 1500; ++size) messages.push_back(MessageOf(size, size, flags));
    Deliver(client(), server(), messages);
  }
}

TEST_P(NativeTest, LoneMessagesGoBackAndForth) {
  constexpr size_t kRounds = 256;
  for (size_t round = 0; round < kRounds; ++round) {
    const Message message = MessageOf(round, round, round / 4 % 2 == 0 ? 0 : kInjected);
    Deliver(client(), server(), {message});
    Deliver(server(), client(), {message});
  }
  EXPECT_GE(client().Count("packets_sent"), kRounds);
  EXPECT_GE(server().Count("packets_sent"), kRounds);
}

TEST_P(NativeTest, AStreamOfSmallMessagesSharesFrames) {
  for (const uint64_t flags : {uint64_t{0}, kInjected, uint64_t{SKUA_SEND_INJECT},
                               uint64_t{SKUA_SEND_MORE}, kInjected | SKUA_SEND_MORE}) {
    std::vector<Message> messages;
    for (size_t i = 0; i < 3000; ++i) messages.push_back(MessageOf(i % 67, i, flags));
    const uint64_t before = client().Count("packets_sent");
    Deliver(client(), server(), messages);
    EXPECT_LT(client().Count("packets_sent") - before, messages.size() / 2) << flags;
  }
}

TEST_P(NativeTest, AStreamWithoutCoalescingHasAFrameForEachMessage) {
  Open({.flags = SKUA_WORKER_NO_COALESCING}, {});
  std::vector<Message> messages;
  for (size_t i = 0; i < 2000; ++i)
    messages.push_back(MessageOf(64, i, i % 3 == 0 ? 0 : kInjected));
  Deliver(client(), server(), messages);
  EXPECT_GE(client().Count("packets_sent"), messages.size());
  if (GetParam().lossy) {
    EXPECT_GT(server().Count("frames_reordered"), 0U);
    EXPECT_GT(server().Count("drop_duplicate"), 0U);
  }
}

TEST_P(NativeTest, ShortReceivesTruncateAndTheirSendersSucceed) {
  for (const size_t size : {100, 20'000, 300'000}) {
    for (const size_t kept : {size_t{0}, size / 2}) {
      const Message message = MessageOf(size, 1, 0);
      std::string room;
      Post(server(), MessageOf(kept, 1, 0), room);
      Send(client(), server(), message);
      const skua_completion done = Next(server());
      EXPECT_EQ(done.error, SKUA_ERROR_TRUNCATED);
      EXPECT_EQ(done.dropped, size - kept);
      EXPECT_TRUE(room == message.payload.substr(0, kept));
      ExpectSuccesses(client(), 1);
    }
  }
}

TEST_P(NativeTest, AReceiverShortOfBytesRefusesAndThenTakesOnlyAnnouncements) {
  // The size of the message that is refused: a whole record, or one that is split.
  for (const size_t size : {200, 3000, 20'000}) {
    for (const uint64_t flags : {uint64_t{0}, kInjected}) {
      Open({}, {.unexpected_bytes = 4096});
      std::vector<Message> messages;
      for (size_t i = 0; i < 200; ++i) messages.push_back(MessageOf(size, i, flags));
      for (size_t i = 0; i < messages.size(); ++i) Send(client(), server(), messages[i], i);
      Until([&] { return server().Count("messages_unexpected") == messages.size(); });
      EXPECT_GT(server().Count("not_ready_sent"), 0U) << size;
      EXPECT_GT(client().Count("not_ready_received"), 0U) << size;
      const uint64_t bytes_before_receives = server().Count("link_bytes_received");

      std::vector<std::string> rooms(messages.size());
      for (size_t i = 0; i < messages.size(); ++i) Post(server(), messages[i], rooms[i], i);
      ExpectReceived(client(), server(), messages, rooms);
      ExpectSuccesses(client(), Reported(messages));
      EXPECT_GT(server().Count("link_bytes_received") - bytes_before_receives,
                size * messages.size() / 2);
      // With room again, the receiver lets payloads come at once, and so has no grant to send.
      Until([&] {
        const uint64_t notices = server().Count("packets_sent");
        Deliver(client(), server(), {MessageOf(100, 0, 0)});
        return server().Count("packets_sent") == notices;
      });
      TearDown();
    }
  }
}

TEST_P(NativeTest, AReceiverWithTooManyMessagesPausesItsSenderAgainAndAgain) {
  constexpr size_t kStored = 16;
  constexpr size_t kBatch = 37;
  Open({}, {.unexpected_messages = kStored});
  std::vector<Message> messages;
  for (size_t i = 0; i < 20 * kBatch; ++i) {
    const size_t size = i % 50 == 0 ? 40'000 : i % 20 == 0 ? 5000 : i % 90;
    messages.push_back(MessageOf(size, i, i / 8 % 3 == 0 ? 0 : kInjected));
  }
  for (size_t i = 0; i < messages.size(); ++i) Send(client(), server(), messages[i], i);
  std::vector<std::string> rooms(messages.size());
  uint64_t pauses = 0;
  for (size_t first = 0; first < messages.size(); first += kBatch) {
    Until([&] { return client().Count("not_ready_received") > pauses; });
    pauses = client().Count("not_ready_received");
    EXPECT_LE(server().Count("messages_received"), first + kStored);
    for (size_t i = first; i < first + kBatch; ++i) Post(server(), messages[i], rooms[i], i);
    ExpectReceived(client(), server(), messages, rooms, first, first + kBatch);
  }
  ExpectSuccesses(client(), Reported(messages));
  EXPECT_EQ(server().Count("messages_received"), messages.size());
}

}  // namespace
}  // namespace skua::test
