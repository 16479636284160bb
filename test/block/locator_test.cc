// How an initiator finds its target again, with a resolver that the test controls.

#include <cerrno>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "block/initiator/initiator.h"
#include "block/rig.h"

namespace skua::block::test {
namespace {

constexpr Settings kSettings = {.peer_timeout = milliseconds(300), .linger = milliseconds(1)};

// Shared with the look-up's thread, which may outlive the test.
class Directory {
 public:
  // With no answer, a look-up waits for one.
  void Set(std::optional<NameLookup::Answer> answer) {
    const std::lock_guard lock(mutex_);
    answer_ = std::move(answer);
    changed_.notify_all();
  }

  NameLookup::Answer Get() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return answer_.has_value(); });
    return *answer_;
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<NameLookup::Answer> answer_;
};

class LocatorTest : public testing::Test {
 protected:
  LocatorTest() { ours_.is_instant = other_.is_instant = true; }
  ~LocatorTest() override {
    directory_->Set(absl::CancelledError("the test is over"));
    if (initiator_ != nullptr) initiator_->Close();
    for (const auto& [key, target] : targets_) Close(target);
  }

  static void Close(skua_blk_target* target) {
    while (skua_blk_target_close(target) == SKUA_ERROR_BUSY) skua_blk_target_poll(target);
  }

  Address Serve(Disk& disk, Address address = Address::FromIpv4(0x7f000001, 0)) {
    const std::string listen = address.ToString();
    const skua_blk_target_options options = {sizeof options, listen.c_str(), "udp:lo"};
    skua_blk_target* target = nullptr;
    EXPECT_EQ(skua_blk_target_open(&options, &target, nullptr), SKUA_OK);
    EXPECT_EQ(skua_blk_target_add(target, &disk.options, nullptr), SKUA_OK);
    const auto port = static_cast<uint16_t>(skua_blk_target_address(target));
    targets_[port] = target;
    return address.WithPort(port);
  }

  void Stop(Address address) { Close(targets_.extract(address.port()).mapped()); }
  void Name(std::vector<Address> addresses) { directory_->Set(std::move(addresses)); }

  // Flushes the volume that the test began with.
  Reply Flush(Clock::duration patience = std::chrono::seconds(30)) {
    if (initiator_ == nullptr) {
      Worker worker = *Worker::Open({.device = "udp:lo", .settings = kSettings});
      Endpoint endpoint = *worker.OpenEndpoint();
      initiator_ = std::make_unique<Initiator>(
          std::move(worker), std::move(endpoint),
          TargetName{"store:7000", {}, [directory = directory_] { return directory->Get(); }},
          kSettings.peer_timeout, patience);
    }
    OpenVolume volume = {initiator_->session().OpenLane({.id = ours_.options.id})};
    Reply reply;
    initiator_->Submit(volume, {.operation = SKUA_BLK_FLUSH, .done = Reply::Take, .user = &reply});
    while (!reply.has_ended) {
      for (const auto& [port, target] : targets_) skua_blk_target_poll(target);
      if (initiator_->Poll() == 0) std::this_thread::sleep_for(milliseconds(1));
    }
    initiator_->PrepareSleep();  // Acknowledges the answer.
    return reply;
  }

  std::shared_ptr<Directory> directory_ = std::make_shared<Directory>();
  Disk ours_{"ours", 1};
  Disk other_{"other", 1};
  std::map<uint16_t, skua_blk_target*> targets_;
  std::unique_ptr<Initiator> initiator_;
};

TEST_F(LocatorTest, ItFollowsTheName) {
  const Address first = Serve(ours_);
  const Address second = Serve(ours_);
  Name({first});
  ASSERT_EQ(Flush().error, 0);
  Stop(first);
  Name({second});
  EXPECT_EQ(Flush().error, 0);
  EXPECT_EQ(initiator_->target(), second);
}

TEST_F(LocatorTest, ItTriesEveryAddress) {
  const std::vector addresses = {Serve(ours_), Serve(other_), Serve(ours_)};
  Stop(addresses[0]);
  Name(addresses);
  EXPECT_EQ(Flush().error, 0);
  EXPECT_EQ(initiator_->target(), addresses[2]);
}

TEST_F(LocatorTest, AnotherVolumeUnderTheNameIsRefused) {
  Name({Serve(other_), Serve(other_)});
  EXPECT_EQ(Flush().error, ESTALE);
}

TEST_F(LocatorTest, AnotherVolumeAtTheOldAddressIsLeft) {
  const Address first = Serve(ours_);
  const Address second = Serve(ours_);
  Name({first});
  ASSERT_EQ(Flush().error, 0);
  Stop(first);
  Serve(other_, first);
  Name({second});
  EXPECT_EQ(Flush().error, 0);
}

TEST_F(LocatorTest, TheLastAddressServesWhileTheResolverFailsOrHangs) {
  const Address address = Serve(ours_);
  Name({address});
  ASSERT_EQ(Flush().error, 0);
  for (const auto& answer : {std::optional<NameLookup::Answer>(absl::NotFoundError("gone")), {}}) {
    directory_->Set(answer);
    Stop(address);
    Serve(ours_, address);
    EXPECT_EQ(Flush().error, 0);
  }
}

TEST_F(LocatorTest, AFailureSaysWhatTheResolverDid) {
  EXPECT_EQ(Flush({}).text, "a flush failed: the resolver has not answered for store:7000");
  directory_->Set(absl::NotFoundError("no such name"));
  EXPECT_EQ(Flush({}).text, "a flush failed: no such name");
  Name({Serve(ours_)});
  EXPECT_EQ(Flush().error, 0);
}

}  // namespace
}  // namespace skua::block::test
