// Opens, binds, uses and closes objects in random order, while allocations fail. What leaks or
// dangles is for AddressSanitizer to find; the test itself sees errors, descriptors and threads.

#include <rdma/fi_trigger.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <list>
#include <random>

#include "fabric/heap.h"
#include "fabric/rig.h"

namespace skua::test {
namespace {

class Shuffle {
 public:
  explicit Shuffle(unsigned seed) : random_(seed) {
    const Info hints = HintsForSkua();
    hints->domain_attr->name = strdup(link_.one.c_str());
    offers_ = Offer(hints.get());
    MUST(fi_fabric(offers_->fabric_attr, &fabric_, nullptr));
  }

  void Step() {
    const size_t choice = Below(100);
    if (choice < 35) return OpenOne();
    if (choice < 55) return SetUpEndpoint();
    if (choice < 80) return UseOne();
    if (!open_.empty()) Close(open_[Below(open_.size())]);
  }

  void CloseAll() {
    for (size_t before = SIZE_MAX; open_.size() < before;) {
      before = open_.size();
      std::ranges::shuffle(open_, random_);
      for (fid* const object : std::vector(open_)) Close(object);
    }
    EXPECT_EQ(open_.size(), 0U) << "objects refuse to close";
    EXPECT_EQ(fi_close(&fabric_->fid), 0);
  }

  size_t failures() const { return failures_; }

 private:
  size_t Below(size_t limit) { return random_() % limit; }

  // Null if there is none of that class.
  template <typename T = fid>
  T* Any(size_t fclass) {
    std::vector<fid_t> found;
    for (fid* const object : open_) {
      if (object->fclass == fclass) found.push_back(object);
    }
    return found.empty() ? nullptr : reinterpret_cast<T*>(found[Below(found.size())]);
  }

  // In every other call, an allocation fails if there are that many. Early ones are likelier.
  ssize_t Try(const std::function<ssize_t()>& call) {
    ssize_t result = 0;
    const uint64_t nth = Below(2) == 0 ? UINT32_MAX : 1 + Below(size_t{1} << Below(6));
    if (FailAllocation(nth, [&] { result = call(); })) {
      ++failures_;
    } else {
      EXPECT_NE(result, -FI_ENOMEM);
    }
    return result;
  }

  template <typename T>
  void Open(const std::function<int(T**)>& open) {
    T* object = nullptr;
    const ssize_t result = Try([&] { return open(&object); });
    EXPECT_EQ(result == 0, object != nullptr);
    if (object != nullptr) open_.push_back(&object->fid);
  }

  void Close(fid_t object) {
    const ssize_t result = Try([&] { return fi_close(object); });
    EXPECT_TRUE(result == 0 || result == -FI_EBUSY) << result;
    if (result == 0) std::erase(open_, object);
  }

  void OpenOne() {
    fi_info* info = offers_.get();
    for (size_t skip = Below(3); skip > 0; --skip) info = info->next;
    auto* const domain = Any<fid_domain>(FI_CLASS_DOMAIN);
    auto* const set = Below(2) == 0 ? Any<fid_wait>(FI_CLASS_WAIT) : nullptr;
    auto* const scalable = Any<fid_ep>(FI_CLASS_SEP);
    auto* const endpoint = Any<fid_ep>(FI_CLASS_EP);
    const fi_wait_obj wait = set != nullptr ? FI_WAIT_SET : FI_WAIT_FD;
    fi_eq_attr events{.wait_obj = wait, .wait_set = set};
    fi_cq_attr queue{.wait_obj = wait, .wait_set = set};
    fi_cntr_attr counter{.wait_obj = wait, .wait_set = set};
    fi_wait_attr waiting{.wait_obj = FI_WAIT_FD};
    fi_av_attr vector{};
    const size_t choice = domain == nullptr ? 0 : Below(60);
    const uint64_t key = Below(4);
    const auto among = [choice](size_t first, size_t end) {
      return first <= choice && choice < end;
    };
    if (choice == 0) {
      Open<fid_domain>([&](auto** out) { return fi_domain(fabric_, info, out, nullptr); });
    } else if (among(1, 4)) {
      fi_info* const connected = offers_->next;
      Open<fid_pep>([&](auto** out) { return fi_passive_ep(fabric_, connected, out, nullptr); });
    } else if (among(4, 8)) {
      Open<fid_eq>([&](auto** out) { return fi_eq_open(fabric_, &events, out, nullptr); });
    } else if (among(8, 10)) {
      Open<fid_wait>([&](auto** out) { return fi_wait_open(fabric_, &waiting, out); });
    } else if (among(10, 12)) {
      Open<fid_poll>([&](auto** out) { return fi_poll_open(domain, nullptr, out); });
    } else if (among(12, 17)) {
      Open<fid_av>([&](auto** out) { return fi_av_open(domain, &vector, out, nullptr); });
    } else if (among(17, 22)) {
      Open<fid_cq>([&](auto** out) { return fi_cq_open(domain, &queue, out, nullptr); });
    } else if (among(22, 25)) {
      Open<fid_cntr>([&](auto** out) { return fi_cntr_open(domain, &counter, out, nullptr); });
    } else if (among(25, 28)) {
      Open<fid_mr>([&](auto** out) {
        return fi_mr_reg(domain, memory_.data(), 8, FI_REMOTE_WRITE, 0, key, 0, out, nullptr);
      });
    } else if (among(28, 30)) {
      Open<fid_stx>([&](auto** out) { return fi_stx_context(domain, nullptr, out, nullptr); });
    } else if (among(30, 33)) {
      Open<fid_ep>([&](auto** out) { return fi_srx_context(domain, nullptr, out, nullptr); });
    } else if (among(33, 36)) {
      Open<fid_ep>([&](auto** out) { return fi_scalable_ep(domain, offers_.get(), out, nullptr); });
    } else if (among(36, 39) && scalable != nullptr) {
      Open<fid_ep>([&](auto** out) { return fi_tx_context(scalable, 0, nullptr, out, nullptr); });
    } else if (among(39, 42) && scalable != nullptr) {
      Open<fid_ep>([&](auto** out) { return fi_rx_context(scalable, 0, nullptr, out, nullptr); });
    } else if (among(42, 44) && endpoint != nullptr) {
      Open<fid_ep>([&](auto** out) { return fi_ep_alias(endpoint, out, FI_TRANSMIT); });
    } else {
      if (request_ != nullptr) info = request_.get();
      Open<fid_ep>([&](auto** out) { return fi_endpoint(domain, info, out, nullptr); });
      request_.reset();
    }
  }

  fid_ep* AnyEndpoint() {
    constexpr std::array<size_t, 6> kClasses = {FI_CLASS_EP,  FI_CLASS_EP,     FI_CLASS_EP,
                                                FI_CLASS_SEP, FI_CLASS_TX_CTX, FI_CLASS_RX_CTX};
    return Any<fid_ep>(kClasses[Below(kClasses.size())]);
  }

  void SetUpEndpoint() {
    fid_ep* const endpoint = AnyEndpoint();
    if (endpoint == nullptr) return;
    for (const size_t fclass : {FI_CLASS_AV, FI_CLASS_EQ, FI_CLASS_CQ, FI_CLASS_CNTR,
                                FI_CLASS_STX_CTX, FI_CLASS_SRX_CTX}) {
      fid* const other = Below(4) != 0 ? Any(fclass) : nullptr;
      if (other != nullptr) Try([&] { return fi_ep_bind(endpoint, other, FI_SEND | FI_RECV); });
    }
    Try([&] { return fi_enable(endpoint); });
    size_t size = sizeof name_;
    auto* const vector = Any<fid_av>(FI_CLASS_AV);
    if (Try([&] { return fi_getname(&endpoint->fid, &name_, &size); }) == 0 && vector != nullptr) {
      Try([&] { return fi_av_insert(vector, &name_, 1, nullptr, 0, nullptr); });
    }
  }

  // Leaves operations, connections and triggers open, for closes to meet.
  void UseOne() {
    fid_ep* const endpoint = AnyEndpoint();
    auto* const listener = Any<fid_pep>(FI_CLASS_PEP);
    auto* const events = Any<fid_eq>(FI_CLASS_EQ);
    auto* const counter = Any<fid_cntr>(FI_CLASS_CNTR);
    auto* const poll_set = Any<fid_poll>(FI_CLASS_POLL);
    if (endpoint == nullptr) return;
    const size_t choice = Below(8);
    const iovec buffer{memory_.data(), Below(2) == 0 ? 8 : memory_.size()};
    fi_msg message{.msg_iov = &buffer, .iov_count = 1, .addr = Below(3)};
    if (choice == 0 && listener != nullptr && events != nullptr) {
      Try([&] { return fi_pep_bind(listener, &events->fid, 0); });
      if (Try([&] { return fi_listen(listener); }) != 0) return;
      name_ = NameOf(&listener->fid);
      Try([&] { return fi_connect(endpoint, &name_, nullptr, 0); });
    } else if (choice == 1 && events != nullptr) {
      fi_eq_cm_entry entry{};
      uint32_t type = 0;
      if (fi_eq_read(events, &type, &entry, sizeof entry, 0) > 0) request_.reset(entry.info);
    } else if (choice == 2 && counter != nullptr) {
      message.context = &triggers_.emplace_back(fi_triggered_context{
          .event_type = FI_TRIGGER_THRESHOLD, .trigger = {.threshold = {counter, UINT32_MAX}}});
      Try([&] { return fi_sendmsg(endpoint, &message, FI_TRIGGER); });
    } else if (choice == 3 && counter != nullptr && poll_set != nullptr) {
      Try([&] { return fi_poll_add(poll_set, &counter->fid, 0); });
    } else if (choice == 4) {
      Try([&] { return fi_accept(endpoint, nullptr, 0); });
    } else if (choice == 5) {
      fi_recv(endpoint, memory_.data(), memory_.size(), nullptr, FI_ADDR_UNSPEC, nullptr);
    } else {
      Try([&] { return fi_sendmsg(endpoint, &message, 0); });
      if (counter != nullptr) fi_cntr_read(counter);
    }
  }

  std::mt19937 random_;
  const Link link_;
  Info offers_ = Owned(nullptr);   // FI_EP_RDM, FI_EP_MSG and FI_EP_DGRAM.
  Info request_ = Owned(nullptr);  // For the next endpoint, though its listener may have closed.
  fid_fabric* fabric_ = nullptr;
  std::vector<fid_t> open_;
  std::list<fi_triggered_context> triggers_;
  std::string memory_ = std::string(40'000, '.');
  sockaddr_in name_{};
  size_t failures_ = 0;
};

TEST(Objects, ADomainUnwindsWhicheverAllocationFails) {
  Node node(Link().one);
  const size_t descriptors = CountOwn("fd");
  fid_domain* domain = nullptr;
  int result = 0;
  const auto open = [&] { result = fi_domain(node.fabric, node.info.get(), &domain, nullptr); };
  uint64_t nth = 1;
  for (; FailAllocation(nth, open); ++nth) {
    if (result == 0) result = fi_close(&domain->fid);  // Reading a file can do without.
    ASSERT_TRUE(result == 0 || result == -FI_ENOMEM) << "allocation " << nth << ": " << result;
    ASSERT_LE(CountOwn("fd"), descriptors) << "allocation " << nth;
  }
  EXPECT_GT(nth, 10U);
  ASSERT_EQ(result, 0);
  EXPECT_EQ(fi_close(&domain->fid), 0);
}

TEST(Objects, ADomainThatRunsOutOfMemoryInAPollSaysSoAndCloses) {
  const Setting linger("FI_SKUA_LINGER_MS", "2");
  // The progress thread may take the message first, and then nothing fails.
  EXPECT_TRUE(Eventually([] {
    Pair pair;
    ExpectDelivery(pair.a, pair.b);
    IsEmpty(pair.b.receives);
    MUST(fi_inject(pair.a.endpoint, "x", 1, pair.a.peer));
    if (!FailAllocation(1, [&] { IsEmpty(pair.b.receives); })) return false;
    Entry entry{};
    EXPECT_EQ(fi_cq_sread(pair.b.receives, &entry, 1, nullptr, -1), -FI_ENOMEM);
    EXPECT_EQ(fi_cntr_wait(pair.b.OpenCounter(), 1, -1), -FI_ENOMEM);
    return true;
  }));
}

TEST(Objects, ASendWhoseAllocationFailsIsNotDeliveredAndHarmsNoOther) {
  for (const size_t size : {8, 2000}) {
    Pair pair({.queue_size = 2});
    ExpectDelivery(pair.a, pair.b);
    std::vector<std::string> accepted;
    for (unsigned seed = 0; seed < 40; ++seed) {
      std::string bytes = Payload(size, seed);
      const iovec buffer{bytes.data(), bytes.size()};
      const fi_msg message{.msg_iov = &buffer, .iov_count = 1, .addr = pair.a.peer};
      ssize_t result = 0;
      const auto send = [&] { result = fi_sendmsg(pair.a.endpoint, &message, FI_INJECT_COMPLETE); };
      // The queue of unread completions must grow for these two.
      if (seed == 8 || seed == 17) {
        EXPECT_TRUE(FailAllocation(1, send));
        EXPECT_EQ(result, -FI_ENOMEM);
      } else {
        send();
        MUST(result);
        accepted.push_back(bytes);
      }
    }
    for (const std::string& bytes : accepted) {
      std::string room(size, '.');
      Post(pair.b, room);
      Next(pair.b.receives);
      EXPECT_TRUE(room == bytes);
    }
  }
}

// --gtest_random_seed=N runs other seeds, from N on.
TEST(Objects, OpenedAndClosedAtRandomWhileAllocationsFailLeaveNothing) {
  const Setting linger("FI_SKUA_LINGER_MS", "2");
  { const Node starts_the_driver(Link().one); }
  const size_t descriptors = CountOwn("fd");
  const size_t threads = CountOwn("task");
  const unsigned first = GTEST_FLAG_GET(random_seed);
  size_t failures = 0;
  for (unsigned seed = first; seed < first + 12 && !HasFailure(); ++seed) {
    std::fprintf(stderr, "seed %u\n", seed);
    Shuffle shuffle(seed);
    for (int step = 0; step < 600; ++step) shuffle.Step();
    shuffle.CloseAll();
    failures += shuffle.failures();
    EXPECT_TRUE(Eventually([&] { return CountOwn("fd") <= descriptors; }));
    EXPECT_TRUE(Eventually([&] { return CountOwn("task") <= threads; }));
  }
  EXPECT_GT(failures, 300U);
}

}  // namespace
}  // namespace skua::test
