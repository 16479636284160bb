#include <dlfcn.h>

#include <csignal>
#include <cstring>
#include <map>

#include "emulator.h"
#include "fabric/rig.h"

namespace skua::test {
namespace {

// What fi_domain prints when it refuses.
std::string DomainComplaint() {
  const Info info = Offer(HintsForSkua().get());
  fid_fabric* fabric = nullptr;
  fid_domain* domain = nullptr;
  MUST(fi_fabric(info->fabric_attr, &fabric, nullptr));
  testing::internal::CaptureStderr();
  EXPECT_LT(fi_domain(fabric, info.get(), &domain, nullptr), 0);
  std::string complaint = testing::internal::GetCapturedStderr();
  MUST(fi_close(&fabric->fid));
  return complaint;
}

TEST(Info, ListsEachTypeOnceAndTakesItsOwnAnswersAsHints) {
  const Setting device("FI_SKUA_DEVICE", "udp:lo");
  const Info list = Offer(HintsForSkua().get());
  std::vector<fi_ep_type> types;
  for (const fi_info* info = list.get(); info != nullptr; info = info->next) {
    types.push_back(info->ep_attr->type);
    EXPECT_STREQ(info->fabric_attr->prov_name, "skua");
    EXPECT_EQ(info->mode, 0U);
    EXPECT_EQ(info->domain_attr->mr_mode, 0);
    const Info again = Offer(Owned(fi_dupinfo(info)).get());
    ASSERT_NE(again, nullptr);
    EXPECT_EQ(again->caps, info->caps);
  }
  EXPECT_TRUE((types == std::vector{FI_EP_RDM, FI_EP_MSG, FI_EP_DGRAM}));
}

TEST(Info, GivesWhatIsAskedAndNoPrimaryCapabilityBesides) {
  for (const fi_threading threading : {FI_THREAD_SAFE, FI_THREAD_DOMAIN, FI_THREAD_COMPLETION}) {
    const Info hints = HintsForSkua();
    hints->caps = FI_TAGGED | FI_SEND;
    hints->domain_attr->threading = threading;
    hints->domain_attr->data_progress = FI_PROGRESS_AUTO;
    hints->tx_attr->msg_order = FI_ORDER_WAW;
    const Info info = Offer(hints.get());
    ASSERT_NE(info, nullptr);
    EXPECT_EQ(info->caps, hints->caps | FI_LOCAL_COMM | FI_REMOTE_COMM);
    EXPECT_EQ(info->domain_attr->threading, threading);
    EXPECT_EQ(info->domain_attr->data_progress, FI_PROGRESS_AUTO);
    EXPECT_NE(info->tx_attr->msg_order & FI_ORDER_WAW, 0U);
  }
}

TEST(Info, DeclinesWhatIsNotOffered) {
  const std::map<std::string, void (*)(fi_info&)> wishes = {
      {"device memory", [](fi_info& hints) { hints.caps = FI_MSG | FI_HMEM; }},
      {"collectives", [](fi_info& hints) { hints.caps = FI_COLLECTIVE; }},
      {"multicast", [](fi_info& hints) { hints.caps = FI_MSG | FI_MULTICAST; }},
      {"durable writes", [](fi_info& hints) { hints.tx_attr->op_flags = FI_COMMIT_COMPLETE; }},
      {"no threading", [](fi_info& hints) { hints.domain_attr->threading = fi_threading(7); }},
      {"no vector", [](fi_info& hints) { hints.domain_attr->av_type = fi_av_type(3); }},
      {"another's protocol", [](fi_info& hints) { hints.ep_attr->protocol = FI_PROTO_SHM; }},
      {"InfiniBand names", [](fi_info& hints) { hints.addr_format = FI_SOCKADDR_IB; }},
      {"long injects", [](fi_info& hints) { hints.tx_attr->inject_size = 4097; }},
      {"remote vectors", [](fi_info& hints) { hints.tx_attr->rma_iov_limit = 2; }},
      {"ordered completions", [](fi_info& hints) { hints.rx_attr->comp_order = kOrderStrict; }},
      {"many contexts", [](fi_info& hints) { hints.ep_attr->rx_ctx_cnt = 257; }},
      {"a foreign domain", [](fi_info& hints) { hints.domain_attr->name = strdup("mlx5_0"); }},
  };
  for (const auto& [name, wish] : wishes) {
    const Info hints = HintsForSkua();
    wish(*hints);
    EXPECT_EQ(Offer(hints.get()), nullptr) << name;
  }
}

TEST(Info, HasNoUtilityProviderOnTopUnlessTheSettingAllows) {
  for (const char* const layered : {"skua;ofi_rxd", "skua;ofi_rxm"}) {
    const Info hints = Owned(fi_allocinfo());
    hints->fabric_attr->prov_name = strdup(layered);
    hints->caps = FI_TAGGED;
    hints->mode = FI_CONTEXT;
    EXPECT_EQ(Offer(hints.get()), nullptr) << layered;
    const Setting allowed("FI_SKUA_LAYERING", "1");
    const Info info = Offer(hints.get());
    ASSERT_NE(info, nullptr) << layered;
    EXPECT_STREQ(info->fabric_attr->prov_name, layered);
  }
}

// The exit status has a bit for each thing that changed.
[[noreturn]] void AskInAFreshProcess() {
  const Setting device("FI_SKUA_DEVICE", "pci:0000:3b:00.0,ip=10.0.0.1/24");
  const size_t threads = CountOwn("task");
  const auto handlers = [] {
    std::vector<void (*)(int)> all;
    for (int signal = 1; signal < SIGRTMIN; ++signal) {
      struct sigaction action {};
      sigaction(signal, nullptr, &action);
      all.push_back(action.sa_handler);
    }
    return all;
  };
  const auto before = handlers();
  const bool offered = Offer(HintsForSkua().get()) != nullptr;
  const bool has_dpdk = dlopen("librte_eal.so", RTLD_NOW | RTLD_NOLOAD) != nullptr;
  _exit((offered ? 0 : 1) | (CountOwn("task") == threads ? 0 : 2) | (has_dpdk ? 4 : 0) |
        (handlers() == before ? 0 : 8));
}

TEST(Info, StartsNothingAndPrintsNothing) {
  if (IsEmulated()) GTEST_SKIP() << kEmulatorCannotExec;
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(AskInAFreshProcess(), testing::ExitedWithCode(0), testing::Eq(std::string()));
}

TEST(Settings, AWrongOneIsNamedWithItsValidForms) {
  struct Case {
    const char* name;
    const char* value;
    const char* expected;
  };
  for (const Case& wrong : std::initializer_list<Case>{
           {"FI_SKUA_PEER_TIMEOUT_MS", "10s", "TIMEOUT_MS=10s is not valid: give a whole number"},
           {"FI_SKUA_PEER_TIMEOUT_MS", "0", "must be from 1 to"},
           {"FI_SKUA_KEEPALIVE_MS", "-1", "KEEPALIVE_MS=-1 is not valid: give a whole number"},
           {"FI_SKUA_EAGER_BYTES", "2MiB", "up to 1048576, bare or with KiB"},
           {"FI_SKUA_COALESCE", "maybe", "0, off, no or false"},
           {"FI_SKUA_DEVICE", "ethernet:0", "memif:"},
           {"FI_SKUA_DEVICE", "udp:nonesuch", "nonesuch"},
           {"FI_SKUA_DEVICE", "udp;udp", "the rank is unknown"}}) {
    const Setting setting(wrong.name, wrong.value);
    const std::string complaint = DomainComplaint();
    EXPECT_NE(complaint.find(wrong.expected), std::string::npos) << complaint;
  }
}

TEST(Settings, EachLocalRankTakesItsOwnDevice) {
  const Setting devices("FI_SKUA_DEVICE", "udp; udp:lo");
  const Setting rank("MPI_LOCALRANKID", "1");
  EXPECT_STREQ(Offer(HintsForSkua().get())->domain_attr->name, "udp:lo");
  const Setting beyond("MPI_LOCALRANKID", "2");
  EXPECT_NE(DomainComplaint().find("list more devices"), std::string::npos);
}

}  // namespace
}  // namespace skua::test
