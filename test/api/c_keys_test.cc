// Keys in the C API.

#include <gmock/gmock.h>

#include <array>
#include <cstring>

#include "api/c_fixture.h"
#include "api/key_fixture.h"

namespace skua::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// a_ has the second key, and b_ has both.
class CKeys : public CApiTest {
 protected:
  void SetUp() override {
    CApiTest::SetUp();
    for (size_t i = 0; i < keys_.size(); ++i) {
      std::memcpy(keys_[i].bytes, KeyNumbered(i).bytes.data(), SKUA_KEY_BYTES);
    }
    skua_endpoint_close(a_);
    skua_endpoint_close(b_);
    const skua_endpoint_options client = {.size = sizeof client, .keys = &keys_[1], .key_count = 1};
    const skua_endpoint_options server = {
        .size = sizeof server,
        .peer_event =
            [](void* user, skua_address peer, int, skua_error) {
              auto& self = *static_cast<CKeys*>(user);
              self.in_hook_.push_back(skua_peer_key_id(self.b_, peer));
            },
        .peer_event_user = this,
        .keys = keys_.data(),
        .key_count = keys_.size()};
    ASSERT_EQ(skua_endpoint_open(worker_, &client, &a_, nullptr), SKUA_OK);
    ASSERT_EQ(skua_endpoint_open(worker_, &server, &b_, nullptr), SKUA_OK);
    to_b_ = skua_endpoint_address(b_);
  }

  // Leaves the completion in its queue.
  bool HasReceived() {
    bool received = false;
    const auto visit = [](void* result, const char* name, uint64_t value) {
      if (std::strcmp(name, "messages_received") == 0) *static_cast<bool*>(result) = value != 0;
    };
    return skua_worker_statistics(worker_, visit, &received) == SKUA_OK && received;
  }

  std::array<skua_secret_key, 2> keys_{};
  const uint64_t id_ = IdOf(KeyNumbered(1));
  std::vector<uint64_t> in_hook_;
};

TEST_F(CKeys, HandlersSeeTheKeyOfTheirPeer) {
  EXPECT_EQ(skua_key_id(&keys_[1]), id_);
  std::vector<uint64_t> seen;
  const auto note = [](void* user, const auto* arrival) {
    static_cast<std::vector<uint64_t>*>(user)->push_back(arrival->key_id);
  };
  ASSERT_EQ(skua_set_handler(b_, 0, note, &seen), SKUA_OK);
  ASSERT_EQ(skua_serve(b_, 0, note, &seen, nullptr), SKUA_OK);
  ASSERT_EQ(skua_request(a_, to_b_, 0, nullptr, 0, nullptr, 0, nullptr), SKUA_OK);
  ASSERT_EQ(skua_call(a_, to_b_, 0, nullptr, 0, nullptr, 0, nullptr), SKUA_OK);
  PollUntil([&] { return seen.size() == 2; });
  EXPECT_THAT(seen, ElementsAre(id_, id_));
  EXPECT_EQ(skua_peer_key_id(a_, to_b_), id_);
}

TEST_F(CKeys, TheHookAndACompletionKnowTheKeyOfAPeerThatHasGone) {
  ASSERT_EQ(skua_receive(b_, nullptr, 0, nullptr), SKUA_OK);
  ASSERT_EQ(skua_send(a_, to_b_, nullptr, 0, nullptr), SKUA_OK);
  PollUntil([&] { return HasReceived(); });
  ASSERT_EQ(skua_endpoint_set_keys(b_, keys_.data(), 1, nullptr), SKUA_OK);
  PollUntil([&] { return in_hook_.size() == 2; });
  EXPECT_THAT(in_hook_, ElementsAre(id_, id_));
  EXPECT_EQ(skua_peer_key_id(b_, skua_endpoint_address(a_)), 0U);

  skua_completion done{};
  uint64_t key_id = 0;
  ASSERT_EQ(skua_worker_completions_with_keys(worker_, &done, 1, sizeof done, &key_id), 1U);
  EXPECT_EQ(done.operation, SKUA_OPERATION_RECEIVE);
  EXPECT_EQ(done.flags, 0U);
  EXPECT_EQ(key_id, id_);
}

TEST_F(CKeys, AListThatIsHalfGivenIsRefused) {
  skua_reason reason;
  skua_endpoint* endpoint = nullptr;
  using List = std::pair<const skua_secret_key*, uint64_t>;
  for (const auto& [keys, count] :
       {List(nullptr, 1), List(keys_.data(), 0), List(keys_.data(), UINT64_MAX)}) {
    const skua_endpoint_options options = {
        .size = sizeof options, .keys = keys, .key_count = count};
    EXPECT_EQ(skua_endpoint_open(worker_, &options, &endpoint, &reason),
              SKUA_ERROR_INVALID_ARGUMENT);
    EXPECT_THAT(reason.text, HasSubstr("keys"));
    EXPECT_EQ(skua_endpoint_set_keys(a_, keys, count, &reason), SKUA_ERROR_INVALID_ARGUMENT);
  }
  EXPECT_EQ(skua_key_id(nullptr), 0U);

  ASSERT_EQ(skua_endpoint_open(worker_, nullptr, &endpoint, nullptr), SKUA_OK);
  EXPECT_EQ(skua_endpoint_set_keys(endpoint, keys_.data(), 1, &reason),
            SKUA_ERROR_INVALID_ARGUMENT);
  EXPECT_THAT(reason.text, HasSubstr("opened with no key"));
  ASSERT_EQ(skua_send(endpoint, to_b_, nullptr, 0, nullptr), SKUA_OK);
  EXPECT_EQ(Next(SKUA_OPERATION_SEND).error, SKUA_ERROR_UNAUTHENTICATED);
  skua_endpoint_close(endpoint);
}

}  // namespace
}  // namespace skua::test
