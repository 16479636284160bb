// How an initiator finds its target again, with a resolver that the test controls.

#include <gtest/gtest.h>

#include <condition_variable>
#include <list>
#include <mutex>

#include "blk/initiator.h"
#include "blk/target.h"

namespace skua::blk {
namespace {

using std::chrono::milliseconds;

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
  struct Server {
    Server(Volume& volume, Address address) : target(*Target::Open(worker, volume, {address})) {}

    Worker worker = *Worker::Open({.device = "udp:lo", .settings = kSettings});
    std::unique_ptr<Target> target;
  };

  ~LocatorTest() override { directory_->Set(absl::CancelledError("the test is over")); }

  Address Serve(Volume& volume, Address address = {}) {
    return servers_.emplace_back(volume, address).target->address();
  }

  void Stop(Address address) {
    servers_.remove_if([&](const Server& server) { return server.target->address() == address; });
  }

  void Name(std::vector<Address> addresses) { directory_->Set(std::move(addresses)); }

  // Reads a byte of the volume that the test began with.
  const Call& Read(Clock::duration patience = std::chrono::seconds(30)) {
    call_ = {
        .request = {.command = Command::kRead, .length = 1, .volume = ours_->description().volume},
        .data = &byte_,
        .patience = patience};
    initiator_->Submit(call_);
    for (std::vector<Call*> ended; ended.empty();) {
      for (Server& server : servers_) server.target->Step();
      if (initiator_->Step(Clock::now(), ended) == 0) worker_.Sleep(milliseconds(1));
    }
    return call_;
  }

  std::shared_ptr<Directory> directory_ = std::make_shared<Directory>();
  std::unique_ptr<Volume> ours_ = *OpenRam(4096, false);
  std::unique_ptr<Volume> other_ = *OpenRam(4096, false);
  std::list<Server> servers_;
  Call call_;
  char byte_ = 0;
  Worker worker_ = *Worker::Open({.device = "udp:lo", .settings = kSettings});
  std::unique_ptr<Initiator> initiator_ = *Initiator::Open(
      worker_, {"store:7000", {}, [directory = directory_] { return directory->Get(); }},
      kSettings);
};

TEST_F(LocatorTest, ItFollowsTheName) {
  const Address first = Serve(*ours_);
  const Address second = Serve(*ours_);
  Name({first});
  ASSERT_TRUE(Read().ok());
  Stop(first);
  Name({second});
  EXPECT_TRUE(Read().ok());
  EXPECT_EQ(initiator_->target(), second);
}

TEST_F(LocatorTest, ItTriesEveryAddress) {
  const std::vector addresses = {Serve(*ours_), Serve(*other_), Serve(*ours_)};
  Stop(addresses[0]);
  Name(addresses);
  EXPECT_TRUE(Read().ok());
  EXPECT_EQ(initiator_->target(), addresses[2]);
}

TEST_F(LocatorTest, AnotherVolumeUnderTheNameIsRefused) {
  Name({Serve(*other_), Serve(*other_)});
  EXPECT_EQ(Read().status, Status::kWrongVolume);
}

TEST_F(LocatorTest, AnotherVolumeAtTheOldAddressIsLeft) {
  const Address first = Serve(*ours_);
  const Address second = Serve(*ours_);
  Name({first});
  ASSERT_TRUE(Read().ok());
  Stop(first);
  Serve(*other_, first);
  Name({second});
  EXPECT_TRUE(Read().ok());
}

TEST_F(LocatorTest, TheLastAddressServesWhileTheResolverFailsOrHangs) {
  const Address address = Serve(*ours_);
  Name({address});
  ASSERT_TRUE(Read().ok());
  for (const auto& answer : {std::optional<NameLookup::Answer>(absl::NotFoundError("gone")), {}}) {
    directory_->Set(answer);
    Stop(address);
    Serve(*ours_, address);
    EXPECT_TRUE(Read().ok());
  }
}

TEST_F(LocatorTest, AFailureSaysWhatTheResolverDid) {
  EXPECT_EQ(Read({}).cause, "the resolver has not answered for store:7000");
  directory_->Set(absl::NotFoundError("no such name"));
  EXPECT_EQ(Read({}).cause, "no such name");
  Name({Serve(*ours_)});
  EXPECT_TRUE(Read().ok());
}

}  // namespace
}  // namespace skua::blk
