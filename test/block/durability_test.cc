// Kills a target at seeded moments, on a disk that forgets what was not flushed.
//
// The target is a child process. Its disk's cache is its own memory, and the platter is shared with
// this process, which checks it against what the initiator has been promised. The volume is a row
// of cells that straddle blocks. A write fills a cell with a number above all before it.
//
// SKUA_CRASH_SEEDS=FIRST:COUNT chooses the seeds.

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>

#include "block/rig.h"

namespace skua::block::test {
namespace {

constexpr size_t kBlockBytes = 512;
constexpr size_t kCells = 48;
constexpr size_t kCellWords = 11'000;
constexpr size_t kVolumeBytes = (kCells * kCellWords * 4 / kBlockBytes + 1) * kBlockBytes;
constexpr size_t kCrashes = 5;

using Words = std::span<uint32_t>;

// Never returns. It crashes at I/O number `life`, having written part of it.
class ForgetfulTarget {
 public:
  ForgetfulTarget(uint8_t* platter, uint64_t seed) : platter_(platter), random_(seed) {
    std::copy_n(platter, kVolumeBytes, disk_.contents.begin());
    disk_.random.seed(seed);
    disk_.options.epoch = 0;
    disk_.options.flags |= SKUA_BLK_DEFAULT;
  }

  [[noreturn]] void Run(const std::string& address, size_t life) {
    disk_.before_each = [&](const skua_blk_io& io) { Persist(io, /*is_last=*/life-- == 0); };
    std::array<skua_blk_target*, 2> shards{};
    for (size_t index = 0; index < shards.size(); ++index) {
      const skua_blk_target_options options = {.size = sizeof options,
                                               .listen = index == 0 ? address.c_str() : nullptr,
                                               .device = "udp",
                                               .shard_index = index,
                                               .shard_count = shards.size(),
                                               .first = shards[0]};
      if (skua_blk_target_open(&options, &shards.at(index), nullptr) != SKUA_OK ||
          skua_blk_target_add(shards.at(index), &disk_.options, nullptr) != SKUA_OK) {
        _exit(1);
      }
    }
    for (const pid_t parent = getppid(); getppid() == parent; sched_yield()) {
      for (skua_blk_target* shard : shards) skua_blk_target_poll(shard);
      for (size_t left = random_() % (disk_.held.size() + 1); left != 0; --left) disk_.PerformAny();
    }
    _exit(1);
  }

 private:
  void WriteBack(size_t block) {
    std::copy_n(&disk_.contents[block * kBlockBytes], kBlockBytes, platter_ + block * kBlockBytes);
  }

  void Persist(const skua_blk_io& io, bool is_last) {
    constexpr size_t kBlocks = kVolumeBytes / kBlockBytes;
    WriteBack(random_() % kBlocks);
    const size_t share = is_last ? random_() % 100 : 100;
    if (io.operation == SKUA_BLK_FLUSH) {
      for (size_t block = 0; block < kBlocks * share / 100; ++block) WriteBack(block);
    } else if (io.operation == SKUA_BLK_WRITE && (io.flags & SKUA_BLK_FUA) != 0) {
      std::copy_n(static_cast<const uint8_t*>(io.data),
                  io.length / kBlockBytes * share / 100 * kBlockBytes, platter_ + io.offset);
    }
    if (is_last) raise(SIGKILL);
  }

  uint8_t* platter_;
  std::minstd_rand random_;
  Disk disk_{"disk", kVolumeBytes, kBlockBytes};
};

class DurabilityTest : public Rig, public testing::WithParamInterface<uint64_t> {
 protected:
  struct Cell {
    std::vector<uint32_t> data = std::vector<uint32_t>(kCellWords);
    const Reply* write = nullptr;
    bool is_durable = false;
    uint32_t unflushed = 0;  // The last write that has ended, if no flush has failed since.
    uint32_t flushing = 0;
    uint32_t promised = 0;
  };

  ~DurabilityTest() override {
    if (child_ > 0) kill(child_, SIGKILL);
    if (child_ > 0) waitpid(child_, nullptr, 0);
    for (Client& client : clients_)
      skua_blk_initiator_close(std::exchange(client.initiator, nullptr));
    munmap(platter_, kVolumeBytes);
  }

  void StartTarget(size_t life) {
    const uint64_t seed = random_();
    child_ = fork();
    if (child_ == 0) ForgetfulTarget(static_cast<uint8_t*>(platter_), seed).Run(address_, life);
  }

  bool HasCrashed() {
    int status = 0;
    if (waitpid(child_, &status, WNOHANG) == 0) return false;
    child_ = 0;
    EXPECT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) << status;
    return true;
  }

  void CheckPlatter() {
    for (size_t index = 0; index < kCells; ++index) {
      const Words words(static_cast<uint32_t*>(platter_) + index * kCellWords, kCellWords);
      const auto [least, most] = std::minmax_element(words.begin(), words.end());
      EXPECT_GE(*least, cells_[index].promised) << "cell " << index;
      EXPECT_LE(*most, cells_[index].data[0]) << "cell " << index;
    }
  }

  // Writes are looked at after the flush, so one that ended beside a failed flush may be of the old
  // target. Then the next flush proves nothing of it.
  void TakeOutcomes() {
    const bool has_lost = flush_ != nullptr && flush_->has_ended && flush_->error != 0;
    if (flush_ != nullptr && flush_->has_ended) {
      EXPECT_TRUE(flush_->error == 0 || flush_->error == EIO) << flush_->text;
      ++(has_lost ? failed_flushes_ : good_flushes_);
      for (Cell& cell : cells_)
        cell.promised = std::max(cell.promised, has_lost ? 0 : cell.flushing);
      flush_ = nullptr;
    }
    for (Cell& cell : cells_) {
      if (cell.write != nullptr && cell.write->has_ended) {
        EXPECT_EQ(cell.write->error, 0) << cell.write->text;
        cell.write = nullptr;
        (cell.is_durable ? cell.promised : cell.unflushed) = cell.data[0];
      }
      if (has_lost) cell.unflushed = 0;
    }
  }

  void SubmitSome(skua_blk_volume* volume) {
    const size_t index = random_() % kCells;
    if (Cell& cell = cells_[index]; cell.write == nullptr) {
      std::ranges::fill(cell.data, ++last_number_);
      cell.is_durable = random_() % 5 == 0;
      cell.write = &Submit(volume, SKUA_BLK_WRITE, index * kCellWords * 4, kCellWords * 4,
                           cell.data.data(), cell.is_durable ? SKUA_BLK_FUA : 0);
    }
    if (flush_ != nullptr || random_() % 20 != 0) return;
    for (Cell& cell : cells_) cell.flushing = cell.unflushed;
    flush_ = &Submit(volume, SKUA_BLK_FLUSH);
  }

  void* platter_ =
      mmap(nullptr, kVolumeBytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  std::minstd_rand random_{GetParam()};
  pid_t child_ = 0;
  std::vector<Cell> cells_ = std::vector<Cell>(kCells);
  uint32_t last_number_ = 0;
  const Reply* flush_ = nullptr;
  size_t good_flushes_ = 0;
  size_t failed_flushes_ = 0;
};

auto Seeds() {
  uint64_t first = 1;
  uint64_t count = 6;
  if (const char* seeds = std::getenv("SKUA_CRASH_SEEDS")) {
    char* rest = nullptr;
    first = std::strtoull(seeds, &rest, 10);
    count = *rest == ':' ? std::strtoull(rest + 1, nullptr, 10) : 1;
  }
  return testing::Range(first, first + count);
}

INSTANTIATE_TEST_SUITE_P(, DurabilityTest, Seeds(), testing::PrintToStringParamName());

TEST_P(DurabilityTest, WhatAFlushOrFuaCoveredSurvivesEveryCrash) {
  // A host of its own, so that nothing else takes the port between two of the target's lives.
  address_ = Address::FromIpv4(0x7f400000U + getpid(), 7000).ToString();
  initiator_options_.device = "udp";
  const auto life = [&] { return 20 + random_() % 600; };
  StartTarget(life());
  skua_blk_volume* volume = Open(NewClient());
  for (size_t crash = 1; crash <= kCrashes; ++crash) {
    StepUntil([&] {
      TakeOutcomes();
      SubmitSome(volume);
      sched_yield();
      return HasCrashed();
    });
    for (int step = 0; step < 100; ++step) Step();
    TakeOutcomes();
    CheckPlatter();
    StartTarget(crash < kCrashes ? life() : SIZE_MAX);
  }
  StepUntil([&, before = good_flushes_] {
    TakeOutcomes();
    SubmitSome(volume);
    return good_flushes_ > before + 2;
  });
  kill(child_, SIGKILL);
  StepUntil([&] { return HasCrashed(); });
  CheckPlatter();
  EXPECT_GT(failed_flushes_, 0U);
  EXPECT_TRUE(std::ranges::any_of(cells_, &Cell::promised));
}

}  // namespace
}  // namespace skua::block::test
