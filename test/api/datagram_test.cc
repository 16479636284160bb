// Native datagrams, in C++ and in C, over real sockets on loopback.

#include <gtest/gtest.h>
#include <netinet/in.h>
#include <netinet/udp.h>
#include <skua/datagram.h>
#include <skua/skua.h>
#include <skua/worker.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "datagram/correspondents.h"
#include "emulator.h"
#include "namespaces.h"

namespace skua {
namespace {

template <typename Poll, typename Condition>
void RepeatUntil(Poll poll, Condition condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  while (!condition()) {
    ASSERT_LT(std::chrono::steady_clock::now(), deadline);
    poll();
  }
}

struct Arrival {
  bool operator==(const Arrival&) const = default;

  std::string text;
  Address peer;
  Address local;
};

class DatagramTest : public testing::Test {
 protected:
  DatagramTest() { Listen(); }

  void Listen() {
    b_.SetHandler([this](std::span<const Datagram> datagrams) {
      for (const auto& [payload, peer, local] : datagrams) {
        arrivals_.push_back(
            {{reinterpret_cast<const char*>(payload.data()), payload.size()}, peer, local});
      }
    });
  }

  // Each from its `local` to its `peer`, in one burst.
  Error Send(const std::vector<Arrival>& burst) {
    const std::span<DatagramBuffer> buffers = a_.Reserve(burst.size());
    for (size_t i = 0; i < buffers.size(); ++i) {
      burst[i].text.copy(reinterpret_cast<char*>(buffers[i].data), a_.max_payload_bytes());
      buffers[i] = {buffers[i].data, burst[i].text.size(), burst[i].peer, burst[i].local};
    }
    return a_.Send(burst.size());
  }

  template <typename Condition>
  void PollUntil(Condition condition) {
    RepeatUntil([this] { worker_.Poll(); }, condition);
  }

  uint64_t Count(std::string_view name) const {
    for (const Reading& reading : worker_.Statistics()) {
      if (reading.name == name) return reading.value;
    }
    throw std::out_of_range("no such counter");
  }

  Worker worker_ = *Worker::Open({.device = "udp:lo"});
  DatagramEndpoint a_ = *worker_.OpenDatagramEndpoint();
  DatagramEndpoint b_ = *worker_.OpenDatagramEndpoint();
  std::vector<Arrival> arrivals_;
};

TEST_F(DatagramTest, ABurstArrivesWithItsAddresses) {
  const std::string longest(a_.max_payload_bytes(), 'x');
  const Address a = a_.address();
  const Address b = b_.address();
  ASSERT_EQ(Send({{"one", b}, {"", b}, {longest, b}}), Error::kNone);
  PollUntil([&] { return arrivals_.size() == 3; });
  EXPECT_EQ(arrivals_, (std::vector<Arrival>{{"one", a, b}, {"", a, b}, {longest, a, b}}));
  EXPECT_EQ(Count("link_frames_sent"), 3U);
  EXPECT_EQ(Count("link_bytes_sent"), 3 + longest.size());
}

TEST_F(DatagramTest, FurtherPortsSendAndReceiveAndAreFreedWithTheEndpoint) {
  const Address from = *a_.AddPort();
  const Address to = *b_.AddPort();
  EXPECT_TRUE(absl::IsAlreadyExists(a_.AddPort(to).status()));
  ASSERT_EQ(Send({{"second", to, from}, {"first", to}}), Error::kNone);
  PollUntil([&] { return arrivals_.size() == 2; });
  EXPECT_EQ(arrivals_, (std::vector<Arrival>{{"second", from, to}, {"first", a_.address(), to}}));
  b_ = *worker_.OpenDatagramEndpoint();
  EXPECT_TRUE(a_.AddPort(to).ok());
}

TEST_F(DatagramTest, EveryPortOfManyReceives) {
  std::vector<Address> ports = {b_.address()};
  while (ports.size() < 40) ports.push_back(*b_.AddPort());
  for (const Address to : ports) {
    arrivals_.clear();
    ASSERT_EQ(Send({{"ping", to}}), Error::kNone);
    PollUntil([&] { return !arrivals_.empty(); });
    ASSERT_EQ(arrivals_, (std::vector<Arrival>{{"ping", a_.address(), to}}));
  }
}

// A socket that accepts trains would be handed the whole burst as one, had it been sent so.
TEST_F(DatagramTest, APlainSocketGetsEachDatagramAsAFrameOfItsOwn) {
  const int plain = socket(AF_INET, SOCK_DGRAM, 0);
  const int on = 1;
  setsockopt(plain, SOL_UDP, UDP_GRO, &on, sizeof on);
  sockaddr_in name = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof name;
  ASSERT_EQ(bind(plain, reinterpret_cast<sockaddr*>(&name), size), 0);
  ASSERT_EQ(getsockname(plain, reinterpret_cast<sockaddr*>(&name), &size), 0);
  const Address to = Address::FromIpv4(INADDR_LOOPBACK, ntohs(name.sin_port));
  ASSERT_EQ(Send(std::vector<Arrival>(4, {"ping", to})), Error::kNone);
  std::array<char, 64> text{};
  EXPECT_EQ(recv(plain, text.data(), text.size(), 0), 4);
  EXPECT_STREQ(text.data(), "ping");
  close(plain);
}

TEST_F(DatagramTest, ABadBurstIsRefusedWholeAndKeepsNoBuffer) {
  const Arrival good = {"good", b_.address()};
  const std::string too_long(a_.max_payload_bytes() + 1, 'x');
  for (int round = 0; round < 2000; ++round) {
    ASSERT_EQ(Send({good, {too_long, b_.address()}}), Error::kTooLarge);
    ASSERT_EQ(Send({good, {"no peer"}}), Error::kInvalidArgument);
    ASSERT_EQ(Send({good, {"not ours", b_.address(), b_.address()}}), Error::kInvalidArgument);
    ASSERT_EQ(a_.Send(1), Error::kInvalidArgument);
    ASSERT_EQ(a_.Reserve(8).size(), 8U);
  }
  EXPECT_EQ(a_.Send(0), Error::kNone);
  EXPECT_EQ(Count("link_frames_sent"), 0U);
}

TEST_F(DatagramTest, WithNoHandlerArrivalsAreCounted) {
  ASSERT_EQ(Send({{"unheard", a_.address()}}), Error::kNone);
  PollUntil([&] { return Count("drop_no_receive") == 1; });
}

TEST_F(DatagramTest, AHandlersExceptionLeavesThePollAndHarmsNothing) {
  a_.SetHandler([](std::span<const Datagram>) { throw std::runtime_error("thrown"); });
  ASSERT_EQ(Send({{"bad", a_.address()}}), Error::kNone);
  EXPECT_THROW(PollUntil([] { return false; }), std::runtime_error);
  ASSERT_EQ(Send({{"good", b_.address()}}), Error::kNone);
  PollUntil([&] { return arrivals_.size() == 1; });
}

// No datagram follows the last drops to bring the kernel's count of them.
TEST_F(DatagramTest, EveryOverrunIsCountedOnceThePortIsClosed) {
  if (test::IsEmulated()) GTEST_SKIP() << test::kEmulatorHidesOverruns;
  const std::vector<Arrival> burst(8, {std::string(8000, 'x'), b_.address()});
  for (int round = 0; round < 400; ++round) ASSERT_EQ(Send(burst), Error::kNone);
  while (worker_.Poll() > 0) continue;
  b_ = *worker_.OpenDatagramEndpoint();
  EXPECT_GT(Count("drop_link_overrun"), 0U);
  EXPECT_EQ(arrivals_.size() + Count("drop_link_overrun"), 3200U);
}

class WildcardTest : public DatagramTest {
 protected:
  void AskAndAnswer(const std::string& host) {
    const std::string text = host + ':' + std::to_string(a_.address().port());
    const Address server = *ResolveAddress(text);
    std::optional<Arrival> asked;
    a_.SetHandler([&](std::span<const Datagram> got) { asked = {"", got[0].peer, got[0].local}; });
    arrivals_.clear();
    b_.Reserve(1)[0].peer = server;
    ASSERT_EQ(b_.Send(1), Error::kNone);
    ASSERT_NO_FATAL_FAILURE(PollUntil([&] { return asked.has_value(); }));
    const Arrival question = asked.value_or(Arrival());
    EXPECT_EQ(question.local.ToString(), text);
    ASSERT_EQ(Send({{"unnamed", question.peer}, {"named", question.peer, server}}), Error::kNone);
    PollUntil([&] { return arrivals_.size() == 2; });
    for (const Arrival& answer : arrivals_) EXPECT_EQ(answer.peer.ToString(), text) << answer.text;
  }
};

TEST_F(WildcardTest, APortAnswersFromTheHostThatWasAsked) {
  test::Isolated([&] {
    test::Shell("ip link set lo up; ip address add 127.0.0.2/8 dev lo");
    // The option makes these other devices than the worker's first, so they open in this namespace.
    for (const std::string device : {"udp,dscp=1", "udp:lo,dscp=1"}) {
      SCOPED_TRACE(device);
      a_ = *worker_.OpenDatagramEndpoint({.device = device});
      b_ = *worker_.OpenDatagramEndpoint({.device = device});
      Listen();
      for (const char* host : {"127.0.0.2", "127.0.0.1", "[::1]", "127.0.0.2"}) AskAndAnswer(host);
    }
  });
}

TEST_F(DatagramTest, Ipv6CarriesTwentyBytesLess) {
  auto opened = worker_.OpenDatagramEndpoint({*ResolveAddress("[::1]:0")});
  if (!opened.ok()) GTEST_SKIP() << opened.status();
  const std::string longest(opened->max_payload_bytes(), 'x');
  EXPECT_EQ(longest.size(), a_.max_payload_bytes() - 20);
  const Address to = opened->address().WithPort(b_.address().port());
  EXPECT_EQ(Send({{longest + "x", to}}), Error::kTooLarge);
  ASSERT_EQ(Send({{longest, to}}), Error::kNone);
  PollUntil([&] { return !arrivals_.empty(); });
  EXPECT_EQ(arrivals_[0], (Arrival{longest, to.WithPort(a_.address().port()), to}));
}

TEST(Correspondents, AFloodOfSourcesIsBoundedAndTheLatestCanBeAnswered) {
  using datagram::Correspondents;
  constexpr size_t kMostMet = 100;
  constexpr uint32_t kFlood = 3 * Correspondents::kSources;
  base::HostTable table({}, base::HostTable::kMostHosts, kMostMet);
  base::HostCache hosts(table);
  const auto source = [&](uint32_t number) {
    const std::array<uint32_t, 4> words = {0xb80d0120, 0, 0, number};
    return hosts.Note(base::IpHost::FromIpv6(words.data()), 9);
  };
  const auto asked = [](uint32_t number) { return Address::FromIpv4(1 + number % 3, 0); };
  {
    Correspondents known(hosts);
    for (uint32_t i = 0; i < kFlood; ++i) {
      ASSERT_TRUE(known.Keep(source(i)));
      ASSERT_TRUE(table.Find(source(i)).has_value());
      ASSERT_LE(table.size(), Correspondents::kMostHeld + kMostMet);
      known.NoteAsked({.source = source(i), .port = 7, .host = asked(i)});
    }
    for (uint32_t i = kFlood - Correspondents::kSources; i < kFlood; ++i) {
      ASSERT_EQ(known.Asked(source(i), 7), asked(i));
    }
    EXPECT_TRUE(known.Asked(source(0), 7).empty());
    EXPECT_TRUE(known.Asked(source(kFlood - 1), 8).empty());
  }
  EXPECT_EQ(table.size(), kMostMet);
}

struct Echo {
  skua_datagram_endpoint* endpoint = nullptr;
  std::vector<std::string> heard;
};

// Sends each datagram back, one byte shorter, for as long as it has any.
void Shorten(void* user, const skua_datagram* datagrams, size_t count) {
  Echo& echo = *static_cast<Echo*>(user);
  for (const skua_datagram& datagram : std::span(datagrams, count)) {
    echo.heard.emplace_back(static_cast<const char*>(datagram.payload), datagram.length);
    if (datagram.length == 0) continue;
    skua_datagram_buffer* buffer = nullptr;
    ASSERT_EQ(skua_datagram_reserve(echo.endpoint, 1, &buffer), 1);
    buffer->length = echo.heard.back().copy(static_cast<char*>(buffer->data), datagram.length - 1);
    buffer->peer = datagram.peer;
    buffer->local = datagram.local;
    EXPECT_EQ(skua_datagram_send(echo.endpoint, 1), SKUA_OK);
  }
}

TEST(DatagramsInC, AHandlerAnswersFromThePortThatWasAsked) {
  const skua_worker_options on_loopback = {.size = sizeof on_loopback, .device = "udp:lo"};
  skua_worker* worker = nullptr;
  ASSERT_EQ(skua_worker_open(&on_loopback, &worker, nullptr), SKUA_OK);
  Echo echo;
  const skua_datagram_options options = {
      .size = sizeof options, .handler = Shorten, .handler_user = &echo};
  ASSERT_EQ(skua_datagram_open(worker, &options, &echo.endpoint, nullptr), SKUA_OK);
  EXPECT_EQ(skua_datagram_has_carrier(echo.endpoint), 1);
  skua_address second = 0;
  skua_reason reason;
  EXPECT_EQ(
      skua_datagram_add_port(echo.endpoint, skua_datagram_address(echo.endpoint), &second, &reason),
      SKUA_ERROR_SYSTEM);
  EXPECT_NE(std::string(reason.text).find("in use"), std::string::npos);
  ASSERT_EQ(skua_datagram_add_port(echo.endpoint, 0, &second, nullptr), SKUA_OK);

  skua_datagram_buffer* buffers = nullptr;
  ASSERT_EQ(skua_datagram_reserve(echo.endpoint, 2, &buffers), 2);
  buffers[0] = {buffers[0].data, skua_datagram_max_payload(echo.endpoint) + 1, second};
  EXPECT_EQ(skua_datagram_send(echo.endpoint, 1), SKUA_ERROR_TOO_LARGE);
  ASSERT_EQ(skua_datagram_reserve(echo.endpoint, 2, &buffers), 2);
  buffers[0].length = std::string("abc").copy(static_cast<char*>(buffers[0].data), 3);
  buffers[0].peer = second;
  ASSERT_EQ(skua_datagram_send(echo.endpoint, 1), SKUA_OK);
  RepeatUntil([&] { skua_worker_poll(worker, 32); }, [&] { return echo.heard.size() == 4; });
  EXPECT_EQ(echo.heard, (std::vector<std::string>{"abc", "ab", "a", ""}));

  EXPECT_EQ(skua_worker_close(worker), SKUA_ERROR_BUSY);
  skua_datagram_close(echo.endpoint);
  EXPECT_EQ(skua_worker_close(worker), SKUA_OK);
}

}  // namespace
}  // namespace skua
