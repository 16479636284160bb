#include "block/rig.h"

#include <poll.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace skua::block::test {
namespace {

void CheckPromises(const Disk& disk, const skua_blk_io& io) {
  EXPECT_EQ((io.offset | io.length) % disk.options.block_bytes, 0U);
  EXPECT_EQ(io.length == 0, io.operation == SKUA_BLK_FLUSH);
  EXPECT_LE(io.offset + io.length, disk.contents.size());
  EXPECT_EQ(reinterpret_cast<uintptr_t>(io.data) % 4096, 0U);
  EXPECT_TRUE(std::ranges::all_of(io.scratch, [](uint64_t word) { return word == 0; }));
}

void ReportExtents(const Bytes& contents, skua_blk_io& io) {
  for (uint64_t at = io.offset;;) {
    const uint64_t end = std::min(at / 4096 * 4096 + 4096, contents.size());
    const bool is_hole = std::all_of(&contents[at / 4096 * 4096], contents.data() + end,
                                     [](uint8_t byte) { return byte == 0; });
    const uint32_t flags = is_hole ? SKUA_BLK_EXTENT_HOLE | SKUA_BLK_EXTENT_ZERO : 0;
    if (skua_blk_io_add_extent(&io, end - at, flags) == 0) return;
    at = end;
  }
}

}  // namespace

Bytes Noise(size_t size, uint64_t seed) {
  Bytes bytes(size);
  std::minstd_rand random(seed + 1);
  for (uint8_t& byte : bytes) byte = random() >> 8U;
  return bytes;
}

Disk::Disk(std::string its_name, size_t size, uint64_t block_bytes)
    : name(std::move(its_name)),
      options{.size = sizeof options,
              .name = name.c_str(),
              .id = skua_blk_id(name.data(), name.size()),
              .epoch = 1,
              .size_bytes = size,
              .block_bytes = block_bytes,
              .flags = SKUA_BLK_HAS_EXTENTS,
              .user = this},
      contents(size) {
  options.submit = [](void* user, skua_blk_io* io) {
    Disk& disk = *static_cast<Disk*>(user);
    CheckPromises(disk, *io);
    std::ranges::fill(io->scratch, UINT64_MAX);
    disk.is_instant ? disk.Perform(*io) : disk.held.push_back(io);
  };
  options.access = [](void* user, uint64_t key) {
    Disk& disk = *static_cast<Disk*>(user);
    return disk.rights.empty() ? SKUA_ACCESS_READ | SKUA_ACCESS_WRITE : disk.rights[key];
  };
}

void Disk::Perform(skua_blk_io& io) {
  if (before_each) before_each(io);
  auto* const data = static_cast<uint8_t*>(io.data);
  uint8_t* const place = contents.data() + io.offset;
  const bool changes = io.operation == SKUA_BLK_WRITE || io.operation == SKUA_BLK_DISCARD;
  if (changes && write_error != 0) return skua_blk_io_complete(&io, write_error);
  if (io.operation == SKUA_BLK_READ) std::copy_n(place, io.length, data);
  if (io.operation == SKUA_BLK_WRITE) std::copy_n(data, io.length, place);
  if (io.operation == SKUA_BLK_DISCARD) std::fill_n(place, io.length, 0);
  if (io.operation == SKUA_BLK_EXTENTS) ReportExtents(contents, io);
  skua_blk_io_complete(&io, 0);
}

void Disk::PerformAny() {
  std::swap(held[random() % held.size()], held.back());
  skua_blk_io& io = *held.back();
  held.pop_back();
  Perform(io);
}

void Reply::Take(void* user, const skua_blk_result* result) {
  Reply& reply = *static_cast<Reply*>(user);
  EXPECT_FALSE(std::exchange(reply.has_ended, true));
  reply.error = static_cast<int>(result->error);
  reply.text = result->text;
  reply.epoch = result->epoch;
  EXPECT_EQ(reply.text.empty(), reply.error == 0);
  for (const skua_blk_extent& extent : std::span(result->extents, result->extent_count)) {
    reply.extents.emplace_back(extent.length, extent.flags);
  }
  reply.volumes.assign(result->volumes, result->volumes + result->volume_count);
}

RawInitiator::RawInitiator(Address own)
    : worker(*Worker::Open({.device = "udp:lo", .settings = {.linger = milliseconds(0)}})),
      endpoint(*worker.OpenEndpoint({.address = own})) {}

bool RawInitiator::Send(Address target, const Request& request, Buffers payload) {
  const RequestWords words = Encode(request);
  return endpoint.Request(target, kRequestHandler,
                          std::span(words).first(request.initiator == 0 ? 4 : words.size()),
                          payload, {.quiet = true}) == Error::kNone;
}

std::optional<Status> RawInitiator::AnswerTo(uint64_t tag) {
  const std::optional<Completion> answer = endpoint.Peek(tag);
  return answer ? std::optional(StatusOf(answer->data)) : std::nullopt;
}

Rig::~Rig() {
  for (Disk& disk : disks_) disk.before_each = nullptr;
  raws_.clear();
  Stop();
  for (const Client& client : clients_) skua_blk_initiator_close(client.initiator);
}

Disk& Rig::AddDisk(std::string name, size_t size, uint64_t block_bytes) {
  Disk& disk = disks_.emplace_back(std::move(name), size, block_bytes);
  if (disks_.size() == 1) disk.options.flags |= SKUA_BLK_DEFAULT;
  return disk;
}

void Rig::Serve(size_t shards) {
  Stop();
  for (size_t index = 0; index < shards; ++index) {
    skua_blk_target_options options = target_options_;
    options.log = [](void* user, skua_log_level, const char* line) {
      *static_cast<std::string*>(user) += line;
    };
    options.log_user = &log_;
    options.listen = index == 0 ? address_.c_str() : nullptr;
    options.first = index == 0 ? nullptr : shards_[0].target;
    options.shard_index = index;
    options.shard_count = shards;
    skua_reason reason;
    skua_blk_target*& target = shards_.emplace_back().target;
    ASSERT_EQ(skua_blk_target_open(&options, &target, &reason), SKUA_OK) << reason.text;
    for (const Disk& disk : disks_) {
      ASSERT_EQ(skua_blk_target_add(target, &disk.options, &reason), SKUA_OK) << reason.text;
    }
  }
  skua_address_format(skua_blk_target_address(shards_[0].target),
                      (address_ = std::string(SKUA_ADDRESS_TEXT_BYTES, '\0')).data(),
                      SKUA_ADDRESS_TEXT_BYTES);
  address_.resize(address_.find_first_of(std::string("/\0", 2)));
}

void Rig::Stop() {
  while (!shards_.empty()) {
    if (skua_blk_target_close(shards_.back().target) == SKUA_OK) shards_.pop_back();
    for (Disk& disk : disks_) {
      while (!disk.held.empty()) disk.PerformAny();
    }
    for (const Shard& shard : shards_) skua_blk_target_poll(shard.target);
    for (const Client& client : clients_) skua_blk_initiator_poll(client.initiator);
    for (RawInitiator& raw : raws_) raw.worker.Poll();
  }
}

Rig::Client& Rig::NewClient(const std::string& suffix) {
  const std::string target = address_ + suffix;
  skua_blk_initiator_options options = initiator_options_;
  options.target = target.c_str();
  skua_reason reason;
  Client& client = clients_.emplace_back();
  EXPECT_EQ(skua_blk_initiator_open(&options, &client.initiator, &reason), SKUA_OK) << reason.text;
  return client;
}

const Reply& Rig::Describe(Client& client, const char* name) {
  Reply& reply = replies_.emplace_back();
  EXPECT_EQ(skua_blk_describe(client.initiator, name, Reply::Take, &reply), SKUA_OK);
  return Await(reply);
}

skua_blk_volume* Rig::Open(Client& client, const char* name) {
  const Reply& reply = Describe(client, name);
  if (reply.error != 0) throw std::runtime_error(reply.text);
  skua_blk_volume* volume = nullptr;
  EXPECT_EQ(skua_blk_volume_open(client.initiator, &reply.volumes.at(0), &volume), SKUA_OK);
  return volume;
}

Reply& Rig::Submit(skua_blk_volume* volume, uint64_t operation, uint64_t offset, uint64_t length,
                   void* data, uint64_t flags) {
  Reply& reply = replies_.emplace_back();
  const iovec buffer = {data, length};
  const skua_blk_request request = {.size = sizeof request,
                                    .operation = operation,
                                    .flags = flags,
                                    .offset = offset,
                                    .length = length,
                                    .buffers = &buffer,
                                    .buffer_count = data != nullptr ? 1U : 0U,
                                    .done = Reply::Take,
                                    .user = &reply};
  EXPECT_EQ(skua_blk_submit(volume, &request), SKUA_OK);
  return reply;
}

const Reply& Rig::Await(const Reply& reply) {
  StepUntil([&] { return reply.has_ended; });
  return reply;
}

void Rig::Step() {
  for (const Shard& shard : shards_) {
    if (!shard.is_frozen) skua_blk_target_poll(shard.target);
  }
  for (Disk& disk : disks_) {
    for (size_t left = disk.is_stuck ? 0 : (disk.held.size() + 1) / 2; left != 0; --left) {
      disk.PerformAny();
    }
  }
  for (const Client& client : clients_) {
    if (!client.is_frozen) skua_blk_initiator_poll(client.initiator);
  }
  for (RawInitiator& raw : raws_) raw.worker.Poll();
}

bool Rig::Sleep() {
  constexpr int64_t kLongestNs = 20'000'000'000;
  int64_t wait_ns = kLongestNs;
  std::vector<pollfd> watched;
  for (const Shard& shard : shards_) {
    wait_ns = std::min(wait_ns, skua_blk_target_prepare_sleep(shard.target));
    watched.push_back({skua_blk_target_descriptor(shard.target), POLLIN});
  }
  for (const Client& client : clients_) {
    wait_ns = std::min(wait_ns, skua_blk_initiator_prepare_sleep(client.initiator));
    watched.push_back({skua_blk_initiator_descriptor(client.initiator), POLLIN});
  }
  const timespec wait = {wait_ns / 1'000'000'000, wait_ns % 1'000'000'000};
  return ppoll(watched.data(), watched.size(), &wait, nullptr) != 0 || wait_ns < kLongestNs;
}

void Rig::StepUntil(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  for (; !condition(); Step()) {
    if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error("it never came");
  }
}

void Rig::StepFor(milliseconds time) {
  const auto end = std::chrono::steady_clock::now() + time;
  StepUntil([&] { return std::chrono::steady_clock::now() > end; });
}

uint64_t Rig::Figure(const std::string& name, const std::string& volume) const {
  struct Sum {
    std::string name;
    std::string volume;
    uint64_t value = 0;
  } sum = {name, volume};
  const auto add = [](void* user, const char* its_volume, const char* its_name, uint64_t value) {
    Sum& total = *static_cast<Sum*>(user);
    const bool is_wanted = total.volume.empty() || total.volume == its_volume;
    if (is_wanted && total.name == its_name) total.value += value;
  };
  for (const Shard& shard : shards_) skua_blk_target_statistics(shard.target, add, &sum);
  return sum.value;
}

}  // namespace skua::block::test
