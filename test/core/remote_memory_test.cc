// Reads, writes and atomics on a peer's regions.

#include <algorithm>
#include <complex>
#include <set>
#include <type_traits>

#include "core/lab.h"
#include "message/completion/counter.h"
#include "message/rma/atomics.h"

namespace skua::test {
namespace {

constexpr std::array<size_t, 7> kSizes = {0, 1, 1000, 1025, 8 * kKiB, 30 * kKiB, 300 * kKiB};
constexpr uint64_t kOne = 1;

template <typename T>
base::Bytes BytesOf(const T& value) {
  return std::as_bytes(std::span(&value, 1));
}

class RemoteMemory : public testing::Test {
 protected:
  RemoteMemory() { lab.Connect(initiator, target); }

  bool Holds(size_t offset, const Content& content) const {
    return std::ranges::equal(std::span(window.memory).subspan(offset, content.size()), content);
  }

  Lab lab{1, Faults(0.05)};
  Node& initiator = lab.Add({.link = {.bits_per_second = 10'000'000'000}});
  Node& target = lab.Add({.link = {.bits_per_second = 10'000'000'000}});
  Window& window = lab.Register(target, 400 * kKiB);
};

TEST_F(RemoteMemory, AWriteIsInPlaceWhenItEndsAndAReadFetchesIt) {
  for (const size_t size : kSizes) {
    Content expected = window.memory;
    const Transfer& write = lab.Write(initiator, target, window.at(13), size, {.segments = 4});
    ASSERT_EQ(lab.Await(write), Error::kNone);
    std::ranges::copy(write.content, expected.begin() + 13);
    ASSERT_TRUE(window.memory == expected) << size;
    const Transfer& read = lab.Read(initiator, target, window.at(13), size, {.segments = 5});
    ASSERT_EQ(lab.Await(read), Error::kNone);
    EXPECT_TRUE(read.content == write.content) << size;
  }
}

TEST_F(RemoteMemory, DataAndCountersWaitForTheLastByte) {
  message::Counter writes(target.engine().triggers());
  message::Counter reads(target.engine().triggers());
  target.channel().remote_writes = &writes;
  target.channel().remote_reads = &reads;
  for (const size_t size : kSizes) {
    const uint64_t before = writes.successes();
    const Transfer& write = lab.Write(initiator, target, window.at(0), size, {.data = size});
    size_t reports = 0;
    lab.on_remote_write = [&](Node&, const Completion& end) {
      ++reports;
      EXPECT_TRUE(end.has_data && end.data == size && end.length == size);
      EXPECT_EQ(end.peer, initiator.address());
      EXPECT_TRUE(Holds(0, write.content));
    };
    ASSERT_TRUE(lab.RunUntil([&] { return writes.successes() != before; }));
    EXPECT_TRUE(Holds(0, write.content));
    EXPECT_EQ(lab.Await(lab.Read(initiator, target, window.at(0), size)), Error::kNone);
    lab.RunFor(100ms);
    EXPECT_EQ(reports, 1U);
  }
  EXPECT_EQ(writes.successes(), kSizes.size());
  EXPECT_EQ(reads.successes(), kSizes.size());
  target.channel().remote_writes = target.channel().remote_reads = nullptr;
}

TEST_F(RemoteMemory, AWrongKeyRangeOrRightFailsAtTheInitiatorAndTouchesNothing) {
  const Window& sealed = lab.Register(target, window.memory.size(), {});
  const Content original = window.memory;
  const Content sealed_original = sealed.memory;
  for (const size_t size : std::span(kSizes).subspan(1)) {
    const std::array<std::pair<RemoteAddress, Error>, 4> cases = {{
        {{window.key + 1, 0}, Error::kBadKey},
        {window.at(window.memory.size() - size + 1), Error::kOutOfRange},
        {window.at(0 - size), Error::kOutOfRange},
        {sealed.at(0), Error::kAccessDenied},
    }};
    for (const auto& [at, error] : cases) {
      const Transfer& write = lab.Write(initiator, target, at, size);
      const Transfer& read = lab.Read(initiator, target, at, size);
      EXPECT_TRUE(lab.Exchange(initiator, target));
      EXPECT_EQ(lab.Await(write), error);
      EXPECT_EQ(lab.Await(read), error);
      if (size != 1) continue;
      for (const bool fetch : {false, true}) {
        EXPECT_EQ(lab.Await(lab.Apply(initiator, target, at,
                                      {.operands = BytesOf(kOne), .fetch = fetch})),
                  error);
      }
    }
  }
  EXPECT_TRUE(window.memory == original && sealed.memory == sealed_original);
}

TEST_F(RemoteMemory, AFetchingAtomicNeedsBothRights) {
  const Window& write_only = lab.Register(target, 8, {.write = true});
  const Window& read_only = lab.Register(target, 8, {.read = true});
  const auto apply = [&](const Window& on, AtomicOp op, bool fetch) {
    return lab.Await(lab.Apply(initiator, target, on.at(0),
                               {.op = op, .operands = BytesOf(kOne), .fetch = fetch}));
  };
  EXPECT_EQ(apply(write_only, AtomicOp::kSum, false), Error::kNone);
  EXPECT_EQ(apply(write_only, AtomicOp::kSum, true), Error::kAccessDenied);
  EXPECT_EQ(apply(read_only, AtomicOp::kSum, true), Error::kAccessDenied);
  EXPECT_EQ(apply(read_only, AtomicOp::kRead, true), Error::kNone);
}

TEST_F(RemoteMemory, ARegionMayHaveAChosenKeyAndBase) {
  Content memory(100);
  const message::RegionOptions options = {
      .memory = memory.data(), .size = 100, .access = {.write = true}, .base = 5000, .key = 7};
  message::Region* region = *target.engine().OpenRegion(options);
  EXPECT_TRUE(absl::IsAlreadyExists(target.engine().OpenRegion(options).status()));
  EXPECT_EQ(lab.Await(lab.Write(initiator, target, {7, 4999}, 10)), Error::kOutOfRange);
  const Transfer& write = lab.Write(initiator, target, {7, 5000}, 100);
  EXPECT_EQ(lab.Await(write), Error::kNone);
  EXPECT_EQ(memory, write.content);
  target.engine().CloseRegion(*region);
}

TEST_F(RemoteMemory, ClosingARegionAtAnyStepStopsAllAccess) {
  std::set<Error> outcomes;
  for (const size_t size : {30 * kKiB, 100 * kKiB}) {
    for (auto wait = 0us; wait < 600us; wait += 3us) {
      Window& doomed = lab.Register(target, size);
      const Content original = doomed.memory;
      const bool writing = wait.count() % 2 == 0;
      const Transfer& transfer = writing ? lab.Write(initiator, target, doomed.at(0), size)
                                         : lab.Read(initiator, target, doomed.at(0), size);
      lab.RunFor(wait);
      Lab::Revoke(target, doomed);
      const Content at_close = doomed.memory;
      std::ranges::fill(doomed.memory, std::byte{0});
      outcomes.insert(lab.Await(transfer));
      EXPECT_TRUE(!transfer.ok() || transfer.content == (writing ? at_close : original));
      lab.RunFor(10ms);
      ASSERT_TRUE(doomed.memory == Content(size));
    }
  }
  EXPECT_EQ(outcomes, std::set({Error::kNone, Error::kBadKey, Error::kRevoked}));
}

// The answer to the reader's next grant then comes first.
TEST_F(RemoteMemory, AReadSaysThatItsRegionClosedThoughTheNoticeIsLost) {
  for (auto wait = 30us; wait < 60us; wait += 3us) {
    Window& doomed = lab.Register(target, kMiB);
    const Transfer& read = lab.Read(initiator, target, doomed.at(0), kMiB);
    lab.RunFor(wait);
    lab.network().Block(target.address(), initiator.address());
    Lab::Revoke(target, doomed);
    target.engine().Flush(lab.now());
    lab.network().Heal();
    EXPECT_EQ(lab.Await(read), Error::kRevoked);
    lab.RunFor(1ms);
  }
}

TEST_F(RemoteMemory, AFencedSendArrivesAfterALongWrite) {
  for (const How& how : {How{.fence = true}, How{.after_writes = true}}) {
    for (size_t round = 0; round < 10; ++round) {
      const Transfer& write = lab.Write(initiator, target, window.at(0), 300 * kKiB);
      lab.Send(initiator, target, 8, how);
      ASSERT_EQ(lab.Await(lab.Receive(target, 8)), Error::kNone);
      EXPECT_TRUE(Holds(0, write.content));
    }
  }
}

TEST_F(RemoteMemory, AtomicsRunExactlyOnceAndInOrderUnderLossAndDuplication) {
  lab.network().conditions() = Faults(0.2);
  base::Store<uint64_t>(window.memory.data(), 0);
  std::vector<const Transfer*> adds;
  for (size_t i = 0; i < 1000; ++i) {
    adds.push_back(&lab.Apply(initiator, target, window.at(0),
                              {.operands = BytesOf(kOne), .fetch = i % 3 != 0}));
    if (i % 7 == 0) lab.RunFor(20us);
  }
  ASSERT_TRUE(lab.AwaitAll());
  for (size_t i = 0; i < adds.size(); ++i) {
    ASSERT_TRUE(adds[i]->ok());
    ASSERT_TRUE(i % 3 == 0 || base::Load<uint64_t>(adds[i]->content.data()) == i) << i;
  }
  EXPECT_EQ(base::Load<uint64_t>(window.memory.data()), adds.size());
}

// Every operation on small whole numbers, which each type holds exactly.
int Expected(AtomicOp op, int target, int operand, int compare) {
  const auto swap_if = [&](bool condition) { return condition ? operand : target; };
  const std::array results = {std::min(target, operand),
                              std::max(target, operand),
                              target + operand,
                              target * operand,
                              int{target != 0 || operand != 0},
                              int{target != 0 && operand != 0},
                              target | operand,
                              target & operand,
                              int{(target != 0) != (operand != 0)},
                              target ^ operand,
                              target,
                              operand,
                              swap_if(compare == target),
                              swap_if(compare != target),
                              swap_if(compare <= target),
                              swap_if(compare < target),
                              swap_if(compare >= target),
                              swap_if(compare > target),
                              (operand & compare) | (target & ~compare)};
  return results.at(static_cast<size_t>(op));
}

template <typename T>
Content Encode(int value) {
  Content bytes(sizeof(T));
  base::Store(bytes.data(), T(value));
  return bytes;
}

template <typename T>
bool Equal(const std::byte* one, const std::byte* other) {
  return base::Load<T>(one) == base::Load<T>(other);
}

struct TypeCase {
  enum Kind : uint8_t { kUnsigned, kSigned, kReal, kComplex };

  template <typename T>
  static TypeCase Of(AtomicType type, Kind kind) {
    return {type, kind, sizeof(T), Encode<T>, Equal<T>};
  }

  bool Defines(AtomicOp op) const {
    using enum AtomicOp;
    const bool bits = op == kBitOr || op == kBitAnd || op == kBitXor || op == kMaskedSwap;
    const bool order = op <= kMax || (op >= kSwapIfLessOrEqual && op <= kSwapIfGreater);
    const bool x87 = type == AtomicType::kLongDouble || type == AtomicType::kLongDoubleComplex;
    if (x87 && std::numeric_limits<long double>::digits != 64) return false;
    return !(bits && kind >= kReal) && !(order && kind == kComplex);
  }

  AtomicType type;
  Kind kind;
  size_t size;
  Content (*encode)(int);
  bool (*equal)(const std::byte*, const std::byte*);
};

std::vector<TypeCase> AllTypes() {
  using enum AtomicType;
  using Case = TypeCase;
  return {Case::Of<int8_t>(kInt8, Case::kSigned),
          Case::Of<uint8_t>(kUint8, Case::kUnsigned),
          Case::Of<int16_t>(kInt16, Case::kSigned),
          Case::Of<uint16_t>(kUint16, Case::kUnsigned),
          Case::Of<int32_t>(kInt32, Case::kSigned),
          Case::Of<uint32_t>(kUint32, Case::kUnsigned),
          Case::Of<int64_t>(kInt64, Case::kSigned),
          Case::Of<uint64_t>(kUint64, Case::kUnsigned),
          Case::Of<__int128_t>(kInt128, Case::kSigned),
          Case::Of<__uint128_t>(kUint128, Case::kUnsigned),
          Case::Of<float>(kFloat, Case::kReal),
          Case::Of<double>(kDouble, Case::kReal),
          Case::Of<long double>(kLongDouble, Case::kReal),
          Case::Of<std::complex<float>>(kFloatComplex, Case::kComplex),
          Case::Of<std::complex<double>>(kDoubleComplex, Case::kComplex),
          Case::Of<std::complex<long double>>(kLongDoubleComplex, Case::kComplex)};
}

TEST_F(RemoteMemory, EveryAtomicOperationOnEveryTypeMatchesPlainArithmetic) {
  for (const TypeCase& type : AllTypes()) {
    const int low = type.kind == TypeCase::kUnsigned ? 1 : -3;
    // Target, operand and compare for each element.
    const std::vector<std::array<int, 3>> elements = {
        {5, 6, 5}, {6, 5, 3}, {0, 7, 9}, {3, 0, 0}, {low, 2, 4}, {2, low, low}, {0, 0, 1}};
    std::array<Content, 3> columns;
    for (const auto& element : elements) {
      for (size_t i = 0; i < 3; ++i) {
        std::ranges::copy(type.encode(element[i]), std::back_inserter(columns[i]));
      }
    }
    for (uint8_t code = 0; code <= static_cast<uint8_t>(AtomicOp::kMaskedSwap); ++code) {
      SCOPED_TRACE(testing::Message() << "type " << int(type.type) << ", operation " << int{code});
      const auto op = static_cast<AtomicOp>(code);
      std::ranges::copy(columns[0], window.memory.begin() + 1);  // Unaligned.
      const Transfer& atomic =
          lab.Apply(initiator, target, window.at(1),
                    {op, type.type, columns[1],
                     message::NeedsCompare(op) ? base::Bytes(columns[2]) : base::Bytes()});
      ASSERT_EQ(message::IsDefined(op, type.type), type.Defines(op));
      ASSERT_EQ(lab.Await(atomic), type.Defines(op) ? Error::kNone : Error::kInvalidArgument);
      if (!type.Defines(op)) continue;
      EXPECT_EQ(atomic.content, columns[0]);
      for (size_t i = 0; i < elements.size(); ++i) {
        const int expected = Expected(op, elements[i][0], elements[i][1], elements[i][2]);
        EXPECT_TRUE(type.equal(&window.memory[1 + i * type.size], type.encode(expected).data()))
            << "element " << i;
      }
    }
  }
}

TEST(AtomicArithmetic, IntegersWrapAndComplexNumbersMultiply) {
  const auto apply = [](AtomicOp op, AtomicType type, auto target, decltype(target) operand) {
    message::ApplyAtomic(op, type, std::as_writable_bytes(std::span(&target, 1)),
                         BytesOf(operand).data(), nullptr);
    return target;
  };
  using Complex = std::complex<double>;
  EXPECT_EQ(apply(AtomicOp::kSum, AtomicType::kInt32, INT32_MAX, 1), INT32_MIN);
  EXPECT_EQ(apply(AtomicOp::kProduct, AtomicType::kUint16, uint16_t{65535}, 65535), 1);
  EXPECT_EQ(apply(AtomicOp::kMax, AtomicType::kUint64, UINT64_MAX, 1), UINT64_MAX);
  EXPECT_EQ(apply(AtomicOp::kProduct, AtomicType::kDoubleComplex, Complex(1, 2), {3, 4}),
            Complex(-5, 10));
}

}  // namespace
}  // namespace skua::test
