// test/noise checks the handshake against another implementation.

#include <gtest/gtest.h>
#include <openssl/err.h>

#include <cstddef>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "base/random.h"
#include "crypto/keyring.h"
#include "crypto/noise.h"
#include "crypto/suite.h"

namespace skua::crypto {
namespace {

using Buffer = std::vector<std::byte>;

Buffer RandomBytes(size_t size, base::Random& random) {
  Buffer bytes(size);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random.Next());
  return bytes;
}

SecretKey KeyNumber(uint64_t seed) {
  base::Random random(seed);
  return {base::Load<Digest>(RandomBytes(kKeyBytes, random).data())};
}

std::string Hex(base::Bytes bytes) {
  return absl::BytesToHexString({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

template <typename Gcm>
class BothCiphers : public testing::Test {
 protected:
  typename Gcm::Library library_;
};
#if defined(__x86_64__)
using Ciphers = testing::Types<OpensslGcm, IpsecGcm>;
#else
using Ciphers = testing::Types<OpensslGcm>;
#endif
TYPED_TEST_SUITE(BothCiphers, Ciphers);

// Test cases 13 and 14 of McGrew and Viega's specification of GCM.
TYPED_TEST(BothCiphers, GiveThePublishedAnswers) {
  TypeParam cipher(this->library_, SecretKey());
  Buffer sealed(kTagBytes);
  cipher.Seal(0, {}, {}, sealed.data());
  EXPECT_EQ(Hex(sealed), "530f8afbc74536b9a963b4f1c4cb738b");
  sealed.resize(16 + kTagBytes);
  cipher.Seal(0, {}, {Buffer(16)}, sealed.data());
  EXPECT_EQ(Hex(sealed), "cea7403d4d606b6e074ec5d3baf39d18d0d1c8a799996bf0265b98b5d48ab919");
}

TYPED_TEST(BothCiphers, RefuseAnyFlippedBit) {
  base::Random random(1);
  TypeParam cipher(this->library_, KeyNumber(1));
  constexpr size_t kAssociated = 16;
  constexpr size_t kBody = 37;
  Buffer packet = RandomBytes(kAssociated + kBody + kTagBytes, random);
  const base::Bytes associated = std::span(packet).first(kAssociated);
  const base::Bytes sealed = std::span(packet).subspan(kAssociated);
  cipher.Seal(7, associated, {sealed.first(kBody)}, &packet[kAssociated]);
  Buffer clear(kBody);
  for (size_t bit = 0; bit < 8 * packet.size(); ++bit) {
    packet[bit / 8] ^= std::byte{1} << bit % 8;
    EXPECT_FALSE(cipher.Open(7, associated, sealed, clear.data())) << bit;
    packet[bit / 8] ^= std::byte{1} << bit % 8;
    EXPECT_FALSE(cipher.Open(7 ^ uint64_t{1} << bit % 64, associated, sealed, clear.data())) << bit;
  }
  EXPECT_TRUE(cipher.Open(7, associated, sealed, clear.data()));
  EXPECT_EQ(ERR_peek_error(), 0U);
}

TEST(Ciphers, AgreeOnEverySizeAndSplit) {
  if (std::is_same_v<PacketGcm, OpensslGcm>) GTEST_SKIP() << "this processor has only OpenSSL's";
  const Suite suite;
  base::Random random(2);
  for (size_t round = 0; round < 2400; ++round) {
    const size_t size = round < 2200 ? round : random.Below(65'000);
    const SecretKey key = KeyNumber(round);
    const uint64_t count = random.Next() >> random.Below(64);
    const Buffer associated = RandomBytes(random.Chance(0.8) ? 16 : random.Below(70), random);
    const Buffer clear = RandomBytes(size, random);
    const size_t head = random.Chance(0.5) ? size : random.Below(size + 1);
    const auto seal = [&](auto& cipher) {
      Buffer sealed(clear.begin(), clear.begin() + static_cast<ptrdiff_t>(head));
      sealed.resize(size + kTagBytes);
      cipher.Seal(count, associated, {{sealed.data(), head}, std::span(clear).subspan(head)},
                  sealed.data());
      return sealed;
    };
    OpensslGcm one(suite.handshake_gcm, key);
    PacketGcm other(suite.packet_gcm, key);
    const Buffer sealed = seal(one);
    ASSERT_EQ(seal(other), sealed) << size << " bytes, split at " << head;
    const auto opens = [&](auto& cipher) {
      Buffer opened(size);
      return cipher.Open(count, associated, sealed, opened.data()) && opened == clear;
    };
    ASSERT_TRUE(opens(one) && opens(other)) << size;
  }
}

TEST(Ciphers, TheNextKeyIsNoisesRekey) {
  const Suite suite;
  Buffer sealed(kKeyBytes + kTagBytes);
  OpensslGcm(suite.handshake_gcm, KeyNumber(3))
      .Seal(UINT64_MAX, {}, {Buffer(kKeyBytes)}, sealed.data());
  EXPECT_EQ(Hex(suite.NextKey(KeyNumber(3)).bytes), Hex(std::span(sealed).first(kKeyBytes)));
}

class Noise : public testing::Test {
 protected:
  std::optional<NoiseResponse> Answer(uint64_t key, size_t prologue, const NoiseMessage& message) {
    return Respond({suite_, KeyNumber(key), Buffer(prologue)}, message, KeyNumber(11), 22);
  }

  Suite suite_;
  const NoiseInitiator initiator_{{suite_, KeyNumber(1), Buffer(5)}, KeyNumber(10), 21};
};

TEST_F(Noise, GivesBothSidesTheSameKeysAndOneForEachDirection) {
  const NoiseResponse response = Answer(1, 5, initiator_.message()).value_or(NoiseResponse());
  NoiseMessage damaged = response.answer;
  damaged.back() ^= std::byte{1};
  EXPECT_FALSE(initiator_.Finish(damaged));
  const Agreement ours = initiator_.Finish(response.answer).value_or(Agreement());
  EXPECT_EQ(ours.send.bytes, response.agreement.receive.bytes);
  EXPECT_EQ(ours.receive.bytes, response.agreement.send.bytes);
  EXPECT_NE(ours.send.bytes, ours.receive.bytes);
  EXPECT_EQ(ours.binding, response.agreement.binding);
  EXPECT_EQ(ours.peers_payload, 22U);
  EXPECT_EQ(response.agreement.peers_payload, 21U);
}

TEST_F(Noise, RefusesAnotherKeyOrPrologue) {
  EXPECT_FALSE(Answer(2, 5, initiator_.message()));
  EXPECT_FALSE(Answer(1, 6, initiator_.message()));
}

TEST_F(Noise, RefusesAPointOfSmallOrderAndLeavesNoErrorBehind) {
  Transcript transcript(suite_, KeyNumber(1), Buffer(5));
  transcript.MixEphemeral({});
  EXPECT_FALSE(Answer(1, 5, transcript.Seal({}, 0)));
  EXPECT_EQ(ERR_peek_error(), 0U);
}

TEST(Keyring, KeepsTheOrderCountsARepeatOnceAndHasLimits) {
  const std::vector keys = {KeyNumber(2), KeyNumber(1), KeyNumber(2)};
  const SharedKeyring ring = Keyring::Make(keys).value();
  Hash hash;
  ASSERT_EQ(ring->keys().size(), 2U);
  EXPECT_EQ(ring->first().id, Key::From(keys[0], hash).id);
  EXPECT_EQ(ring->Find(Key::From(keys[1], hash).id), &ring->keys()[1]);
  EXPECT_EQ(ring->Find(Key::From(KeyNumber(3), hash).id), nullptr);
  EXPECT_FALSE(Keyring::Make({}).ok());
  EXPECT_FALSE(Keyring::Make(std::vector<SecretKey>(kMaxKeys + 1)).ok());
}

}  // namespace
}  // namespace skua::crypto
