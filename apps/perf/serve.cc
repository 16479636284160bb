// skua-perf serve: a responder on each core.

#include <cinttypes>
#include <mutex>

#include "common/host_port.h"
#include "common/interrupt.h"
#include "common/output.h"
#include "perf/commands.h"
#include "perf/cores.h"
#include "perf/names.h"
#include "perf/native_transport.h"
#include "perf/responder.h"
#include "perf/result_file.h"
#include "perf/shared_options.h"

namespace skua::perf {
namespace {

// What the cores share.
struct Service {
  Placement placement;
  apps::HostPort listen;
  bool once = false;
  bool one_port = false;

  std::atomic<bool> failed = false;
  std::atomic<bool> has_served = false;
  std::atomic<int> busy_cores = 0;

  std::mutex mutex;
  Responder::Totals totals;
  Counters counters;
};

class ServingCore final : private Listener {
 public:
  ServingCore(Service& service, Transport& transport)
      : service_(service), transport_(transport), responder_(transport) {}

  absl::Status Run(const std::string& listen) {
    if (absl::Status status = responder_.Open(listen); !status.ok()) return status;
    const bool is_everywhere = service_.listen.is_wildcard() && service_.placement.uses_skua();
    std::fputs(apps::DescribeListener(DescribeName(responder_.name()), is_everywhere).c_str(),
               stdout);
    std::fflush(stdout);
    while (!apps::IsInterrupted() && !service_.failed && !IsFinished()) ServeAWhile();

    const std::lock_guard lock(service_.mutex);
    service_.totals.sessions += responder_.totals().sessions;
    service_.totals.messages += responder_.totals().messages;
    service_.totals.frames += responder_.totals().frames;
    service_.totals.corrupt += responder_.totals().corrupt;
    for (const auto& [name, value] : transport_.ReadCounters()) service_.counters[name] += value;
    return absl::OkStatus();
  }

 private:
  // Polls without rest while it has sessions, since waking up would add to their round trips.
  void ServeAWhile() {
    for (int round = 0; round < 256; ++round) {
      transport_.Poll(*this);
      responder_.AfterPoll();
    }
    const Clock::time_point now = Clock::now();
    if (now >= next_expiry_) {
      next_expiry_ = now + std::chrono::seconds(10);
      responder_.Expire(now);
    }
    const bool busy = responder_.open_sessions() > 0;
    if (busy != busy_) service_.busy_cores += busy ? 1 : -1;
    busy_ = busy;
    if (responder_.totals().sessions > 0) service_.has_served = true;
    if (!busy) transport_.Doze();
  }

  // The delay lets the last farewell leave.
  bool IsFinished() {
    if (!service_.once) return false;
    if (!service_.has_served || service_.busy_cores > 0) {
      finish_at_.reset();
      return false;
    }
    if (!finish_at_) finish_at_ = Clock::now() + std::chrono::milliseconds(20);
    return Clock::now() >= *finish_at_;
  }

  void OnMessage(const Message& message) override { responder_.OnMessage(message); }
  void OnTransferred(Header /*header*/) override {}

  // A generator that dies fails all that was on the way to it. That is news once.
  void OnFailure(const std::string& cause) override {
    if (cause != std::exchange(last_failure_, cause)) apps::Say(cause);
  }

  Service& service_;
  Transport& transport_;
  Responder responder_;
  bool busy_ = false;
  Clock::time_point next_expiry_;
  std::optional<Clock::time_point> finish_at_;
  std::string last_failure_;
};

absl::Status ServeAsShard(Service& service, const Lcore& core) {
  const auto transport = OpenNativeTransport(core.worker, {core.index, core.count});
  absl::Status status = ServingCore(service, *transport).Run(service.listen.ToString());
  if (!status.ok()) service.failed = true;
  return status;
}

absl::Status ServeOnCore(Service& service, const Lcore& core) {
  if (service.one_port) return ServeAsShard(service, core);
  const size_t first_port = service.listen.port;
  if (first_port + core.count - 1 > UINT16_MAX) {
    return absl::OutOfRangeError("--listen leaves no room for a port on each core");
  }
  const auto port = static_cast<uint16_t>(first_port == 0 ? 0 : first_port + core.index);
  const std::string listen = apps::HostPort{service.listen.host, port}.ToString();
  const auto transport = OpenTransport(core, {service.placement.provider, listen, true});
  absl::Status status =
      transport.ok() ? ServingCore(service, **transport).Run(listen) : transport.status();
  if (!status.ok()) service.failed = true;
  return status;
}

}  // namespace

int Serve(std::span<char* const> arguments) {
  apps::CommandLine line(
      "skua-perf serve", "--listen HOST:PORT [OPTION...]",
      "Answers any number of generators, and reflects their packets, until it is\ninterrupted.",
      "  skua-perf serve --listen 10.0.0.2:7000\n"
      "  skua-perf serve --listen :7000 --device xdp:eth1 --cores 2-3\n"
      "  skua-perf serve --listen 10.0.0.2:7000 --provider 'tcp;ofi_rxm'\n");
  Service service = {.placement = {.serves = true}};
  std::string json_path;
  line.Add("listen", "HOST:PORT",
           "No host means every address of the device, or of its first rail,\n"
           "and port 0 any that is free.\n"
           "Further cores take the ports that follow",
           apps::Into(service.listen, apps::HostPort::Parse));
  AddPlacementOptions(line, service.placement);
  line.AddSwitch("one-port", "All cores share the port, and generators are spread over them",
                 service.one_port);
  line.AddSwitch("once", "Exit when the first job has ended", service.once);
  line.Add("json", "FILE", "Write the totals and counters there at exit", apps::Into(json_path));
  if (const auto exit_status = line.Parse(arguments)) return *exit_status;
  if (!line.Has("listen")) return line.Reject("--listen HOST:PORT is needed");
  if (service.one_port && service.listen.port == 0) {
    return line.Reject("--one-port needs a port other than 0 in --listen");
  }
  if (service.one_port && !service.placement.provider.empty()) {
    return line.Reject("--one-port needs Skua's own API: leave out --provider");
  }
  if (const char* mistake = FindMisplacement(line, service.placement)) return line.Reject(mistake);
  if (const absl::Status status = apps::CheckWritable(json_path); !status.ok()) {
    return apps::Conclude(status);
  }

  apps::CatchInterrupts();
  absl::Status status =
      OnEachCore(service.placement, [&](const Lcore& core) { return ServeOnCore(service, core); });
  if (!status.ok()) return apps::Conclude(status);
  const Responder::Totals& totals = service.totals;
  std::printf("Served %" PRIu64 " flows and %" PRIu64 " messages, %" PRIu64 " of them corrupt\n",
              totals.sessions, totals.messages, totals.corrupt);
  if (totals.frames > 0) std::printf("Received %" PRIu64 " test frames\n", totals.frames);
  if (!json_path.empty()) {
    status = apps::WriteFile(json_path, TotalsToJson(totals, service.counters));
  }
  if (totals.corrupt > 0) status.Update(absl::DataLossError("payloads arrived corrupt"));
  return apps::Conclude(status);
}

}  // namespace skua::perf
