// The C API over real sockets on loopback.

#include <gtest/gtest.h>
#include <skua/skua.h>
#include <skua/types.h>

#include <array>
#include <cstring>
#include <map>
#include <new>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#include "api/c_fixture.h"

namespace {

using skua::test::CApiTest;

std::vector<uint32_t> Counting(size_t count) {
  std::vector<uint32_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 1);
  return numbers;
}

std::vector<iovec> Cut(std::vector<uint32_t>& numbers, size_t pieces) {
  const size_t each = numbers.size() / pieces;
  std::vector<iovec> vector;
  for (size_t i = 0; i < pieces; ++i) vector.push_back({&numbers[i * each], each * 4});
  return vector;
}

TEST_F(CApiTest, APriorityReachesTheHandlerAndIsNormalForOlderOptions) {
  std::vector<int64_t> seen;
  ASSERT_EQ(skua_set_handler(
                b_, 1,
                [](void* all, const skua_message* message) {
                  static_cast<std::vector<int64_t>*>(all)->push_back(message->priority);
                },
                &seen),
            SKUA_OK);
  const auto request = [&](size_t size, int64_t priority) {
    const skua_send_options options = {.size = size, .priority = priority};
    return skua_request(a_, to_b_, 1, nullptr, 0, nullptr, 0, &options);
  };
  EXPECT_EQ(request(sizeof(skua_send_options), 256), SKUA_ERROR_INVALID_ARGUMENT);
  ASSERT_EQ(request(sizeof(skua_send_options), SKUA_PRIORITY_LOW), SKUA_OK);
  ASSERT_EQ(request(offsetof(skua_send_options, priority), SKUA_PRIORITY_URGENT), SKUA_OK);
  ASSERT_EQ(request(sizeof(skua_send_options), SKUA_PRIORITY_HIGH), SKUA_OK);
  PollUntil([&] { return seen.size() == 3; });
  EXPECT_EQ(seen,
            (std::vector<int64_t>{SKUA_PRIORITY_HIGH, SKUA_PRIORITY_NORMAL, SKUA_PRIORITY_LOW}));
}

TEST_F(CApiTest, LongVectorsTagsAndDataArrive) {
  std::vector<uint32_t> sent = Counting(size_t{33} * 1024);
  std::vector<uint32_t> received(sent.size());
  const skua_receive_options receive = {.size = sizeof receive, .context = &received, .ignore = 1};
  const skua_send_options send = {
      .size = sizeof send, .context = &sent, .flags = SKUA_SEND_DATA, .data = 42};
  ASSERT_EQ(skua_receive_tagged(b_, 6, Cut(received, 64).data(), 64, &receive), SKUA_OK);
  ASSERT_EQ(skua_send_tagged(a_, to_b_, 7, Cut(sent, 33).data(), 33, &send), SKUA_OK);
  const skua_completion arrived = Next(SKUA_OPERATION_RECEIVE);
  EXPECT_EQ(arrived.error, SKUA_OK);
  EXPECT_EQ(arrived.context, &received);
  EXPECT_EQ(arrived.length, sent.size() * 4);
  EXPECT_EQ(arrived.peer, skua_endpoint_address(a_));
  EXPECT_EQ(arrived.peer, skua_endpoint_local_address(a_));
  EXPECT_EQ(arrived.tag, 7U);
  EXPECT_EQ(arrived.data, 42U);
  EXPECT_EQ(arrived.flags, SKUA_COMPLETION_TAGGED | SKUA_COMPLETION_DATA);
  EXPECT_EQ(Next(SKUA_OPERATION_SEND).context, &sent);
  EXPECT_TRUE(sent == received);
}

TEST_F(CApiTest, AHeaderComesFirstAndItsBufferLater) {
  std::vector<uint32_t> sent = Counting(50'000);
  std::vector<uint32_t> pulled(sent.size());
  struct Seen {
    skua_message message{};
    uint64_t argument = 0;
  } request, reply;
  const skua_handler note = [](void* seen, const skua_message* message) {
    *static_cast<Seen*>(seen) = {*message, message->arguments[message->argument_count - 1]};
  };
  ASSERT_EQ(skua_set_handler(b_, 1, note, &request), SKUA_OK);
  ASSERT_EQ(skua_set_handler(a_, 2, note, &reply), SKUA_OK);
  const std::array<uint64_t, 2> words = {5, 9};
  ASSERT_EQ(skua_request(a_, to_b_, 1, words.data(), 2, Cut(sent, 1).data(), 1, nullptr), SKUA_OK);
  PollUntil([&] { return request.argument == 9; });
  EXPECT_EQ(request.message.payload, nullptr);
  EXPECT_EQ(request.message.length, sent.size() * 4);

  ASSERT_EQ(skua_pull(b_, request.message.pending, Cut(pulled, 2).data(), 2, &pulled), SKUA_OK);
  EXPECT_EQ(Next(SKUA_OPERATION_PULL).context, &pulled);
  EXPECT_TRUE(sent == pulled);
  EXPECT_EQ(Next(SKUA_OPERATION_ACTIVE_MESSAGE).error, SKUA_OK);
  const skua_send_options quiet = {.size = sizeof quiet, .flags = SKUA_SEND_QUIET};
  ASSERT_EQ(skua_reply(b_, request.message.from, 2, words.data(), 1, nullptr, 0, &quiet), SKUA_OK);
  PollUntil([&] { return reply.argument == 5; });

  ASSERT_EQ(skua_set_handler(b_, 1, nullptr, nullptr), SKUA_OK);
  ASSERT_EQ(skua_request(a_, to_b_, 1, nullptr, 0, nullptr, 0, nullptr), SKUA_OK);
  EXPECT_EQ(Next(SKUA_OPERATION_ACTIVE_MESSAGE).error, SKUA_ERROR_UNKNOWN_HANDLER);
}

TEST_F(CApiTest, PeersReachTheHostsMemoryAsFarAsItAllows) {
  std::vector<uint32_t> memory = Counting(100);
  std::vector<uint32_t> read(2);
  skua_region* region = nullptr;
  ASSERT_EQ(skua_region_open(worker_, memory.data(), 400, SKUA_ACCESS_READ, &region, nullptr),
            SKUA_OK);
  const uint64_t key = skua_region_key(region);
  ASSERT_EQ(skua_read(a_, to_b_, key, 40, Cut(read, 1).data(), 1, nullptr), SKUA_OK);
  EXPECT_EQ(Next(SKUA_OPERATION_READ).error, SKUA_OK);
  EXPECT_EQ(read, (std::vector<uint32_t>{11, 12}));
  ASSERT_EQ(skua_write(a_, to_b_, key, 0, Cut(read, 1).data(), 1, nullptr), SKUA_OK);
  EXPECT_EQ(Next(SKUA_OPERATION_WRITE).error, SKUA_ERROR_ACCESS_DENIED);
  skua_region_close(region);
}

TEST_F(CApiTest, TheHostSeesPeersLogsAndCounters) {
  ASSERT_EQ(skua_send(a_, to_b_, nullptr, 0, nullptr), SKUA_OK);
  EXPECT_EQ(Next(SKUA_OPERATION_SEND).error, SKUA_OK);
  skua_endpoint_close(std::exchange(a_, nullptr));
  PollUntil([&] { return events_.size() == 2; });
  EXPECT_EQ(events_, (Events{{1, SKUA_OK}, {0, SKUA_ERROR_PEER_CLOSED}}));
  EXPECT_NE(log_.find("closed its endpoint"), std::string::npos) << log_;

  std::map<std::string, uint64_t> counters;
  const auto keep = [](void* all, const char* name, uint64_t value) {
    (*static_cast<decltype(counters)*>(all))[name] = value;
  };
  EXPECT_EQ(skua_worker_statistics(worker_, keep, &counters), SKUA_OK);
  EXPECT_EQ(counters["messages_sent"], 1U);
  EXPECT_EQ(skua_worker_close(worker_), SKUA_ERROR_BUSY);
}

TEST_F(CApiTest, AWorkerMovesBetweenThreadsInMidTransfer) {
  std::vector<uint32_t> sent = Counting(1'000'000);
  std::vector<uint32_t> received(sent.size());
  ASSERT_EQ(skua_receive(b_, Cut(received, 1).data(), 1, nullptr), SKUA_OK);
  ASSERT_EQ(skua_send(a_, to_b_, Cut(sent, 1).data(), 1, nullptr), SKUA_OK);
  for (int i = 0; i < 20; ++i) std::thread([&] { skua_worker_poll(worker_, 4); }).join();
  EXPECT_NE(received.back(), sent.back());
  EXPECT_EQ(Next(SKUA_OPERATION_RECEIVE).error, SKUA_OK);
  EXPECT_EQ(Next(SKUA_OPERATION_SEND).error, SKUA_OK);
  EXPECT_TRUE(sent == received);
}

TEST_F(CApiTest, AnOlderProgramsShortStructsAreNotReadOrWrittenPastTheirEnd) {
  // What lies past the stated size would be refused if it were read.
  const skua_worker_options old_worker = {
      .size = offsetof(skua_worker_options, log), .device = "udp:lo", .flags = UINT64_MAX};
  skua_worker* worker = nullptr;
  EXPECT_EQ(skua_worker_open(&old_worker, &worker, nullptr), SKUA_OK);
  EXPECT_EQ(skua_worker_close(worker), SKUA_OK);

  std::array<void*, 3> contexts = {nullptr, nullptr, &worker};
  for (void* context : {&a_, &b_}) {
    const skua_receive_options options = {.size = sizeof options, .context = context};
    ASSERT_EQ(skua_receive(b_, nullptr, 0, &options), SKUA_OK);
    ASSERT_EQ(skua_cancel(b_, context), SKUA_OK);
  }
  EXPECT_EQ(skua_worker_completions(worker_, reinterpret_cast<skua_completion*>(contexts.data()), 2,
                                    sizeof(void*)),
            2U);
  EXPECT_EQ(contexts, (std::array<void*, 3>{&a_, &b_, &worker}));
}

TEST_F(CApiTest, ANewerProgramsLongStructsWorkUntilItUsesWhatIsNew) {
  struct {
    skua_send_options known;
    uint64_t added;
  } options = {{.size = sizeof options, .context = &options}, 0};
  ASSERT_EQ(skua_send(a_, to_b_, nullptr, 0, &options.known), SKUA_OK);
  struct {
    skua_completion known;
    uint64_t added;
  } done = {{}, 99};
  PollUntil([&] { return skua_worker_completions(worker_, &done.known, 1, sizeof done) == 1; });
  EXPECT_EQ(done.known.context, &options);
  EXPECT_EQ(done.added, 0U);

  options.added = 1;
  EXPECT_EQ(skua_send(a_, to_b_, nullptr, 0, &options.known), SKUA_ERROR_UNSUPPORTED);
  options = {{.size = sizeof options, .flags = 32}, 0};
  EXPECT_EQ(skua_send(a_, to_b_, nullptr, 0, &options.known), SKUA_ERROR_UNSUPPORTED);
}

TEST_F(CApiTest, MistakesAreRefusedWithTheirCause) {
  const auto refusal = [](const skua_worker_options& options) -> std::string {
    skua_worker* worker = nullptr;
    skua_reason reason;
    EXPECT_EQ(skua_worker_open(&options, &worker, &reason), SKUA_ERROR_INVALID_ARGUMENT);
    EXPECT_EQ(worker, nullptr);
    return reason.text;
  };
  constexpr size_t kSize = sizeof(skua_worker_options);
  constexpr size_t kAbsent = std::string::npos;
  EXPECT_NE(refusal({.device = "udp:lo"}).find("sizeof"), kAbsent);
  EXPECT_NE(refusal({.size = kSize, .device = "tcp:lo"}).find("memif:NAME"), kAbsent);
  EXPECT_NE(refusal({.size = kSize, .peer_timeout_ms = SKUA_ZERO}).find("peer_timeout"), kAbsent);
  EXPECT_EQ(skua_send(a_, to_b_, nullptr, 1, nullptr), SKUA_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(skua_send(nullptr, to_b_, nullptr, 0, nullptr), SKUA_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(skua_cancel(a_, &a_), SKUA_ERROR_NO_MESSAGE);
  EXPECT_STREQ(skua_describe(SKUA_ERROR_BAD_KEY), skua::Describe(skua::Error::kBadKey));

  skua_address address = 0;
  std::array<char, SKUA_ADDRESS_TEXT_BYTES> text;
  EXPECT_EQ(skua_address_resolve("127.0.0.1", &address, nullptr), SKUA_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(skua_address_resolve("127.0.0.1:7000", &address, nullptr), SKUA_OK);
  EXPECT_STREQ(skua_address_format(address, text.data(), text.size()), "127.0.0.1:7000");
}

TEST_F(CApiTest, AnExceptionFailsTheWorkerAndGoesNoFurther) {
  // A failed worker is abandoned, which is no leak while something points to it.
  [[maybe_unused]] static void* volatile abandoned[3];
  abandoned[0] = worker_;
  abandoned[1] = a_;
  abandoned[2] = b_;
  const skua_handler exhausted = [](void*, const skua_message*) { throw std::bad_alloc(); };
  ASSERT_EQ(skua_set_handler(b_, 1, exhausted, nullptr), SKUA_OK);
  ASSERT_EQ(skua_request(a_, to_b_, 1, nullptr, 0, nullptr, 0, nullptr), SKUA_OK);
  int result = 0;
  while (result >= 0) result = skua_worker_poll(worker_, 32);
  EXPECT_EQ(result, -SKUA_ERROR_FATAL);
  EXPECT_EQ(skua_send(a_, to_b_, nullptr, 0, nullptr), SKUA_ERROR_FATAL);
  EXPECT_EQ(skua_worker_prepare_sleep(worker_), 0);
}

}  // namespace
