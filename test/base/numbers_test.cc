#include <gtest/gtest.h>
#include <skua/address.h>

#include <array>
#include <set>

#include "base/bytes.h"
#include "base/counters.h"
#include "base/keyed_hash.h"
#include "base/random.h"
#include "base/sequence.h"

namespace skua::base {
namespace {

TEST(Sequence, OrdersAndMeasuresAcrossTheWrap) {
  using Number = Sequence<struct TestSpace>;
  for (const uint32_t start : {0U, 0x7ffffffbU, 0xfffffffbU}) {
    const Number first(start);
    Number next = first;
    for (uint32_t step = 1; step < 10; ++step) {
      EXPECT_TRUE(++next == first + step);
      EXPECT_TRUE(first < next && next > first && next - step == first);
      EXPECT_EQ(next - first, step);
      EXPECT_GT(first - next, 1U << 31U);
    }
    EXPECT_TRUE(first < first + 0x7fffffffU);
    EXPECT_TRUE(first > first + 0x80000001U);
  }
}

// The reference vectors of SipHash-2-4: the key is 00..0f and the message is 00, 01, 02 and so on.
TEST(KeyedHash, MatchesSipHash) {
  constexpr Secret kKey = {0x0706050403020100U, 0x0f0e0d0c0b0a0908U};
  EXPECT_EQ(KeyedHash(kKey, {}), 0x726fdb47dd0e0e31U);
  EXPECT_EQ(KeyedHash(kKey, {kKey[0]}), 0x93f5f5799a932462U);
  EXPECT_EQ(KeyedHash(kKey, {kKey[0], kKey[1]}), 0x3f2acc7f57c29bdbU);
}

TEST(SecretStream, ReplaysFromItsSecretAlone) {
  SecretStream stream({1, 2});
  SecretStream same({1, 2});
  SecretStream other({1, 3});
  std::set<uint64_t> seen;
  for (int i = 0; i < 100; ++i) {
    const uint64_t value = stream.Next();
    EXPECT_EQ(value, same.Next());
    seen.insert({value, other.Next()});
  }
  EXPECT_EQ(seen.size(), 200U);
}

TEST(Random, MatchesSplitMix64) {
  Random random(0);
  EXPECT_EQ(random.Next(), 0xe220a8397b1dcdafU);
  EXPECT_EQ(random.Next(), 0x6e789e6aa1b965f4U);
}

TEST(Random, ChancesComeTrueInProportion) {
  Random random(1);
  int hits = 0;
  for (int i = 0; i < 100000; ++i) {
    hits += random.Chance(0.25) ? 1 : 0;
    ASSERT_TRUE(random.Chance(1) && !random.Chance(0) && random.Below(7) < 7);
  }
  EXPECT_NEAR(hits, 25000, 600);
}

TEST(Bytes, CopyWritesExactlyItsSize) {
  std::array<std::byte, 130> from;
  for (size_t i = 0; i < from.size(); ++i) from[i] = static_cast<std::byte>(i + 1);
  for (size_t size = 0; size < 128; ++size) {
    std::array<std::byte, 130> to{};
    Copy(&to[1], &from[1], size);
    for (size_t i = 0; i < to.size(); ++i) {
      ASSERT_EQ(to[i], i >= 1 && i <= size ? from[i] : std::byte()) << size;
    }
  }
  EXPECT_EQ(Load<uint32_t>(&from[1]), 0x05040302U);
}

TEST(Address, KeepsHostAndPortApart) {
  constexpr Address kAddress = Address::FromIpv4(0xc00002ff, 65535);
  EXPECT_EQ(kAddress.ToString(), "192.0.2.255:65535");
  EXPECT_NE(Address::FromIpv4(1, 0).key(), Address::FromIpv4(0, 1).key());
  EXPECT_TRUE(Address().empty());
  EXPECT_FALSE(Address::FromIpv4(0, 1).empty());
}

TEST(Counters, EachHasItsOwnNameAndValue) {
  Counters counters;
  std::set<std::string_view> names;
  for (const CountInfo& info : CountTable()) {
    EXPECT_TRUE(names.insert(info.name).second) << info.name;
    EXPECT_EQ(info.name.find_first_not_of("abcdefghijklmnopqrstuvwxyz_"), std::string_view::npos);
    EXPECT_FALSE(info.meaning.empty());
    counters.Add(info.count);
    counters.Add(info.count, 2);
    EXPECT_EQ(counters[info.count], 3U);
  }
}

}  // namespace
}  // namespace skua::base
