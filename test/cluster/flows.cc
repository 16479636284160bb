#include "cluster/flows.h"

#include <algorithm>
#include <chrono>

namespace skua::test {

Flows::~Flows() {
  for (Node& node : cluster_.nodes()) {
    node.on_completion = nullptr;
    node.Kill();
  }
}

Flows::Flow& Flows::Start(Node& from, Node& to, const FlowPlan& plan) {
  Flow& flow = flows_.emplace_back(Flow{from, to, plan, flows_.size()});
  for (Node* node : {&from, &to}) {
    node->on_completion = [this, node](const Completion& end) { OnCompletion(*node, end); };
  }
  for (size_t i = 0; i < plan.posted; ++i) Post(to, &flow);
  Fill(flow);
  return flow;
}

void Flows::Fill(Flow& flow) {
  const FlowPlan& plan = flow.plan;
  const iovec buffer = {buffer_.data(), plan.bytes};
  const message::Request request = {.peer = flow.to.address(),
                                    .buffers = {&buffer, 1},
                                    .target = &flow.from.target(),
                                    .context = &flow,
                                    .channel = plan.channel,
                                    .traffic = {plan.priority},
                                    .inject = plan.in_flight == 0,
                                    .quiet = plan.in_flight == 0};
  while (flow.from.alive() && (plan.in_flight == 0 || flow.open < plan.in_flight) &&
         flow.from.Submit(flow.from.Begin(message::Draft::TaggedMessage(request, flow.tag))) ==
             Error::kNone) {
    ++flow.open;
    ++flow.sent;
  }
}

void Flows::Post(Node& node, Flow* flow) {
  const iovec buffer = {buffer_.data(), buffer_.size()};
  const message::Pattern pattern = {.tag = flow != nullptr ? flow->tag : 0,
                                    .ignore = flow != nullptr ? 0 : UINT64_MAX,
                                    .tagged = true};
  static_cast<void>(node.Submit(
      node.queue().Post({.pattern = pattern, .buffers = {&buffer, 1}, .context = flow})));
}

void Flows::ConsumeAny(Node& node) { Post(node, nullptr); }

void Flows::OnCompletion(Node& node, const Completion& end) {
  Flow& flow = flows_[end.tag];
  if (end.error != Error::kNone) {
    ++flow.failures;
  } else if (end.operation == Operation::kSend) {
    --flow.open;
    Fill(flow);
  } else {
    ++flow.received;
    if (end.context != nullptr) Post(node, &flow);
  }
}

void Flows::RunFor(base::Duration duration) {
  const base::Duration retry_gap = std::chrono::microseconds(50 + 2 * flows_.size());
  for (const base::Time end = cluster_.now() + duration; cluster_.now() < end;) {
    if (cluster_.now() >= next_retry_) {
      next_retry_ = cluster_.now() + retry_gap;
      for (Flow& flow : flows_) Fill(flow);
    }
    cluster_.RunFor(std::min(end, next_retry_) - cluster_.now());
  }
}

}  // namespace skua::test
