// Writes, reads and active messages between the release and today's code, and their rejections.

#include <algorithm>
#include <array>
#include <list>
#include <numeric>

#include "compat/native_peer.h"

namespace skua::test {
namespace {

constexpr size_t kAllSizes = std::accumulate(std::begin(kSizes), std::end(kSizes), size_t{0});

TEST_P(NativeTest, WritesOfEverySizeLandWithTheirData) {
  for (const uint64_t flags :
       {0U, SKUA_SEND_DATA, SKUA_SEND_INJECT, SKUA_SEND_INJECT | SKUA_SEND_DATA}) {
    const std::string source = Payload(kAllSizes, flags);
    std::string memory(kAllSizes, '.');
    const uint64_t key = server().Register(memory);
    std::list<std::string> pieces;
    std::map<uint64_t, size_t> sizes;
    for (size_t offset = 0; const size_t size : kSizes) {
      sizes[DataFor(size)] = size;
      Write(key, offset, pieces.emplace_back(source.substr(offset, size)), size,
            size <= SKUA_MAX_INJECT_BYTES ? flags : flags & ~SKUA_SEND_INJECT);
      offset += size;
    }
    ExpectSuccesses(client(), pieces.size());
    EXPECT_TRUE(memory == source) << flags;
    while ((flags & SKUA_SEND_DATA) != 0 && !sizes.empty()) {
      const skua_completion done = Next(server());
      EXPECT_EQ(done.operation, SKUA_OPERATION_REMOTE_WRITE);
      EXPECT_EQ(done.length, sizes.at(done.data));
      sizes.erase(done.data);
    }
    server().CloseRegions();
  }
  EXPECT_EQ(server().Count("remote_writes"), 4 * std::size(kSizes));
}

TEST_P(NativeTest, SmallWritesShareFramesAndTakeEffectInOrder) {
  constexpr size_t kWrites = 4000;
  std::string memory(1000, '.');
  std::string expected = memory;
  const uint64_t key = server().Register(memory);
  for (size_t i = 0; i < kWrites; ++i) {
    const std::string bytes = Payload(1 + i % 40, i);
    const size_t offset = i * 37 % 960;
    Write(key, offset, bytes, i, SKUA_SEND_INJECT | SKUA_SEND_QUIET);
    expected.replace(offset, bytes.size(), bytes);
  }
  std::string room(memory.size(), '?');
  Read(key, 0, room);
  ExpectSuccesses(client(), 1);
  EXPECT_TRUE(room == expected);
  EXPECT_EQ(server().Count("remote_writes"), kWrites);
  EXPECT_LT(client().Count("packets_sent"), kWrites / 2);
}

TEST_P(NativeTest, ReadsOfEverySizeSeeTheWriteBeforeTheirFence) {
  const std::string source = Payload(kAllSizes);
  std::string memory(kAllSizes, '.');
  const uint64_t key = server().Register(memory);
  Write(key, 0, source, SIZE_MAX);
  std::list<std::string> rooms;
  for (size_t offset = 0; const size_t size : kSizes) {
    Read(key, offset, rooms.emplace_back(size, '?'), size, offset == 0 ? SKUA_SEND_FENCE : 0);
    offset += size;
  }
  ExpectSuccesses(client(), 1 + rooms.size());
  EXPECT_TRUE(std::accumulate(rooms.begin(), rooms.end(), std::string()) == source);
  EXPECT_EQ(server().Count("remote_reads"), rooms.size());
}

TEST_P(NativeTest, RejectionsInAStreamFailOnlyTheirOwnOperations) {
  const std::string untouched(100'000, '.');
  std::string memory = untouched;
  const uint64_t key = server().Register(memory);
  const uint64_t locked = server().Register(memory, 0);
  std::list<std::string> buffers;
  std::map<uintptr_t, skua_error> expected;
  const auto fails = [&](skua_error error) {
    return expected.emplace(expected.size(), error).first->first;
  };

  // A good message goes before each bad operation, in the same frame where there is room.
  std::vector<Message> messages(120, {.flags = SKUA_SEND_INJECT | SKUA_SEND_QUIET});
  std::vector<std::string> rooms(messages.size());
  for (size_t i = 0; i < messages.size(); ++i) {
    messages[i].payload = Payload(20, i);
    Post(server(), messages[i], rooms[i], i);
  }
  for (size_t i = 0; i < messages.size(); ++i) {
    Send(client(), server(), messages[i], i);
    const size_t size = std::array<size_t, 5>{8, 8, 3000, 20'000, 100'000}[i % 5];
    const uint64_t flags = i % 5 == 0 ? SKUA_SEND_INJECT | SKUA_SEND_QUIET : 0;
    std::string& bytes = buffers.emplace_back(size, 'x');
    const size_t beyond = memory.size() - size + 1;
    switch (i % 7) {
      case 0:
        Write(~key, 0, bytes, fails(SKUA_ERROR_BAD_KEY), flags);
        break;
      case 1:
        Write(key, beyond, bytes, fails(SKUA_ERROR_OUT_OF_RANGE), flags);
        break;
      case 2:
        Write(locked, 0, bytes, fails(SKUA_ERROR_ACCESS_DENIED), flags);
        break;
      case 3:
        Read(~key, 0, bytes, fails(SKUA_ERROR_BAD_KEY));
        break;
      case 4:
        Read(key, beyond, bytes, fails(SKUA_ERROR_OUT_OF_RANGE));
        break;
      case 5:
        Read(locked, 0, bytes, fails(SKUA_ERROR_ACCESS_DENIED));
        break;
      default:
        const iovec payload = BufferOf(bytes);
        const skua_send_options options = SendOptions(fails(SKUA_ERROR_UNKNOWN_HANDLER), flags);
        Start([&] {
          return CALL(client(), skua_request, client().endpoint(), server().address(), 9, nullptr,
                      0, &payload, 1, &options);
        });
    }
  }
  EXPECT_EQ(Errors(client(), expected.size()), expected);
  ExpectReceived(client(), server(), messages, rooms);
  EXPECT_TRUE(memory == untouched);
  EXPECT_EQ(server().Count("requests_rejected"), expected.size());
  EXPECT_EQ(server().Count("messages_received"), messages.size());
}

TEST_P(NativeTest, ClosingARegionRevokesTheTransfersUnderWay) {
  constexpr size_t kBytes = size_t{32} << 20U;
  for (const bool write : {true, false}) {
    std::string memory(kBytes, write ? '.' : 'x');
    std::string local(kBytes, write ? 'x' : '.');
    const uint64_t key = server().Register(memory);
    write ? Write(key, 0, local) : Read(key, 0, local);
    Until([&] { return memory[0] == local[0]; });
    server().CloseRegions();
    EXPECT_EQ(Next(client()).error, SKUA_ERROR_REVOKED);
    EXPECT_NE(memory.back(), local.back());
  }
}

// Keeps what a handler has seen, and pulls the payloads that are still at the sender.
class CallLog {
 public:
  struct Call {
    skua_requester from;
    std::vector<uint64_t> arguments;
    std::string payload;
  };

  CallLog(NativePeer& peer, uint8_t id) : peer_(peer) {
    const skua_handler handler = [](void* self, const skua_message* message) {
      static_cast<CallLog*>(self)->Take(*message);
    };
    CALL(peer, skua_set_handler, peer.endpoint(), id, handler, this);
  }

  std::deque<Call> calls;
  size_t pulls = 0;
  bool declines = false;

 private:
  void Take(const skua_message& message) {
    Call& call = calls.emplace_back(
        Call{message.from, {message.arguments, message.arguments + message.argument_count}});
    if (message.pending == 0) {
      call.payload.assign(static_cast<const char*>(message.payload), message.length);
      return;
    }
    call.payload.resize(declines ? 0 : message.length);
    const iovec room = BufferOf(call.payload);
    EXPECT_EQ(CALL(peer_, skua_pull, peer_.endpoint(), message.pending, &room, declines ? 0 : 1,
                   Context(pulls++)),
              SKUA_OK);
  }

  NativePeer& peer_;
};

class ActiveTest : public NativeTest {
 protected:
  static constexpr uint8_t kService = 1;
  static constexpr uint8_t kAnswer = 255;

  // A reply if it is given whom to answer, and otherwise a request.
  void Invoke(std::optional<skua_requester> to, uint8_t handler, const CallLog::Call& call,
              uintptr_t number, uint64_t flags = 0) {
    const iovec payload = BufferOf(call.payload);
    const skua_send_options options =
        SendOptions(number, payload.iov_len <= SKUA_MAX_INJECT_BYTES ? flags : 0);
    Start([&] {
      return to ? CALL(server(), skua_reply, server().endpoint(), *to, handler,
                       call.arguments.data(), call.arguments.size(), &payload, 1, &options)
                : CALL(client(), skua_request, client().endpoint(), server().address(), handler,
                       call.arguments.data(), call.arguments.size(), &payload, 1, &options);
    });
  }

  // Sends each call, has the server echo it, and returns how many payloads the server pulled.
  size_t Echo(const std::vector<size_t>& sizes, uint64_t flags) {
    CallLog service(server(), kService);
    CallLog answers(client(), kAnswer);
    std::vector<CallLog::Call> calls(sizes.size());
    for (size_t i = 0; i < calls.size(); ++i) {
      calls[i].arguments.resize(i % (SKUA_MAX_ARGUMENTS + 1));
      std::iota(calls[i].arguments.begin(), calls[i].arguments.end(), DataFor(i));
      calls[i].payload = Payload(sizes[i], i);
      Invoke({}, kService, calls[i], i, flags);
    }
    ExpectSuccesses(client(), calls.size());
    ExpectSuccesses(server(), service.pulls);
    EXPECT_EQ(service.calls.size(), calls.size());
    for (size_t i = 0; const CallLog::Call& call : service.calls)
      Invoke(call.from, kAnswer, call, i++, flags);
    ExpectSuccesses(server(), calls.size());
    ExpectSuccesses(client(), answers.pulls);
    EXPECT_TRUE(std::ranges::equal(answers.calls, calls, [](const auto& one, const auto& other) {
      return one.arguments == other.arguments && one.payload == other.payload;
    }));
    EXPECT_EQ(answers.pulls > 0, service.pulls > 0);
    return service.pulls;
  }
};

TEST_P(ActiveTest, RequestsAndRepliesOfEverySizeComeInPlaceOrArePulled) {
  for (const uint64_t flags : {0U, SKUA_SEND_INJECT}) {
    EXPECT_GE(Echo({std::begin(kSizes), std::end(kSizes)}, flags), 5U);
  }
}

TEST_P(ActiveTest, SmallRequestsAndRepliesShareFrames) {
  std::vector<size_t> sizes(2000);
  for (size_t i = 0; i < sizes.size(); ++i) sizes[i] = i % 50;
  for (const uint64_t flags : {0U, SKUA_SEND_INJECT}) EXPECT_EQ(Echo(sizes, flags), 0U);
  for (NativePeer* const peer : {&client(), &server()}) {
    EXPECT_EQ(peer->Count("active_messages_received"), 2 * sizes.size());
    EXPECT_LT(peer->Count("packets_sent"), sizes.size());
  }
}

TEST_P(ActiveTest, APayloadCanBeDeclinedAndAReplyRejected) {
  CallLog service(server(), kService);
  CallLog answers(client(), kAnswer);
  service.declines = true;
  const CallLog::Call request{.payload = Payload(100'000)};
  Invoke({}, kService, request, 0);
  ExpectSuccesses(client(), 1);
  EXPECT_EQ(Next(server()).length, 0U);
  EXPECT_LT(client().Count("packets_sent"), 10U);

  std::map<uintptr_t, skua_error> expected;
  for (uint64_t i = 0; i < 90; ++i) {
    const bool known = i % 3 != 1;
    Invoke(service.calls.at(0).from, known ? kAnswer : 7, {.arguments = {i}}, i);
    expected[i] = known ? SKUA_OK : SKUA_ERROR_UNKNOWN_HANDLER;
  }
  EXPECT_EQ(Errors(server(), expected.size()), expected);
  ASSERT_EQ(answers.calls.size(), 60U);
  for (size_t i = 0; i < 60; ++i)
    EXPECT_EQ(answers.calls[i].arguments.at(0), i / 2 * 3 + i % 2 * 2);
}

INSTANTIATE_TEST_SUITE_P(Compat, ActiveTest, testing::ValuesIn(Pairings()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace skua::test
