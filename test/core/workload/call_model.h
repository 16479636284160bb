// Random calls, alone and in groups, with deadlines and cancels, to servers that answer at once or
// later, fail or shed. Each ends once, its handler runs at most once, and never if the outcome says
// that it did not. Nothing touches its buffers after its end.

#ifndef SKUA_CORE_WORKLOAD_CALL_MODEL_H_
#define SKUA_CORE_WORKLOAD_CALL_MODEL_H_

#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "core/appliance.h"
#include "core/workload/world.h"

namespace skua::test {

class CallModel {
 public:
  explicit CallModel(World& world) : world_(world) {}

  void OnStart(Node& node);

  void Call(Node& from);
  void CallGroup(Node& from);
  void Cancel(Node& node);

  // Answers the calls that handlers left for later.
  void AnswerAll(Node& node);

  bool HasOpenCalls() const;
  void Check() const;

 private:
  enum class Reply : uint8_t { kAnswer, kFail, kShed };

  // Its request begins with its position.
  struct Record {
    Node* from = nullptr;
    std::vector<Node*> to;
    Content sent;
    Content request;  // Skua's until the end, and then overwritten.
    Content room;
    Content answer;
    Reply reply = Reply::kAnswer;
    bool known_handler = true;
    bool is_group = false;
    size_t quorum = 0;
    base::Time deadline = base::kNever;
    std::vector<Error> outcomes;
    std::vector<iovec> rooms;         // A group's, in `room`.
    std::map<size_t, unsigned> runs;  // By node.
    std::optional<Completion> end;
    bool canceled = false;
  };

  Record& Draw(Node& from, base::Duration& timeout);
  void Started(Record& record, Error result);
  void Handle(Appliance& server, const IncomingCall& call);
  static void Answer(Appliance& server, CallId id, const Record& record);
  void OnEnd(const Completion& end);
  void CheckOutcome(const Record& record, Node& to, Error error) const;
  Appliance& Of(const Node& node) { return *current_.at(node.index()); }

  World& world_;
  std::deque<Record> records_;
  std::deque<Appliance> runs_;
  std::map<size_t, Appliance*> current_;
  std::map<size_t, std::vector<std::pair<CallId, const Record*>>> deferred_;
};

}  // namespace skua::test

#endif  // SKUA_CORE_WORKLOAD_CALL_MODEL_H_
