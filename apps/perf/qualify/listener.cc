#include "perf/qualify/listener.h"

#include <cstdio>
#include <list>

#include "common/host_port.h"
#include "common/interrupt.h"
#include "perf/names.h"
#include "perf/native_transport.h"
#include "perf/qualify/echoer.h"
#include "perf/qualify/request.h"
#include "perf/responder.h"

namespace skua::perf::qualify {
namespace {

// A responder on one worker.
class Desk final : private Listener {
 public:
  // True if it has taken the message.
  using Filter = std::function<bool(const Message&)>;

  Desk(Worker& worker, Filter filter)
      : transport_(OpenNativeTransport(worker)),
        responder_(*transport_),
        filter_(std::move(filter)) {}

  Transport& transport() { return *transport_; }
  Responder& responder() { return responder_; }
  // Its host is a wildcard if it listens everywhere.
  Address address() { return transport_->AsNative({})->local; }

  void Poll() {
    transport_->Poll(*this);
    responder_.AfterPoll();
  }

 private:
  void OnMessage(const Message& message) override {
    if (message.header.kind != Kind::kHello || !filter_ || !filter_(message)) {
      responder_.OnMessage(message);
    }
  }
  void OnTransferred(Header /*header*/) override {}
  void OnFailure(const std::string& /*cause*/) override {}  // The other host sees and reports it.

  std::unique_ptr<Transport> transport_;
  Responder responder_;
  Filter filter_;
};

class ListeningHost {
 public:
  ListeningHost(Worker& worker, Recorder& recorder)
      : worker_(worker),
        recorder_(recorder),
        desk_(worker, [this](const Message& message) { return TakeRequest(message); }) {}

  absl::Status Run(const std::string& address);

 private:
  struct Helper {
    explicit Helper(Worker opened) : worker(std::move(opened)), desk(worker, nullptr) {}

    Worker worker;
    Desk desk;
  };

  bool TakeRequest(const Message& message);
  void PollAWhile();
  absl::StatusOr<std::string> Carry(const Request& request, Address asker);
  absl::StatusOr<std::string> StartEchoes(uint64_t manner, Address asker);
  absl::StatusOr<std::string> StartWorkers(uint64_t count);
  std::string Rest();
  Address FurtherAddress(size_t offset);

  Worker& worker_;
  Recorder& recorder_;
  Desk desk_;
  bool has_fixed_port_ = false;
  std::optional<std::pair<Request, Route>> request_;
  std::optional<Echoer> echoer_;
  std::list<Helper> helpers_;
  Counters before_helpers_;
  Clock::time_point rest_at_ = Clock::time_point::max();  // In case the other host has died.
  Clock::time_point end_at_ = Clock::time_point::max();
};

absl::Status ListeningHost::Run(const std::string& address) {
  if (absl::Status status = desk_.responder().Open(address); !status.ok()) return status;
  const apps::HostPort asked = *apps::HostPort::Parse(address);
  has_fixed_port_ = asked.port != 0;
  const std::string name = DescribeName(desk_.responder().name());
  std::fputs(apps::DescribeListener(name, asked.is_wildcard()).c_str(), stdout);
  std::fflush(stdout);
  Clock::time_point expire_at;
  for (Clock::time_point now; !apps::IsInterrupted() && (now = Clock::now()) < end_at_;) {
    if (now >= rest_at_) Rest();
    if (now >= expire_at) {
      expire_at = now + std::chrono::seconds(10);
      desk_.responder().Expire(now);
    }
    if (echoer_) {
      echoer_->Rest();
    } else if (helpers_.empty() && desk_.responder().open_sessions() == 0) {
      desk_.transport().Doze();
    }
    PollAWhile();
  }
  if (!apps::IsInterrupted())
    std::puts("The qualification has ended; the other host has the result");
  return absl::OkStatus();
}

void ListeningHost::PollAWhile() {
  for (int round = 0; round < 256 && !request_; ++round) {
    desk_.Poll();
    if (echoer_) echoer_->AfterPoll();
    for (Helper& helper : helpers_) helper.desk.Poll();
  }
  if (!request_) return;
  const auto [request, route] = *std::exchange(request_, std::nullopt);
  const absl::StatusOr<std::string> answer =
      Carry(request, desk_.transport().AsNative(route)->peer);
  // The asker has nothing else under way, so there is room.
  desk_.transport().SendCopy(route, {answer.ok() ? Kind::kWelcome : Kind::kRefusal},
                             answer.ok() ? *answer : std::string(answer.status().message()));
  worker_.Flush();
}

// Carrying it out may close an endpoint, which must wait until the poll is over.
bool ListeningHost::TakeRequest(const Message& message) {
  Request request;
  if (!request.Decode(message.payload)) return false;
  request_.emplace(request, message.from);
  return true;
}

absl::StatusOr<std::string> ListeningHost::Carry(const Request& request, Address asker) {
  rest_at_ = Clock::now() + std::chrono::minutes(10);
  switch (request.kind) {
    case Request::Kind::kBegin:
      Rest();
      recorder_.NoteContact();
      recorder_.InspectWayTo(asker);
      [[fallthrough]];
    case Request::Kind::kDescribe:
      return recorder_.SideWithCounters(worker_).Encode();
    case Request::Kind::kEcho:
      return StartEchoes(request.argument, asker);
    case Request::Kind::kWorkers:
      return StartWorkers(request.argument);
    case Request::Kind::kRest:
      return Rest();
    case Request::Kind::kEnd:
      end_at_ = Clock::now() + std::chrono::milliseconds(100);  // Lets the answer leave.
  }
  return "";
}

absl::StatusOr<std::string> ListeningHost::StartEchoes(uint64_t manner, Address asker) {
  if (manner > static_cast<uint64_t>(Echo::kFromSleep)) {
    return absl::InvalidArgumentError("it knows no such echo");
  }
  if (!echoer_) {
    absl::StatusOr<DatagramEndpoint> endpoint = worker_.OpenDatagramEndpoint({FurtherAddress(1)});
    if (!endpoint.ok()) return endpoint.status();
    echoer_.emplace(worker_, *std::move(endpoint));
  }
  echoer_->Serve(asker, static_cast<Echo>(manner));
  return Writer().Number(echoer_->port()).Take();
}

absl::StatusOr<std::string> ListeningHost::StartWorkers(uint64_t count) {
  if (count > kMostWorkers) return absl::OutOfRangeError("it cannot have so many workers");
  Rest();
  Writer ports;
  ports.Number(desk_.address().port());
  while (helpers_.size() + 1 < count) {
    absl::StatusOr<Worker> worker = Worker::Open(recorder_.worker_options());
    if (!worker.ok()) return worker.status();
    Desk& desk = helpers_.emplace_back(*std::move(worker)).desk;
    const absl::Status status =
        desk.responder().Open(FurtherAddress(1 + helpers_.size()).ToString());
    if (!status.ok()) return status;
    ports.Number(desk.address().port());
  }
  before_helpers_ = CountersOf(worker_);
  return ports.Take();
}

std::string ListeningHost::Rest() {
  Writer totals;
  for (const char* name : {"link_frames_received", "link_handed_over"}) {
    uint64_t total = CountersOf(worker_)[name] - before_helpers_[name];
    for (const Helper& helper : helpers_) total += CountersOf(helper.worker)[name];
    totals.Number(total);
  }
  echoer_.reset();
  helpers_.clear();
  rest_at_ = Clock::time_point::max();
  return totals.Take();
}

Address ListeningHost::FurtherAddress(size_t offset) {
  const Address own = desk_.address();
  return own.WithPort(has_fixed_port_ ? own.port() + offset : 0);
}

}  // namespace

absl::Status Listen(Worker& worker, Recorder& recorder, const std::string& address) {
  return ListeningHost(worker, recorder).Run(address);
}

}  // namespace skua::perf::qualify
