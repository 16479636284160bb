#include "compat/native_peer.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <stdexcept>
#include <thread>
#include <utility>

namespace skua::test {
namespace {

void Check(skua_error error, const skua_reason& reason) {
  if (error != SKUA_OK) throw std::runtime_error(reason.text);
}

}  // namespace

NativePeer::NativePeer(Version version, const std::string& device, skua_worker_options options,
                       skua_endpoint_options place)
    : version_(version) {
  options.size = sizeof options;
  options.device = device.c_str();
  options.eager_bytes = kEagerBytes;
  if (options.linger_ms == 0) options.linger_ms = SKUA_ZERO;
  const skua_endpoint_options hooks = {
      .size = sizeof hooks,
      .address = place.address,
      .peer_event =
          [](void* self, skua_address, int up, skua_error cause) {
            if (up == 0) static_cast<NativePeer*>(self)->partings.push_back(cause);
          },
      .peer_event_user = this,
      .shard_index = place.shard_index,
      .shard_count = place.shard_count};
  skua_reason reason{};
  Check(CALL(*this, skua_worker_open, &options, &worker_, &reason), reason);
  Check(CALL(*this, skua_endpoint_open, worker_, &hooks, &endpoint_, &reason), reason);
  address_ = CALL(*this, skua_endpoint_address, endpoint_);
}

NativePeer::~NativePeer() {
  CloseEndpoint();
  CloseRegions();
  EXPECT_EQ(CALL(*this, skua_worker_close, worker_), SKUA_OK);
}

void* NativePeer::Function(std::string_view name) {
  void*& function = functions_[name];
  if (function == nullptr) function = LibraryFunction(version_, std::string(name).c_str());
  return function;
}

uint64_t NativePeer::Count(const char* name) {
  using Table = std::map<std::string, uint64_t>;
  Table table;
  const auto note = [](void* user, const char* each, uint64_t value) {
    (*static_cast<Table*>(user))[each] = value;
  };
  CALL(*this, skua_worker_statistics, worker_, note, &table);
  return table.at(name);
}

uint64_t NativePeer::Register(std::string& memory, unsigned access) {
  skua_reason reason{};
  skua_region*& region = regions_.emplace_back();
  Check(CALL(*this, skua_region_open, worker_, memory.data(), memory.size(), access, &region,
             &reason),
        reason);
  return CALL(*this, skua_region_key, region);
}

void NativePeer::CloseRegions() {
  for (skua_region* region : std::exchange(regions_, {})) CALL(*this, skua_region_close, region);
}

void NativePeer::CloseEndpoint() {
  CALL(*this, skua_endpoint_close, std::exchange(endpoint_, nullptr));
}

bool NativePeer::Poll() {
  const int work = CALL(*this, skua_worker_poll, worker_, SIZE_MAX);
  if (work < 0) throw std::runtime_error("the worker has stopped");
  for (skua_completion done{};
       CALL(*this, skua_worker_completions, worker_, &done, 1, sizeof done);) {
    completions.push_back(done);
  }
  return work > 0;
}

void PollUntil(const std::vector<NativePeer*>& peers, const std::function<bool()>& done) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(kPatienceMs);
  for (int idle_polls = 0; !done();) {
    if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error("waited in vain");
    idle_polls = std::ranges::count_if(peers, &NativePeer::Poll) == 0 ? idle_polls + 1 : 0;
    if (idle_polls > 8) std::this_thread::sleep_for(std::chrono::microseconds(20));
  }
}

void NativeTest::TearDown() {
  if (!client_ || !server_) return;
  ExpectSoundTraffic(GetParam(), std::bind_front(&NativePeer::Count, &client()),
                     std::bind_front(&NativePeer::Count, &server()));
  EXPECT_EQ(client().completions.size(), 0U) << "more completions than operations";
  EXPECT_EQ(server().completions.size(), 0U) << "more completions than operations";
}

void NativeTest::Open(const skua_worker_options& client, const skua_worker_options& server) {
  client_.emplace(GetParam().client, GetParam().Device(), client);
  server_.emplace(GetParam().server, GetParam().Device(), server);
}

void NativeTest::Start(const std::function<skua_error()>& call) {
  skua_error error = SKUA_OK;
  Until([&] { return (error = call()) != SKUA_ERROR_AGAIN; });
  if (error != SKUA_OK) throw std::runtime_error(CALL(client(), skua_describe, error));
}

skua_completion NativeTest::Next(NativePeer& peer) {
  Until([&] { return !peer.completions.empty(); });
  const skua_completion completion = peer.completions.front();
  peer.completions.pop_front();
  return completion;
}

std::map<uintptr_t, skua_error> NativeTest::Errors(NativePeer& peer, size_t count) {
  std::map<uintptr_t, skua_error> errors;
  while (errors.size() < count) {
    const skua_completion completion = Next(peer);
    EXPECT_TRUE(errors.emplace(NumberOf(completion), completion.error).second) << "ended twice";
  }
  return errors;
}

void NativeTest::ExpectSuccesses(NativePeer& peer, size_t count) {
  for (const auto& [number, error] : Errors(peer, count)) ASSERT_EQ(error, SKUA_OK) << number;
}

void NativeTest::Send(NativePeer& from, NativePeer& to, const Message& message, uintptr_t number) {
  // Every other message is gathered from two pieces.
  const size_t cut = number % 2 == 0 ? message.payload.size() : message.payload.size() / 3;
  char* const bytes = const_cast<char*>(message.payload.data());
  const std::array<iovec, 2> pieces = {{{bytes, cut}, {bytes + cut, message.payload.size() - cut}}};
  const size_t count = 1 + number % 2;
  const skua_send_options options = SendOptions(number, message.flags);
  Start([&] {
    return message.tag ? CALL(from, skua_send_tagged, from.endpoint(), to.address(), *message.tag,
                              pieces.data(), count, &options)
                       : CALL(from, skua_send, from.endpoint(), to.address(), pieces.data(), count,
                              &options);
  });
}

void NativeTest::Post(NativePeer& peer, const Message& message, std::string& room,
                      uintptr_t number) {
  room.assign(message.payload.size(), '.');
  const iovec buffer = BufferOf(room);
  const skua_receive_options options = {
      .size = sizeof options, .context = Context(number), .ignore = UINT64_MAX};
  Start([&] {
    return message.tag ? CALL(peer, skua_receive_tagged, peer.endpoint(), 0, &buffer, 1, &options)
                       : CALL(peer, skua_receive, peer.endpoint(), &buffer, 1, &options);
  });
}

void NativeTest::ExpectReceived(NativePeer& from, NativePeer& to,
                                const std::vector<Message>& messages,
                                const std::vector<std::string>& rooms, size_t first, size_t last) {
  for (size_t i = first; i < std::min(last, messages.size()); ++i) {
    const skua_completion done = Next(to);
    const uintptr_t number = NumberOf(done);
    const Message& message = messages.at(number);
    const bool has_data = (message.flags & SKUA_SEND_DATA) != 0;
    const bool sound =
        done.error == SKUA_OK && done.operation == SKUA_OPERATION_RECEIVE &&
        done.peer == from.address() && done.length == message.payload.size() &&
        done.flags ==
            ((message.tag ? SKUA_COMPLETION_TAGGED : 0) | (has_data ? SKUA_COMPLETION_DATA : 0)) &&
        (!message.tag || done.tag == *message.tag) && (!has_data || done.data == DataFor(number));
    ASSERT_TRUE(sound) << "message " << number << " of " << message.payload.size()
                       << " bytes: error " << done.error << ", length " << done.length << ", flags "
                       << done.flags << ", tag " << done.tag << ", data " << done.data;
    ASSERT_TRUE(rooms[number] == message.payload) << "the payload of message " << number;
  }
}

void NativeTest::Deliver(NativePeer& from, NativePeer& to, const std::vector<Message>& messages) {
  std::vector<std::string> rooms(messages.size());
  for (size_t i = 0; i < messages.size(); ++i) Post(to, messages[i], rooms[i], i);
  for (size_t i = 0; i < messages.size(); ++i) Send(from, to, messages[i], i);
  ExpectReceived(from, to, messages, rooms);
  ExpectSuccesses(from, Reported(messages));
}

void NativeTest::Write(uint64_t key, uint64_t offset, const std::string& bytes, uintptr_t number,
                       uint64_t flags) {
  const iovec buffer = BufferOf(bytes);
  const skua_send_options options = SendOptions(number, flags);
  Start([&] {
    return CALL(client(), skua_write, client().endpoint(), server().address(), key, offset, &buffer,
                1, &options);
  });
}

void NativeTest::Read(uint64_t key, uint64_t offset, std::string& room, uintptr_t number,
                      uint64_t flags) {
  const iovec buffer = BufferOf(room);
  const skua_send_options options = SendOptions(number, flags);
  Start([&] {
    return CALL(client(), skua_read, client().endpoint(), server().address(), key, offset, &buffer,
                1, &options);
  });
}

size_t Reported(const std::vector<Message>& messages) {
  return std::ranges::count_if(
      messages, [](const Message& message) { return (message.flags & SKUA_SEND_QUIET) == 0; });
}

INSTANTIATE_TEST_SUITE_P(Compat, NativeTest, testing::ValuesIn(Pairings()),
                         testing::PrintToStringParamName());

}  // namespace skua::test
