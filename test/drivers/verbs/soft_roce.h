// Two verbs links, on the devices of scripts/run-in-guest --rxe.

#ifndef SKUA_TEST_DRIVERS_VERBS_SOFT_ROCE_H_
#define SKUA_TEST_DRIVERS_VERBS_SOFT_ROCE_H_

#include <gtest/gtest.h>

#include <chrono>
#include <cstdlib>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "drivers/links.h"
#include "drivers/reflector.h"
#include "worker/driver_table.h"

namespace skua::test {

class SoftRoce : public testing::Test {
 protected:
  void SetUp() override {
    if (secure_getenv("GUEST_RXE_GID") == nullptr) GTEST_SKIP() << "needs run-in-guest --rxe";
    OpenBoth();
  }

  static void Shell(const char* commands) { ASSERT_EQ(std::system(commands), 0) << commands; }

  std::unique_ptr<link::Link> Open(std::string_view device, Owner& owner) {
    auto opened = worker::OpenLink(device, owner.environment());
    EXPECT_TRUE(opened.ok()) << opened.status();
    return opened.ok() ? *std::move(opened) : nullptr;
  }

  void OpenBoth() {
    far_ = Open("verbs:rxe1", far_owner_);
    near_ = Open("verbs:rxe0", owner_);
    ASSERT_TRUE(far_ != nullptr && near_ != nullptr);
    there_ = MustBind(*far_);
    home_ = MustBind(*near_);
  }

  bool PollUntil(const std::function<bool()>& done) {
    for (const base::Time deadline = RealTime() + std::chrono::seconds(30); !done();) {
      if (RealTime() > deadline) return false;
      ReceiveInto(arrived_, *near_, RealTime());
      ReceiveInto(arrived_, *far_, RealTime());
    }
    return true;
  }

  // Repeats `text` from near to far until it arrives.
  bool Delivers(const std::string& text) {
    arrived_.clear();
    base::Time next;
    return PollUntil([&] {
      if (RealTime() > next && SendText(*near_, RealTime(), home_, there_, text)) {
        next = RealTime() + std::chrono::milliseconds(10);
      }
      return !arrived_.empty() && arrived_.back().payload == text;
    });
  }

  bool Logs(std::string_view words) {
    return PollUntil([&] { return owner_.logged.find(words) != std::string::npos; });
  }

  bool Reports(const link::Trouble& wanted) {
    link::Trouble trouble;
    return PollUntil([&] { return near_->TakeTroubles({&trouble, 1}) == 1 && trouble == wanted; });
  }

  Owner owner_;
  Owner far_owner_;
  std::unique_ptr<link::Link> near_;
  std::unique_ptr<link::Link> far_;
  Address home_;
  Address there_;
  std::vector<Datagram> arrived_;
};

}  // namespace skua::test

#endif  // SKUA_TEST_DRIVERS_VERBS_SOFT_ROCE_H_
