#include "core/workload/memory_model.h"

#include <algorithm>
#include <set>
#include <tuple>

namespace skua::test {
namespace {

constexpr size_t kWord = sizeof(uint64_t);

}  // namespace

MemoryModel::MemoryModel(World& world) : world_(world) {
  world.lab().on_remote_write = [this](Node&, const Completion& end) {
    ++data_reports_.at(end.data);
  };
}

MemoryModel::Area& MemoryModel::AreaOf(Node* from, Node& to) {
  Area*& area = current_[{from != nullptr ? from->index() : SIZE_MAX, to.index()}];
  // A closed area stays in use for a while, as its key would.
  if (area == nullptr || (area->at_close && world_.Chance(0.7))) {
    Window& window = world_.lab().Register(to, from != nullptr ? world_.room_for_any() : kWord);
    area = &areas_.emplace_back(Area{&to, &window, window.memory});
  }
  return *area;
}

void MemoryModel::AddFences(const Area& area, const Step& step, How& how) {
  for (const Step& earlier : area.steps) {
    const bool overlaps =
        earlier.offset < step.offset + step.size && step.offset < earlier.offset + earlier.size;
    if (!overlaps || earlier.attempt->transfer->ended) continue;
    how.after_writes |= earlier.kind == Kind::kWrite && earlier.size > message::kOrderedWriteBytes;
    how.fence |= earlier.kind == Kind::kRead && earlier.size > message::kOrderedReadBytes &&
                 step.kind != Kind::kRead;
  }
}

void MemoryModel::Access(Node& from) {
  Node& to = world_.AnyPeerOf(from);
  if (!to.alive()) return;
  Area& area = AreaOf(&from, to);
  Step step = {.kind = Kind(world_.Below(3)), .offset = world_.Below(200)};
  step.size = step.kind == Kind::kAtomic ? kWord * (1 + world_.Below(kMaxAtomicBytes / kWord))
                                         : world_.AnySize();
  const auto first = area.copy.begin() + static_cast<ptrdiff_t>(step.offset);
  step.fetches.emplace(first, first + static_cast<ptrdiff_t>(step.size));
  How how = world_.AnyFlags(from, step.size);
  if (!area.stream) area.stream.emplace(how.channel, how.priority);
  std::tie(how.channel, how.priority) = *area.stream;
  AddFences(area, step, how);
  if (step.kind == Kind::kWrite) {
    StartWrite(from, area, step, how);
  } else if (how.inject = false; step.kind == Kind::kAtomic) {
    StartAtomic(from, area, step, how);
  } else {
    Transfer& read = world_.lab().Read(from, to, area.window->at(step.offset), step.size, how);
    step.attempt = &world_.Track(from, to, how, read);
  }
  area.steps.push_back(std::move(step));
}

void MemoryModel::StartWrite(Node& from, Area& area, Step& step, How how) {
  if (world_.Chance(0.3)) {
    how.data = step.data = data_reports_.size();
    data_reports_.push_back(0);
  }
  Transfer& write =
      world_.lab().Write(from, *area.owner, area.window->at(step.offset), step.size, how);
  step.attempt = &world_.Track(from, *area.owner, how, write);
  step.fetches.reset();
  if (!step.attempt->never_sent) std::ranges::copy(write.content, &area.copy[step.offset]);
}

void MemoryModel::StartAtomic(Node& from, Area& area, Step& step, const How& how) {
  const Content operands = MakeContent(step.size, world_.Below(UINT64_MAX));
  const bool swap = world_.Chance(0.3);
  const Lab::Atomic atomic = {.op = swap ? AtomicOp::kSwapIfEqual : AtomicOp::kSum,
                              .operands = operands,
                              .compare = swap ? base::Bytes(*step.fetches) : base::Bytes(),
                              .fetch = swap || world_.Chance(0.5)};
  step.attempt = &world_.Track(
      from, *area.owner, how,
      world_.lab().Apply(from, *area.owner, area.window->at(step.offset), atomic, how));
  if (!atomic.fetch) step.fetches.reset();
  for (size_t i = 0; i < step.size && !step.attempt->never_sent; i += kWord) {
    std::byte* word = &area.copy[step.offset + i];
    base::Store(word, base::Load<uint64_t>(&operands[i]) + (swap ? 0 : base::Load<uint64_t>(word)));
  }
}

void MemoryModel::Trespass(Node& from) {
  Node& to = world_.AnyPeerOf(from);
  if (!to.alive()) return;
  Area& area = AreaOf(&from, to);
  const size_t size = 1 + world_.AnySize();
  const bool bad_key = world_.Chance(0.5);
  const RemoteAddress at =
      bad_key ? RemoteAddress{~area.window->key, 0} : area.window->at(area.copy.size() - size + 1);
  How how = world_.AnyFlags(from, size);
  how.inject = false;
  Transfer& transfer = world_.Chance(0.5) ? world_.lab().Write(from, to, at, size, how)
                                          : world_.lab().Read(from, to, at, size, how);
  area.steps.push_back({.attempt = &world_.Track(from, to, how, transfer),
                        .expected = bad_key ? Error::kBadKey : Error::kOutOfRange});
}

void MemoryModel::Increment(Node& from) {
  Node& to = world_.AnyPeerOf(from);
  if (!to.alive()) return;
  Area& area = AreaOf(nullptr, to);
  const uint64_t one = 1;
  How how = world_.AnyFlags(from, kWord);
  how.inject = false;
  Transfer& add = world_.lab().Apply(from, to, area.window->at(0),
                                     {.operands = std::as_bytes(std::span(&one, 1))}, how);
  area.steps.push_back({.attempt = &world_.Track(from, to, how, add)});
}

void MemoryModel::Close(Area& area) {
  Lab::Revoke(*area.owner, *area.window);
  for (std::byte& byte : area.window->memory) byte = ~byte;
  area.at_close = area.window->memory;
}

void MemoryModel::Revoke(Node& node) {
  if (areas_.empty()) return;
  Area& area = areas_[world_.Below(areas_.size())];
  if (area.owner == &node && !area.at_close) Close(area);
}

void MemoryModel::OnExit(Node& node) {
  for (Area& area : areas_) {
    if (area.owner == &node && !area.at_close) Close(area);
  }
}

void MemoryModel::CheckEnd(const Area& area, const Step& step) {
  const Error error = step.attempt->transfer->error();
  const bool revoked = area.at_close && (error == Error::kBadKey || error == Error::kRevoked);
  EXPECT_TRUE(world_.EndedAs(*step.attempt, revoked ? error : step.expected));
  if (!step.data) return;
  EXPECT_LE(data_reports_[*step.data], step.attempt->never_sent ? 0U : 1U);
  EXPECT_TRUE(!step.attempt->transfer->ok() || data_reports_[*step.data] == 1);
}

void MemoryModel::CheckPrivate(const Area& area) {
  bool known = true;
  for (const Step& step : area.steps) {
    CheckEnd(area, step);
    const Transfer& transfer = *step.attempt->transfer;
    if (step.expected != Error::kNone || step.attempt->never_sent) continue;
    known &= transfer.ok();  // One that failed may or may not have taken effect.
    EXPECT_TRUE(!known || !step.fetches || transfer.content == *step.fetches)
        << "fetched the wrong " << step.size << " bytes";
  }
  EXPECT_TRUE(!known || area.at_close || area.window->memory == area.copy);
}

void MemoryModel::CheckShared(const Area& area) {
  const auto first = base::Load<uint64_t>(area.copy.data());
  const auto stored = base::Load<uint64_t>(area.window->memory.data());
  const uint64_t increments = (area.at_close ? ~stored : stored) - first;
  std::set<uint64_t> fetched;
  size_t possible = 0;
  for (const Step& step : area.steps) {
    CheckEnd(area, step);
    possible += step.attempt->never_sent ? 0 : 1;
    if (!step.attempt->transfer->ok()) continue;
    const uint64_t value = base::Load<uint64_t>(step.attempt->transfer->content.data()) - first;
    EXPECT_TRUE(value < increments && fetched.insert(value).second);
  }
  EXPECT_LE(increments, possible) << "an atomic ran twice";
}

void MemoryModel::Check() {
  for (const Area& area : areas_) {
    EXPECT_TRUE(!area.at_close || area.window->memory == *area.at_close)
        << "a region changed after it was closed";
    if (area.copy.size() == kWord) {
      CheckShared(area);
    } else {
      CheckPrivate(area);
    }
  }
}

}  // namespace skua::test
