// A node with lib/service on top, wired as the C++ API has it. It lasts for one run of the node.

#ifndef SKUA_CORE_APPLIANCE_H_
#define SKUA_CORE_APPLIANCE_H_

#include <deque>
#include <functional>

#include "cluster/cluster.h"
#include "service/bounded_receives.h"
#include "service/services.h"

namespace skua::test {

class Appliance final : public Layer {
 public:
  Appliance(Cluster& cluster, Node& node)
      : node_(node),
        reactor_(node.engine(), completions_, [&cluster] { return cluster.now(); }),
        receives_(reactor_),
        services_(reactor_, node.endpoint()) {
    node.set_layer(this);
  }
  Appliance(const Appliance&) = delete;
  Appliance& operator=(const Appliance&) = delete;
  ~Appliance() {
    if (!stopped_) node_.Kill();
  }

  Node& node() const { return node_; }
  Address address() const { return node_.address(); }
  bool stopped() const { return stopped_; }
  size_t open() const { return services_.size() + receives_.size(); }

  // These arrange a poll.
  service::Services* operator->() { return node_.engine(), &services_; }
  service::Reactor& reactor() { return node_.engine(), reactor_; }
  service::BoundedReceives& receives() { return node_.engine(), receives_; }

  // Takes each completion. While it is empty, they gather in `ended`.
  std::function<void(const Completion&)> on_completion;
  std::deque<Completion> ended;

  void TakeCompletions() {
    while (!completions_.empty()) {
      Completion completion = completions_.front();
      completions_.Pop();
      receives_.Restore(completion);
      on_completion ? on_completion(completion) : ended.push_back(completion);
    }
  }

 private:
  base::Time AfterPoll(message::Engine& engine, base::Time now) override {
    reactor_.Run(engine.AreLinksDrained(), now);
    const base::Time due = node_.is_rare_poller() ? now : reactor_.PrepareSleep();
    TakeCompletions();
    return due;
  }

  void Stop() override {
    stopped_ = true;
    services_.Stop();
    TakeCompletions();
  }

  Node& node_;
  bool stopped_ = false;
  message::CompletionQueue completions_;
  service::Reactor reactor_;
  service::BoundedReceives receives_;
  service::Services services_;
};

}  // namespace skua::test

#endif  // SKUA_CORE_APPLIANCE_H_
