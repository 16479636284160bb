// How key_file= and auth_key choose an endpoint's key, and what is refused.

#include <dlfcn.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <fstream>

#include "fabric/key_rig.h"

namespace skua::test {
namespace {

using testing::HasSubstr;
using testing::Not;

int TryDomain(Node& node, const Info& info) {
  fid_domain* domain = nullptr;
  const int result = fi_domain(node.fabric, info.get(), &domain, nullptr);
  return result == 0 ? fi_close(&domain->fid) : result;
}

int TryEndpoint(Node& node, const Info& info) {
  fid_ep* endpoint = nullptr;
  const int result = fi_endpoint(node.domain, info.get(), &endpoint, nullptr);
  return result == 0 ? fi_close(&endpoint->fid) : result;
}

int TryListener(Node& node, const Info& info) {
  fid_pep* listener = nullptr;
  const int result = fi_passive_ep(node.fabric, info.get(), &listener, nullptr);
  return result == 0 ? fi_close(&listener->fid) : result;
}

int TryOffer(const Info& hints) { return Offer(hints.get()) != nullptr ? 0 : -FI_ENODATA; }

int TryRegion(Node& node, std::string key, uint64_t access = FI_REMOTE_WRITE) {
  uint64_t word = 0;
  const iovec memory{&word, sizeof word};
  const fi_mr_attr attributes{
      .mr_iov = &memory,
      .iov_count = 1,
      .access = access,
      .requested_key = 99,
      .auth_key_size = key.size(),
      .auth_key = key.empty() ? nullptr : reinterpret_cast<uint8_t*>(key.data())};
  fid_mr* region = nullptr;
  const int result = fi_mr_regattr(node.domain, &attributes, 0, &region);
  return result == 0 ? fi_close(&region->fid) : result;
}

// The other end has that key and no other, so nothing else would be delivered.
void ExpectKey(char letter, Node& node, fid_ep* endpoint) {
  Node other("udp:lo", Keyed(letter));
  other.endpoint = other.StartEndpoint();
  node.endpoint = endpoint;
  node.peer = node.Insert(other.endpoint);
  ExpectDelivery(node, other);
}

TEST(KeyFiles, OfTheSettingReachEveryDomainThatNamesNone) {
  const KeyFile file("A");
  const KeyFile own("B");
  const Setting rank("OMPI_COMM_WORLD_LOCAL_RANK", "1");
  for (const std::string& value : {file.device(), own.device() + ";" + file.device()}) {
    const Setting device("FI_SKUA_DEVICE", value);
    for (const std::string& name :
         {std::string("udp:lo"), std::string("udp:lo,seed=1"), file.device()}) {
      Node node(name);
      EXPECT_EQ(node.info->domain_attr->name, name);
      ExpectKey('A', node, node.StartEndpoint());
    }
    Node unnamed("", {.adjust = [](fi_info& hints) {
                   free(std::exchange(hints.domain_attr->name, nullptr));
                 }});
    ExpectKey('A', unnamed, unnamed.StartEndpoint());
    Node with_its_own(own.device());
    ExpectKey('B', with_its_own, with_its_own.StartEndpoint());
  }
}

TEST(KeyFiles, ThatAreWronglyNamedFailEvenADomainWithAnotherDevice) {
  Node node("udp:lo");
  const KeyFile file("A");
  const Setting rank("OMPI_COMM_WORLD_LOCAL_RANK", "0");
  const std::vector<std::pair<std::string, std::string>> slips = {
      {"udp:lo;" + file.device(), "only some have key_file="},
      {"udp:lo,keyfile=" + file.path(), "DEVICE,key_file=PATH"},
      {"udp:lo key_file=" + file.path(), "DEVICE,key_file=PATH"},
      {"udp:lo,key_file=", "is not key=value"},
      {"key_file=" + file.path(), "unknown kind"}};
  for (const auto& [value, words] : slips) {
    const Setting device("FI_SKUA_DEVICE", value);
    ExpectRefusal(FI_EINVAL, words, [&] { return TryDomain(node, node.info); });
    ExpectRefusal(FI_EINVAL, words, [&] { return TryListener(node, node.info); });
  }
}

TEST(KeyFiles, ThatAreBadOrReadableAreToldOfWithNoKeyShown) {
  Node node("udp:lo");
  const KeyFile file("A");
  const Setting device("FI_SKUA_DEVICE", file.device());
  EXPECT_EQ(Said([&] { MUST(TryDomain(node, node.info)); }), "");
  chmod(file.path().c_str(), 0644);
  EXPECT_THAT(Said([&] { MUST(TryDomain(node, node.info)); }), HasSubstr("other users can read"));
  std::ofstream(file.path(), std::ios::app) << KeyDigits('B').substr(1) << '\n';
  const std::string said = Said([&] { EXPECT_EQ(TryDomain(node, node.info), -FI_EINVAL); });
  EXPECT_THAT(said, HasSubstr(file.path() + ", line 2"));
  EXPECT_THAT(said, Not(HasSubstr(KeyDigits('B').substr(1, 8))));
  unlink(file.path().c_str());
  ExpectRefusal(FI_ENODEV, file.path(), [&] { return TryDomain(node, node.info); });
}

TEST(Datagrams, AreNeitherOfferedNorOpenedWithAKey) {
  const KeyFile file("A");
  Node clear("udp:lo", {.type = FI_EP_DGRAM});
  Node by_file(file.device());
  Node by_domain("udp:lo", Keyed('A'));
  const auto expect_no_offer = [](const std::function<void(fi_info&)>& adjust) {
    const Info hints = HintsForSkua();
    adjust(*hints);
    const Info offers = Offer(hints.get());
    ASSERT_NE(offers, nullptr);
    for (const fi_info* each = offers.get(); each != nullptr; each = each->next) {
      EXPECT_NE(each->ep_attr->type, FI_EP_DGRAM);
    }
    hints->ep_attr->type = FI_EP_DGRAM;
    ExpectRefusal(FI_ENODATA, "sends clear text", [&] { return TryOffer(hints); });
  };
  expect_no_offer([&](fi_info& hints) { hints.domain_attr->name = strdup(file.device().c_str()); });
  expect_no_offer([](fi_info& hints) { SetAuthKey(hints.domain_attr, KeyBytes('A')); });
  expect_no_offer([](fi_info& hints) { SetAuthKey(hints.ep_attr, KeyBytes('A')); });
  for (Node* node : {&by_file, &by_domain}) {
    ExpectRefusal(FI_ENODEV, "sends clear text", [&] { return TryEndpoint(*node, clear.info); });
  }
  ExpectRefusal(FI_ENODEV, "sends clear text",
                [&] { return TryEndpoint(clear, WithKey(clear.info, 'A')); });
  const Setting device("FI_SKUA_DEVICE", file.device());
  expect_no_offer([](fi_info&) {});
  expect_no_offer([](fi_info& hints) { hints.domain_attr->name = strdup("udp:lo"); });
}

TEST(AuthKeys, ComeBackInEveryOfferAndAreNeverPrinted) {
  const Info hints = HintsForSkua();
  SetAuthKey(hints->domain_attr, KeyBytes('A'));
  SetAuthKey(hints->ep_attr, std::string(32, 'Q'));
  const Info offers = Offer(hints.get());
  ASSERT_NE(offers, nullptr);
  const auto key_in = [](const auto* attributes) {
    return std::string(attributes->auth_key, attributes->auth_key + attributes->auth_key_size);
  };
  for (const fi_info* each = offers.get(); each != nullptr; each = each->next) {
    EXPECT_EQ(key_in(each->domain_attr), KeyBytes('A'));
    EXPECT_EQ(key_in(each->ep_attr), std::string(32, 'Q'));
    EXPECT_THAT(fi_tostr(each, FI_TYPE_INFO), Not(testing::ContainsRegex("QQQQ|51515151")));
  }
  const KeyFile file("A");
  const Node by_file(file.device());
  EXPECT_EQ(by_file.info->domain_attr->auth_key, nullptr);
  EXPECT_EQ(by_file.info->ep_attr->auth_key_size, 0U);
}

// The end of the key below, since free() overwrites the start of a block.
bool HeapHasKey() {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (!line.ends_with("[heap]")) continue;
    const auto* const start = static_cast<const char*>(Context(std::stoul(line, nullptr, 16)));
    const auto* const end =
        static_cast<const char*>(Context(std::stoul(line.substr(line.find('-') + 1), nullptr, 16)));
    const std::string_view heap(start, std::min<const char*>(end, static_cast<char*>(sbrk(0))));
    if (heap.find("end of this key!") != std::string_view::npos) return true;
  }
  return false;
}

TEST(AuthKeys, AreNotLeftInTheHeap) {
  Node node("udp:lo", {.type = FI_EP_MSG});
  const auto give_key = [](auto* part) {
    SetAuthKey(part, Payload(32));
    std::memcpy(part->auth_key + 16, "end of this key!", 16);
  };
  give_key(node.info->domain_attr);
  give_key(node.info->ep_attr);
  if (!HeapHasKey()) return;  // A sanitizer has a heap of its own.
  MUST(fi_domain(node.fabric, node.info.get(), &node.domain, nullptr));
  node.Keep(node.domain);
  NameOf(&node.OpenBareEndpoint()->fid);
  MUST(TryListener(node, node.info));
  explicit_bzero(node.info->domain_attr->auth_key, 32);
  explicit_bzero(node.info->ep_attr->auth_key, 32);
  EXPECT_FALSE(HeapHasKey());
}

TEST(AuthKeys, OfAnEndpointOverrideTheDomainsWhichOverrideTheFile) {
  const KeyFile file("A");
  Node by_file(file.device());
  Node by_domain(file.device(), Keyed('B'));
  Node clear("udp:lo");
  ExpectKey('A', by_file, by_file.StartEndpoint());
  ExpectKey('B', by_domain, by_domain.StartEndpoint());
  ExpectKey('B', by_domain, by_domain.StartEndpoint(clear.info.get()));
  for (Node* node : {&by_file, &by_domain, &clear}) {
    ExpectKey('C', *node, node->StartEndpoint(WithKey(node->info, 'C').get()));
  }
  // A default that came too late for fi_domain.
  ExpectKey('B', clear, clear.StartEndpoint(by_domain.info.get()));
  SetAuthKey(clear.info->domain_attr, KeyBytes('C'));
  ExpectRefusal(FI_EKEYREJECTED, "in ep_attr", [&] { return TryEndpoint(by_domain, clear.info); });
}

TEST(AuthKeys, ServeAScalableEndpoint) {
  Node node("udp:lo");
  fid_ep* scalable = nullptr;
  MUST(fi_scalable_ep(node.domain, WithKey(node.info, 'A').get(), &scalable, nullptr));
  MUST(fi_scalable_ep_bind(node.Keep(scalable), &node.vector->fid, 0));
  ExpectKey('A', node, node.StartContext(scalable, 0, FI_TRANSMIT, node.sends));
}

TEST(AuthKeys, OfAnyOtherSizeAreRefusedEverywhere) {
  Node node("udp:lo", {.type = FI_EP_MSG});
  const auto expect_refusals = [&](const std::string& words, bool as_hint, const auto& spoil) {
    for (const bool of_domain : {false, true}) {
      const Info info = Owned(fi_dupinfo(node.info.get()));
      of_domain ? spoil(info->domain_attr) : spoil(info->ep_attr);
      as_hint ? ExpectRefusal(FI_ENODATA, words, [&] { return TryOffer(info); })
              : void(MUST(TryOffer(info)));
      ExpectRefusal(FI_EINVAL, words, [&] { return TryDomain(node, info); });
      ExpectRefusal(FI_EINVAL, words, [&] { return TryEndpoint(node, info); });
      ExpectRefusal(FI_EINVAL, words, [&] { return TryListener(node, info); });
    }
  };
  for (const size_t size : {4, 31, 33, 64}) {
    expect_refusals("must be 32", true, [size](auto* part) { SetAuthKey(part, Payload(size)); });
    ExpectRefusal(FI_EINVAL, "must be 32", [&] { return TryRegion(node, Payload(size)); });
  }
  expect_refusals("must be 32", true, [](auto* part) {
    SetAuthKey(part, KeyBytes('A'));
    part->auth_key_size = 0;
  });
  expect_refusals("is null", false, [](auto* part) { part->auth_key_size = 32; });
  expect_refusals("FI_AV_AUTH_KEY", true, [](auto* part) { part->auth_key_size = SIZE_MAX; });
}

TEST(AuthKeys, AreNotSeveralForOneEndpoint) {
  if (fi_version() < FI_VERSION(1, 20)) return;
  // The headers may be older than the library. These are its newest calls, which know the field.
  const auto copy = reinterpret_cast<decltype(&fi_dupinfo)>(dlsym(RTLD_DEFAULT, "fi_dupinfo"));
  const auto ask = reinterpret_cast<decltype(&fi_getinfo)>(dlsym(RTLD_DEFAULT, "fi_getinfo"));
  const Info hints = Owned(copy(nullptr));
  hints->fabric_attr->prov_name = strdup("skua");
  const size_t two = 2;
  std::memcpy(reinterpret_cast<char*>(&hints->domain_attr->tclass) + sizeof two, &two, sizeof two);
  fi_info* found = nullptr;
  ExpectRefusal(FI_ENODATA, "max_ep_auth_key",
                [&] { return ask(fi_version(), nullptr, nullptr, 0, hints.get(), &found); });
}

TEST(AuthKeys, OfARegionKeepItFromEndpointsWithAnother) {
  const std::string cure = "open a domain for each key";
  Node node("udp:lo", Keyed('A'));
  uint64_t word = 0;
  fid_mr* const region = node.Register(&word, sizeof word);
  MUST(TryEndpoint(node, node.info));
  ExpectRefusal(FI_EKEYREJECTED, cure, [&] { return TryEndpoint(node, WithKey(node.info, 'B')); });
  MUST(node.Close(&region->fid));

  fid_ep* const other = node.StartEndpoint(WithKey(node.info, 'B').get());
  EXPECT_EQ(TryRegion(node, KeyBytes('B')), 0);
  EXPECT_EQ(TryRegion(node, "", FI_SEND), 0);
  ExpectRefusal(FI_EKEYREJECTED, cure, [&] { return TryRegion(node, ""); });
  ExpectRefusal(FI_EKEYREJECTED, cure, [&] { return TryRegion(node, KeyBytes('C')); });
  MUST(node.Close(other));
  EXPECT_EQ(TryRegion(node, ""), 0);

  Node clear("udp:lo");
  clear.StartEndpoint();
  ExpectRefusal(FI_EKEYREJECTED, cure, [&] { return TryRegion(clear, KeyBytes('A')); });
}

}  // namespace
}  // namespace skua::test
