// A worker with one endpoint, on the C API of either version. One thread polls both sides of a
// test.

#ifndef SKUA_TEST_COMPAT_NATIVE_PEER_H_
#define SKUA_TEST_COMPAT_NATIVE_PEER_H_

#include <skua/skua.h>

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compat/pairing.h"
#include "fabric/rig.h"

// Calls a function of <skua/skua.h> in the peer's version.
#define CALL(peer, function, ...) \
  reinterpret_cast<decltype(&(function))>((peer).Function(#function))(__VA_ARGS__)

namespace skua::test {

class NativePeer {
 public:
  // It does not linger unless `options` say so.
  NativePeer(Version version, const std::string& device, skua_worker_options options,
             skua_endpoint_options place = {});
  NativePeer(const NativePeer&) = delete;
  ~NativePeer();

  void* Function(std::string_view name);
  skua_endpoint* endpoint() const { return endpoint_; }
  skua_address address() const { return address_; }
  uint64_t Count(const char* name);

  // Returns the key.
  uint64_t Register(std::string& memory, unsigned access = SKUA_ACCESS_READ | SKUA_ACCESS_WRITE);
  void CloseRegions();
  void CloseEndpoint();

  // Returns whether there was work.
  bool Poll();

  std::deque<skua_completion> completions;
  std::vector<skua_error> partings;  // Why each connection ended.

 private:
  const Version version_;
  std::map<std::string_view, void*> functions_;
  skua_worker* worker_ = nullptr;
  skua_endpoint* endpoint_ = nullptr;
  skua_address address_ = 0;
  std::vector<skua_region*> regions_;
};

// Polls the peers until `done` holds. Throws after kPatienceMs.
void PollUntil(const std::vector<NativePeer*>& peers, const std::function<bool()>& done);

struct Message {
  std::string payload;
  std::optional<uint64_t> tag;
  uint64_t flags = 0;  // SKUA_SEND_*
};

class NativeTest : public testing::TestWithParam<Pairing> {
 protected:
  void SetUp() override { Open({}, {}); }
  void TearDown() override;

  // Replaces both peers.
  void Open(const skua_worker_options& client, const skua_worker_options& server);
  NativePeer& client() { return *client_; }
  NativePeer& server() { return *server_; }

  void Until(const std::function<bool()>& done) { PollUntil({&client(), &server()}, done); }

  // Repeats the call while it says to try again, and insists that it is accepted.
  void Start(const std::function<skua_error()>& call);

  skua_completion Next(NativePeer& peer);

  // Waits for this many completions, and returns their errors by context.
  std::map<uintptr_t, skua_error> Errors(NativePeer& peer, size_t count);
  void ExpectSuccesses(NativePeer& peer, size_t count);

  // `number` is the context, and the remote data if the message has any.
  void Send(NativePeer& from, NativePeer& to, const Message& message, uintptr_t number = 0);

  // Takes any message of the same kind, so that the order of arrival decides.
  void Post(NativePeer& peer, const Message& message, std::string& room, uintptr_t number = 0);

  // Awaits a receive for each of the messages from `first` to before `last`, and checks it.
  void ExpectReceived(NativePeer& from, NativePeer& to, const std::vector<Message>& messages,
                      const std::vector<std::string>& rooms, size_t first = 0,
                      size_t last = SIZE_MAX);

  // All of that, with the receives posted first.
  void Deliver(NativePeer& from, NativePeer& to, const std::vector<Message>& messages);

  // Between the client's buffer and a region of the server's.
  void Write(uint64_t key, uint64_t offset, const std::string& bytes, uintptr_t number = 0,
             uint64_t flags = 0);
  void Read(uint64_t key, uint64_t offset, std::string& room, uintptr_t number = 0,
            uint64_t flags = 0);

 private:
  std::optional<NativePeer> client_;
  std::optional<NativePeer> server_;
};

// How many of the messages report their success.
size_t Reported(const std::vector<Message>& messages);

inline iovec BufferOf(const std::string& bytes) {
  return {const_cast<char*>(bytes.data()), bytes.size()};
}

inline uintptr_t NumberOf(const skua_completion& completion) {
  return reinterpret_cast<uintptr_t>(completion.context);
}

// Remote data in which every byte counts.
inline uint64_t DataFor(uintptr_t number) { return 0xf1e2'd3c4'b5a6'9788 + number; }

inline skua_send_options SendOptions(uintptr_t number, uint64_t flags) {
  return {sizeof(skua_send_options), Context(number), flags, DataFor(number)};
}

}  // namespace skua::test

#endif  // SKUA_TEST_COMPAT_NATIVE_PEER_H_
