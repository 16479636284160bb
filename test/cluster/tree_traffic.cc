#include "cluster/tree_traffic.h"

#include <algorithm>
#include <chrono>
#include <numeric>
#include <utility>
#include <vector>

#include "cluster/cluster.h"

namespace skua::test {
namespace {

class TreeTraffic {
 public:
  explicit TreeTraffic(const TreePlan& plan)
      : plan_(plan),
        source_(std::max(plan.flow_bytes, kGreetingBytes)),
        sink_(source_.size()),
        cluster_(plan.seed),
        tree_(cluster_.network().UseFatTree(plan.tree)) {
    cluster_.set_checks_invariants(plan.checks_invariants);
    ChooseFlows();
  }

  TreeResult Run() {
    // One at a time, so that no connection has met a queue. The first message opens it.
    for (const Flow& flow : flows_) {
      for (const size_t bytes : {size_t{1}, kGreetingBytes}) {
        Start(flow, bytes);
        Finish();
      }
    }
    cluster_.RunFor(std::chrono::microseconds(200));
    for (size_t cable = 0; cable < plan_.slowed_links; ++cable) {
      tree_.Slow({sim::Tier::kAggregation, cable, sim::Direction::kDown}, 0.25);
    }

    const sim::Statistics before = cluster_.network().statistics();
    const uint64_t resent_before = cluster_.Total(base::Count::kPacketsResent);
    const base::Time start = cluster_.now();
    finishes_.clear();
    for (const Flow& flow : flows_) Start(flow, plan_.flow_bytes);
    Finish();
    if (finishes_.empty()) return result_;

    result_.median_finish = finishes_[finishes_.size() / 2] - start;
    result_.last_finish = finishes_.back() - start;
    const size_t to_one = plan_.pattern == TreePlan::Pattern::kIncast ? flows_.size() : 1;
    result_.utilisation = static_cast<double>(8 * to_one * plan_.flow_bytes) /
                          static_cast<double>(plan_.tree.bits_per_second) /
                          std::chrono::duration<double>(result_.last_finish).count();
    const sim::Statistics& after = cluster_.network().statistics();
    const auto share = [&](uint64_t frames) {
      return static_cast<double>(frames) / static_cast<double>(after.sent - before.sent);
    };
    result_.resent = share(cluster_.Total(base::Count::kPacketsResent) - resent_before);
    result_.marked = share(after.ecn_marks - before.ecn_marks);
    result_.drops = after.switch_drops - before.switch_drops;
    return result_;
  }

 private:
  // Enough to fill frames, which makes a connection probe for larger ones.
  static constexpr size_t kGreetingBytes = 8192;

  struct Flow {
    Node& from;
    Node& to;
  };

  Node& AddNode(size_t place) {
    sim::LinkOptions link = plan_.link;
    link.max_datagram_bytes = plan_.frame_wire_bytes - sim::Network::kOverheadBytes;
    link.bits_per_second = plan_.tree.bits_per_second;
    link.place = place;
    Node& node = cluster_.Add({.link = link});
    node.on_completion = [this](const Completion& end) {
      Note(end.error);
      --open_;
      if (end.operation == Operation::kSend) finishes_.push_back(cluster_.now());
    };
    return node;
  }

  void ChooseFlows() {
    const size_t hosts = tree_.places();
    if (plan_.pattern == TreePlan::Pattern::kLone) {
      flows_.push_back({AddNode(0), AddNode(hosts - 1)});
      return;
    }
    std::vector<size_t> partners(hosts, hosts - 1);
    if (plan_.pattern == TreePlan::Pattern::kPermutation) {
      // Sattolo's shuffle leaves nobody in place. The draw depends on the seed alone.
      base::Random random(plan_.seed);
      std::iota(partners.begin(), partners.end(), 0);
      for (size_t i = hosts - 1; i > 0; --i) std::swap(partners[i], partners[random.Below(i)]);
    }
    for (size_t place = 0; place < hosts; ++place) AddNode(place);
    for (size_t i = 0; i < hosts; ++i) {
      if (partners[i] != i) flows_.push_back({cluster_.nodes()[i], cluster_.nodes()[partners[i]]});
    }
  }

  void Note(Error result) { result_.failures += result == Error::kNone ? 0 : 1; }

  void Start(const Flow& flow, size_t bytes) {
    const iovec sink = {sink_.data(), bytes};
    const iovec source = {source_.data(), bytes};
    const uint64_t tag = flow.from.index();
    open_ += 2;
    Note(flow.to.Submit(
        flow.to.queue().Post({.pattern = {.tag = tag, .tagged = true}, .buffers = {&sink, 1}})));
    Note(flow.from.Submit(flow.from.Begin(message::Draft::TaggedMessage(
        {.peer = flow.to.address(), .buffers = {&source, 1}, .target = &flow.from.target()},
        tag))));
  }

  void Finish() {
    if (!cluster_.RunUntil([this] { return open_ == 0; }, std::chrono::seconds(1))) {
      ++result_.failures;
    }
  }

  const TreePlan plan_;
  std::vector<std::byte> source_;
  std::vector<std::byte> sink_;
  std::vector<Flow> flows_;
  std::vector<base::Time> finishes_;
  size_t open_ = 0;  // Sends and receives.
  TreeResult result_;
  Cluster cluster_;
  sim::FatTree& tree_;
};

}  // namespace

TreeResult RunOnTree(const TreePlan& plan) { return TreeTraffic(plan).Run(); }

}  // namespace skua::test
