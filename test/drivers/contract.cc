#include "drivers/contract.h"

#include <algorithm>
#include <tuple>

namespace skua::test {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kGreeting = "greeting";

// Starting a far end can take seconds, so tests share it.
struct SharedRig {
  std::string name;
  std::unique_ptr<Rig> rig;
  absl::StatusOr<FarEnd> far = FarEnd();
};

SharedRig& Shared() {
  static SharedRig shared;
  return shared;
}

}  // namespace

void Contract::TearDownTestSuite() { Shared() = {}; }

void Contract::SetUp() {
  SharedRig& shared = Shared();
  if (shared.name != GetParam().name) {
    shared = {GetParam().name, GetParam().make()};
    shared.far = shared.rig->StartFarEnd();
  }
  ASSERT_TRUE(shared.far.ok()) << shared.far.status();
  auto link = rig().OpenNearEnd(owner_.environment());
  ASSERT_TRUE(link.ok()) << link.status();
  link_ = *std::move(link);
  home_ = MustBind(*link_);
  Greet(*link_, home_);
}

Rig& Contract::rig() { return *Shared().rig; }

Address Contract::far(size_t index) { return Shared().far->addresses.at(index); }

size_t Contract::largest(Address to) const {
  const link::Properties far{.max_datagram_bytes = Shared().far->max_datagram_bytes};
  return std::min(link_->properties().MaxDatagramBytes(to), far.MaxDatagramBytes(to));
}

Contract::Probe Contract::NewProbe(size_t size, size_t tail_bytes) {
  static uint64_t made = 0;
  return {Pattern(++made, size), home_, far(), tail_bytes};
}

void Contract::Poll() {
  size_t count = ReceiveInto(arrived_, *link_, rig().Now(), receive_limit_);
  if (sibling_ != nullptr) count += ReceiveInto(arrived_, *sibling_, rig().Now());
  rig().Wait(-1, count == 0 ? 50us : 0us);
}

bool Contract::PollUntil(const std::function<bool()>& done) {
  for (const base::Time deadline = rig().Now() + 20s; !done(); Poll()) {
    if (rig().Now() > deadline) return false;
  }
  return true;
}

void Contract::Greet(link::Link& link, Address from, Address to, Address source_host) {
  earlier_.emplace(kGreeting);
  base::Time next = rig().Now();
  ASSERT_TRUE(PollUntil([&] {
    if (rig().Now() >= next && SendText(link, rig().Now(), from, to, kGreeting, {}, source_host)) {
      next = rig().Now() + 50ms;
    }
    return std::ranges::any_of(arrived_, [&](const Datagram& echo) {
      return echo.port == from.port() && echo.source == to &&
             (source_host.empty() || echo.host.empty() || echo.host == source_host) &&
             echo.payload == kGreeting;
    });
  })) << "no answer from "
      << to.ToString() << " to " << from.ToString() << "\n"
      << owner_.logged;
  arrived_.clear();
}

void Contract::Send(const std::vector<Probe>& probes) {
  std::span<const Probe> rest = probes;
  ASSERT_TRUE(PollUntil([&] {
    std::vector<link::Buffer> buffers(std::min(rest.size(), link::kMaxBurst));
    buffers.resize(link_->Allocate(buffers));
    std::vector<std::string> tails(buffers.size());
    std::vector<link::Outgoing> frames;
    for (size_t i = 0; i < buffers.size(); ++i) {
      const Probe& probe = rest[i];
      const size_t head_bytes = probe.payload.size() - probe.tail_bytes;
      base::Copy(buffers[i].data, AsBytes(probe.payload).data(), head_bytes);
      tails[i] = probe.payload.substr(head_bytes);
      frames.push_back({buffers[i], probe.to, static_cast<uint32_t>(head_bytes), probe.from.port(),
                        probe.ecn_capable, false, AsBytes(tails[i]), nullptr});
      frames.back().source_host = probe.source_host;
    }
    link_->Send(rig().Now(), frames);
    for (std::string& tail : tails) std::ranges::fill(tail, '!');
    rest = rest.subspan(frames.size());
    return rest.empty();
  })) << "the link gives no buffers";
}

void Contract::ExpectEchoes(const std::vector<Probe>& probes) {
  std::set<std::tuple<std::string, uint64_t, uint16_t>> missing;
  for (const Probe& probe : probes)
    missing.emplace(probe.payload, probe.to.key(), probe.from.port());
  const bool complete = PollUntil([&] {
    for (const Datagram& echo : std::exchange(arrived_, {})) {
      if (missing.erase({echo.payload, echo.source.key(), echo.port}) != 0) {
        earlier_.insert(echo.payload);
      }
      EXPECT_TRUE(earlier_.contains(echo.payload))
          << "unexpected: " << echo.payload.size() << " bytes from " << echo.source.ToString()
          << " to port " << echo.port;
      EXPECT_FALSE(echo.congestion_mark);
    }
    return missing.empty();
  });
  ASSERT_TRUE(complete) << missing.size() << " of " << probes.size() << " missing, one of "
                        << std::get<0>(*missing.begin()).size() << " bytes\n"
                        << owner_.logged;
}

INSTANTIATE_TEST_SUITE_P(Link, Contract, testing::ValuesIn(SelectedRigs()),
                         [](const auto& test) { return test.param.name; });

}  // namespace skua::test
