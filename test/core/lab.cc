#include "core/lab.h"

#include <algorithm>
#include <sstream>
#include <string>

namespace skua::test {

using message::Draft;
namespace {

iovec SegmentOf(base::Bytes bytes) { return {const_cast<std::byte*>(bytes.data()), bytes.size()}; }

bool HoldsOnlyPeers(const Node& node) {
  return !node.alive() || node.usage() == message::Usage{.peers = node.usage().peers};
}

}  // namespace

Lab::Lab(uint64_t seed, const sim::Conditions& conditions)
    : Cluster(seed, conditions), trace_(__FILE__, __LINE__, "seed " + std::to_string(seed)) {}

Lab::~Lab() {
  network().SetFilter(nullptr);
  network().Heal();
  if (!testing::Test::HasFailure()) ExpectSettled();
  for (Node& node : nodes()) {
    node.Kill();
    EXPECT_FALSE(node.leaked()) << "node " << node.index();
  }
  EXPECT_EQ(open_, 0U);
  EXPECT_EQ(network().buffers_in_use(), 0U);
  EXPECT_EQ(network().statistics().held_tails_changed, 0U);
  EXPECT_TRUE(std::ranges::all_of(transfers_, [](auto& one) { return one.buffer.IsBlank(); }))
      << "a buffer was written out of bounds, or after its operation had ended";
}

void Lab::ExpectSettled() {
  EXPECT_TRUE(AwaitAll()) << open_ << " operations never ended" << Holdings();
  EXPECT_TRUE(RunUntil([this] { return std::ranges::all_of(nodes(), HoldsOnlyPeers); }))
      << Holdings();
}

std::string Lab::Holdings() {
  std::ostringstream text;
  for (const Node& node : nodes()) {
    if (HoldsOnlyPeers(node)) continue;
    const message::Usage usage = node.usage();
    text << "\nnode " << node.index() << " holds: outbound " << usage.outbound << ", inbound "
         << usage.inbound << ", notices " << usage.notices << ", streams " << usage.streams
         << ", posted " << usage.posted << ", unexpected " << usage.unexpected_messages << " of "
         << usage.unexpected_bytes << " bytes, copied bytes " << usage.copied_bytes;
    for (const message::PeerStatus& peer : node.peers()) {
      if (peer.queued + peer.in_flight_bytes == 0) continue;
      text << "\n  for " << peer.address.ToString() << (peer.local ? " by rings: " : ": ")
           << peer.queued << " queued, " << peer.in_flight_bytes << " bytes in flight"
           << (peer.paused ? ", paused" : "");
    }
  }
  return text.str();
}

Node& Lab::Add(const NodeOptions& options) {
  Node& node = Cluster::Add(options);
  node.on_completion = [this, &node](const Completion& one) { OnCompletion(node, one); };
  return node;
}

Transfer& Lab::Incoming(size_t size, size_t segments) {
  Transfer& transfer = transfers_.emplace_back();
  transfer.buffer = ScatteredBuffer(size, segments, random());
  transfer.incoming = true;
  ++open_;
  return transfer;
}

Transfer& Lab::Outgoing(size_t size, size_t segments) {
  Transfer& transfer = Incoming(size, segments);
  transfer.incoming = false;
  transfer.content = MakeContent(size, transfers_.size());
  transfer.buffer.Scatter(transfer.content);
  return transfer;
}

message::Request Lab::MakeRequest(Node& from, Address to, Transfer& transfer, const How& how) {
  return {.peer = to,
          .buffers = transfer.buffer.segments(),
          .target = how.target != nullptr ? how.target : &from.target(),
          .context = &transfer,
          .data = how.data.value_or(0),
          .channel = how.channel,
          .traffic = {how.priority},
          .level = how.level,
          .has_data = how.data.has_value(),
          .inject = how.inject,
          .quiet = how.quiet,
          .more = how.more,
          .fence = how.fence,
          .after_writes = how.after_writes,
          .bound = how.bound};
}

Transfer& Lab::Started(Node& node, Transfer& transfer, Error result, bool copied) {
  if (copied) transfer.buffer.Blank();
  if (node.Submit(result) != Error::kNone) {
    transfer.refused = true;
    End(transfer, {.error = result});
  }
  return transfer;
}

Transfer& Lab::Send(Node& from, Address to, size_t size, const How& how) {
  Transfer& transfer = Outgoing(size, how.segments);
  const message::Request request = MakeRequest(from, to, transfer, how);
  const Error result =
      from.Begin(how.tag ? Draft::TaggedMessage(request, *how.tag) : Draft::Message(request));
  return Started(from, transfer, result, how.inject);
}

Transfer& Lab::Receive(Node& node, size_t size, const Match& match) {
  Transfer& transfer = Incoming(size, match.segments);
  transfer.multi = match.multi_min_bytes != 0;
  return Started(node, transfer,
                 node.queue().Post({.pattern = match.pattern(),
                                    .buffers = transfer.buffer.segments(),
                                    .context = &transfer,
                                    .multi_min_bytes = match.multi_min_bytes}));
}

Transfer* Lab::Claim(Node& node, const Match& match) {
  Transfer& claim = transfers_.emplace_back();
  const auto found = node.queue().Peek(match.pattern(), message::PeekAction::kClaim, &claim);
  if (!found) return nullptr;
  claim.completion = *found;
  return &claim;
}

void Lab::TakeClaimed(Node& node, Transfer& claim, size_t size) {
  claim.buffer = ScatteredBuffer(size, 1, random());
  claim.incoming = true;
  ++open_;
  Started(node, claim,
          node.queue().ReceiveClaimed({.buffers = claim.buffer.segments(), .context = &claim}));
}

std::optional<Completion> Lab::DiscardClaimed(Node& node, Transfer& claim) {
  claim.ended = true;
  return node.queue().DiscardClaimed(&claim);
}

Window& Lab::Register(Node& node, size_t size, Access access) {
  Window& window = windows_.emplace_back();
  window.memory = MakeContent(size, ~windows_.size());
  window.region =
      *node.engine().OpenRegion({.memory = window.memory.data(), .size = size, .access = access});
  window.key = window.region->key;
  return window;
}

void Lab::Revoke(Node& node, Window& window) {
  node.engine().CloseRegion(*std::exchange(window.region, nullptr));
}

Transfer& Lab::Write(Node& from, Node& to, RemoteAddress at, size_t size, const How& how) {
  Transfer& transfer = Outgoing(size, how.segments);
  const Error result = from.Begin(Draft::Write(MakeRequest(from, to.address(), transfer, how), at));
  return Started(from, transfer, result, how.inject);
}

Transfer& Lab::Read(Node& from, Node& to, RemoteAddress at, size_t size, const How& how) {
  Transfer& transfer = Incoming(size, how.segments);
  const Error result = from.endpoint().Read(MakeRequest(from, to.address(), transfer, how), at);
  return Started(from, transfer, result);
}

Transfer& Lab::Apply(Node& from, Node& to, RemoteAddress at, const Atomic& atomic, const How& how) {
  Transfer& transfer = Incoming(atomic.fetch ? atomic.operands.size() : 0, how.segments);
  transfer.incoming = atomic.fetch;
  const iovec operands = SegmentOf(atomic.operands);
  const iovec compare = SegmentOf(atomic.compare);
  message::Request request = MakeRequest(from, to.address(), transfer, how);
  request.buffers = {&operands, 1};
  const message::AtomicRequest details = {
      .op = atomic.op,
      .type = atomic.type,
      .compare = {&compare, atomic.compare.empty() ? 0U : 1U},
      .result = atomic.fetch ? transfer.buffer.segments() : message::Buffers(),
      .fetch = atomic.fetch};
  const bool small = from.TryBegin(Draft::Atomic(request, at, details));
  return Started(from, transfer,
                 small ? Error::kNone : from.endpoint().Atomic(request, at, details));
}

Transfer& Lab::SendActive(Node& from, Address to, const message::ActiveRequest& active, size_t size,
                          const How& how) {
  Transfer& transfer = Outgoing(size, how.segments);
  const Error result = from.Begin(Draft::Active(MakeRequest(from, to, transfer, how), active));
  return Started(from, transfer, result, how.inject);
}

Transfer& Lab::Pull(Node& node, uint64_t pending, size_t size) {
  Transfer& transfer = Incoming(size, size == 0 ? 0 : 1);
  return Started(
      node, transfer,
      node.endpoint().Pull(pending, transfer.buffer.segments(), node.target(), &transfer));
}

void Lab::OnCompletion(Node& node, const Completion& completion) {
  if (completion.operation == Operation::kRemoteWrite) {
    ASSERT_TRUE(on_remote_write) << "a remote write that nobody expects";
    on_remote_write(node, completion);
    return;
  }
  ASSERT_NE(completion.context, nullptr);
  Transfer& transfer = *static_cast<Transfer*>(completion.context);
  ASSERT_FALSE(transfer.ended) << "an operation ended twice: " << Describe(transfer.error())
                               << ", then " << Describe(completion.error);
  if (transfer.multi && !completion.peer.empty()) {
    const auto* first = static_cast<const std::byte*>(completion.buffer);
    transfer.parts.emplace_back(completion, Content(first, first + completion.length));
  }
  if (!transfer.multi || completion.buffer_released) End(transfer, completion);
}

void Lab::EndQuietly(Transfer& transfer) { End(transfer, {}); }

void Lab::End(Transfer& transfer, const Completion& completion) {
  transfer.completion = completion;
  transfer.ended = true;
  transfer.ended_at = now();
  --open_;
  const bool placed = completion.error == Error::kNone || completion.error == Error::kTruncated;
  if (transfer.incoming && placed && !transfer.multi) {
    transfer.content = transfer.buffer.Take(completion.length);
  } else {
    static_cast<void>(transfer.buffer.Take(SIZE_MAX));
  }
  if (transfer.on_end) transfer.on_end(transfer);
}

Error Lab::Await(const Transfer& transfer) {
  return RunUntil([&] { return transfer.ended; }) ? transfer.error() : Error::kAgain;
}

testing::AssertionResult Lab::Exchange(Node& from, Node& to, size_t size) {
  constexpr uint64_t kTag = 0xe8c4a49e;
  const Transfer& received = Receive(to, size, {.tag = kTag, .source = from.address()});
  const Transfer& sent = Send(from, to, size, {.tag = kTag});
  RunUntil([&] { return sent.ended && received.ended; });
  return Delivered(sent, received);
}

void Lab::Connect(Node& one, Node& other) {
  EXPECT_TRUE(Exchange(one, other));
  EXPECT_TRUE(Exchange(other, one));
  RunFor(10ms);
}

testing::AssertionResult Delivered(const Transfer& sent, const Transfer& received) {
  const auto outcome = [](const Transfer& one) {
    return one.ended ? Describe(one.error()) : "still open";
  };
  if (!sent.ok() || !received.ok()) {
    return testing::AssertionFailure()
           << "send: " << outcome(sent) << "; receive: " << outcome(received);
  }
  if (sent.content == received.content) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the " << received.content.size() << " bytes received are "
                                     << "not the " << sent.content.size() << " bytes sent";
}

}  // namespace skua::test
