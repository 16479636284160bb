// The inside of a worker: a message engine joined to real links, a real clock and real randomness.
//
// The public API and the libfabric provider are both thin layers on this. One thread at a time
// uses it; it has no lock and starts no thread.

#ifndef SKUA_WORKER_CORE_H_
#define SKUA_WORKER_CORE_H_

#include <skua/log.h>
#include <skua/types.h>
#include <sys/types.h>

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/counters.h"
#include "inspect/publisher.h"
#include "message/endpoint.h"
#include "message/engine.h"
#include "worker/clock.h"
#include "worker/key_watch.h"

namespace skua::worker {

// Fails with the name of the first setting that is out of range, and its range.
absl::Status CheckSettings(const Settings& settings);

// The error for a datagram endpoint that is given a key.
absl::Status RefuseDatagrams();

class Core {
 public:
  static absl::StatusOr<std::unique_ptr<Core>> Open(std::string_view device,
                                                    const Settings& settings, LogHook log);
  Core(const Core&) = delete;
  Core& operator=(const Core&) = delete;
  ~Core();

  message::Engine& engine() { return engine_; }
  const base::Counters& counters() const { return publisher_.counters(); }
  void SetReportHook(ReportHook hook) { publisher_.set_hook(std::move(hook)); }
  WorkerReport Report(size_t max_peers) const { return publisher_.Report(engine_, max_peers); }
  base::HostCache& hosts() { return hosts_; }
  Clock& clock() { return clock_; }
  base::Time Now() { return clock_.Now(); }
  uint64_t Random() { return random_.Next(); }  // Unguessable.

  // This is a forked child, whose sockets and counters are still the parent's. Closing anything
  // here would close it there, so it must be abandoned instead.
  bool is_inherited() const;

  // The device that the core was opened on, if `device` is empty. Others open on first use.
  absl::StatusOr<message::Device*> FindDevice(std::string_view device = {});

  // The same for an endpoint that sends bare datagrams. A device with a key refuses that.
  absl::StatusOr<message::Device*> FindDeviceForDatagrams(std::string_view device = {});

  const std::string& first_device() const { return devices_.front().first; }

  // As FindDevice, but null for one that is not open.
  message::Device* KnownDevice(std::string_view device) const;

  // For a link that no driver makes. It has the keys and the neighbours of the first device.
  absl::StatusOr<message::Device*> AddDevice(std::string_view name,
                                             std::unique_ptr<link::Link> link);

  // With no `keys`, it has those of its device's file, if any, and follows that file.
  absl::StatusOr<std::unique_ptr<message::Endpoint>> OpenEndpoint(
      Address wanted, std::string_view device = {}, const link::Share* share = nullptr,
      crypto::SharedKeyring keys = nullptr);

  // Null for none.
  crypto::SharedKeyring KeysOf(const message::Device& device) const { return keys_.KeysOf(device); }

  // Link::PinMemory, on each rail of the device that the core was opened on. Any thread may call
  // it.
  std::shared_ptr<void> PinMemory(base::Bytes memory) const;

  // How a call that has to wait passes the time: it sees that the core is polled, and may sleep for
  // as long as it is told. Other threads may use the core meanwhile.
  using Pause = absl::FunctionRef<void(base::Duration patience)>;

  // Polls until the endpoint's peers have its last packets, or the linger period is over.
  void CloseEndpoint(std::unique_ptr<message::Endpoint> endpoint);
  void CloseEndpoint(std::unique_ptr<message::Endpoint> endpoint, Pause pause);

  // Engine::Release, and then waits until no device reads the targets' buffers any more.
  void Release(std::span<message::CompletionTarget> targets, Pause pause);

  // Call after starting operations or posting receives: sends what should not wait for a poll.
  void Kick() {
    if (engine_.urgent()) engine_.Transmit(clock_.Now());
  }

  // Returns the frames received and sent.
  size_t Poll(size_t budget = SIZE_MAX) {
    publisher_.Serve(engine_);
    return engine_.Poll(clock_, budget);
  }

  void Flush() { engine_.Flush(clock_.Now()); }

  // An epoll descriptor over all links, fixed for the life of the core. After PrepareSleep it
  // becomes readable on an arrival. Any thread may wait on it.
  int descriptor() const { return descriptor_; }

  // Has descriptor() readable while `other` is.
  absl::Status WakeOn(int other) const;

  // Flushes, arms the links and returns the longest safe sleep: zero if there is work now, and
  // Duration::max() if only an arrival can bring any. Completions that wait are not work.
  base::Duration PrepareSleep();

  // PrepareSleep, and the wait itself.
  void Sleep(base::Duration timeout);

 private:
  Core(std::string_view device, const Settings& settings, LogHook log, const base::Secret& secret,
       int descriptor);

  absl::StatusOr<message::Device*> Attach(std::string_view name,
                                          std::span<std::unique_ptr<link::Link>> rails,
                                          std::shared_ptr<KeyFile> keys, uint64_t host_id);
  void WaitForDevices(Pause pause);

  LogHook log_;
  base::HostCache hosts_;
  inspect::Publisher publisher_;
  const LogHook guarded_log_;  // Drivers log inside a poll, which an exception must not unwind.
  link::Environment environment_;
  Clock clock_;
  int descriptor_;
  pid_t opener_;
  const std::unique_ptr<link::LocalHost> local_host_;
  message::Engine engine_;
  KeyWatch keys_{engine_};
  base::SecretStream random_;
  std::vector<std::pair<std::string, message::Device*>> devices_;
  std::vector<link::Link*> first_links_;  // The rails of the first device.
};

}  // namespace skua::worker

#endif  // SKUA_WORKER_CORE_H_
