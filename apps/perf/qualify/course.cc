#include "perf/qualify/course.h"

#include "common/device_string.h"
#include "common/interrupt.h"
#include "common/keys.h"
#include "perf/qualify/client.h"

namespace skua::perf::qualify {
namespace {

class Course {
 public:
  Course(Context context, Record& record) : context_(std::move(context)), record_(record) {}

  Sides Run();

 private:
  using Check = std::function<Outcome(const Context&)>;

  absl::Status Contact(Request::Kind kind);
  void Begin();
  void TakeAll();
  void Take(const char* name, const Check& check);
  void TakeWithListener(const char* name, const Check& check);
  void TakeWithDatagrams(const char* name, const Check& check);
  Sides Describe();

  Context context_;
  Record& record_;
  bool in_contact_ = false;
};

Sides Course::Run() {
  Begin();
  if (in_contact_) TakeAll();
  Sides sides = Describe();
  record_.Add("set_up", JudgeSetUp(sides));
  if (in_contact_ && context_.far) {
    Client(context_.worker, context_.server, context_.timeout)
        .Ask({Request::Kind::kEnd})
        .IgnoreError();
  }
  return sides;
}

void Course::TakeAll() {
  TakeWithDatagrams("frames", CheckFrames);
  // Frames that were too large on purpose are no sign of a lossy path.
  const Sides before = Describe();
  for (const Traffic traffic :
       {Traffic::kTagged, Traffic::kActive, Traffic::kWrite, Traffic::kRead}) {
    Take(kTrafficNames.at(static_cast<size_t>(traffic)),
         [traffic](const Context& context) { return CheckSizes(context, traffic); });
  }
  Take("atomics", CheckAtomics);
  Take("load", CheckLoad);
  TakeWithDatagrams("sleep", CheckSleep);
  Take("latency", MeasureLatency);
  Take("rate", MeasureRate);
  Take("bandwidth_out",
       [](const Context& context) { return MeasureBandwidth(context, Traffic::kTagged); });
  Take("bandwidth_in",
       [](const Context& context) { return MeasureBandwidth(context, Traffic::kRead); });
  const Sides after = Describe();
  Take("cores", [&](const Context&) { return JudgeCores(before, after); });
  Take("loss", [&](const Context&) { return JudgeCounters(before, after); });
  // Last, since a further worker may change how the first uses its queue.
  TakeWithListener("workers", CheckWorkers);
}

// A plain server shows itself by refusing.
absl::Status Course::Contact(Request::Kind kind) {
  const absl::StatusOr<std::string> answer =
      Client(context_.worker, context_.server, context_.timeout).Ask({kind});
  Side far;
  in_contact_ = answer.ok() ? far.Decode(AsBytes(*answer)) : absl::IsAborted(answer.status());
  if (!answer.ok()) return in_contact_ ? absl::OkStatus() : answer.status();
  if (!in_contact_) return absl::DataLossError("the far host's account of itself makes no sense");
  context_.far = std::move(far);
  return absl::OkStatus();
}

void Course::Begin() {
  const absl::Status status = Contact(Request::Kind::kBegin);
  PrintSide("Near host", context_.recorder.side());
  if (context_.far) PrintSide("Far host", *context_.far);
  if (!status.ok()) {
    const Side near = context_.recorder.SideWithCounters(context_.worker);
    const std::string cure =
        apps::IsAboutKeys(std::string(status.message()))
            ? "give both hosts the same key file; `skua-info keys FILE` lists its ids"
            : CureForSilence(near, context_.server);
    return record_.Add("contact", Outcome::Failed(status, cure));
  }
  context_.recorder.NoteContact();
  Outcome outcome = {.summary = context_.server.ToString() + " answers"};
  if (!context_.far) {
    outcome.advice.push_back({"the far host runs `skua-perf serve`, which cannot do every check",
                              "run `skua-perf qualify --listen` there"});
  }
  record_.Add("contact", outcome);
}

void Course::Take(const char* name, const Check& check) {
  if (apps::IsInterrupted()) return;
  if (!in_contact_) return record_.Add(name, {Verdict::kSkipped, "the far host does not answer"});
  Outcome outcome = check(context_);
  if (outcome.verdict == Verdict::kFailed && !Contact(Request::Kind::kDescribe).ok()) {
    outcome.Fail("the far host no longer answers",
                 "see whether it still runs, and look at both links' logs in the file");
  }
  record_.Add(name, std::move(outcome));
}

void Course::TakeWithListener(const char* name, const Check& check) {
  if (context_.far || !in_contact_) return Take(name, check);
  record_.Add(name, {Verdict::kSkipped, "it needs `qualify --listen` on the far host"});
}

void Course::TakeWithDatagrams(const char* name, const Check& check) {
  if (apps::KeyFileOf(context_.recorder.side().device).empty())
    return TakeWithListener(name, check);
  record_.Add(name,
              {Verdict::kSkipped, "it needs plain datagrams, which a device with a key refuses"});
}

Sides Course::Describe() {
  if (in_contact_ && context_.far) {
    const absl::Status status = Contact(Request::Kind::kDescribe);
    if (!status.ok()) record_.Add("far_host", Outcome::Failed(status, "see whether it still runs"));
  }
  return {context_.recorder.SideWithCounters(context_.worker), context_.far};
}

}  // namespace

Sides RunCourse(Context context, Record& record) {
  return Course(std::move(context), record).Run();
}

}  // namespace skua::perf::qualify
