// A worker's side of inspection: it owns the status file, where the worker's counters live, and
// does what inspectors wish. With no inspector, a poll pays one comparison.
//
// It belongs to the worker's thread, and outlives the worker's engine.

#ifndef SKUA_INSPECT_PUBLISHER_H_
#define SKUA_INSPECT_PUBLISHER_H_

#include <skua/inspect.h>

#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "base/host_cache.h"
#include "base/likely.h"
#include "inspect/status_file.h"
#include "message/endpoint.h"
#include "os/descriptor.h"

namespace skua::inspect {

class Recorder;
class CaptureLink;

class Publisher {
 public:
  // Inspectors make `epoll` readable. Where the system has no memfd to give, the worker still runs
  // and cannot be inspected from outside.
  Publisher(std::string_view device, int epoll, base::HostCache& hosts);
  Publisher(const Publisher&) = delete;
  Publisher& operator=(const Publisher&) = delete;
  ~Publisher();

  base::Counters& counters() const { return page_->counters; }

  void Add(message::Device& device);
  void Add(message::Endpoint& endpoint) { endpoints_.PushBack(endpoint); }

  void set_hook(ReportHook hook) { hook_ = std::move(hook); }

  // Call before each poll.
  void Serve(const message::Engine& engine) {
    if (SKUA_UNLIKELY(page_->bell.load(std::memory_order_relaxed) != served_)) {
      GrantWishes(engine);
    }
  }

  // Call before each sleep.
  void PrepareSleep(const message::Engine& engine) {
    if (page_->bell.load(std::memory_order_relaxed) != drained_) DrainPipe();
    Serve(engine);
  }

  WorkerReport Report(const message::Engine& engine, size_t max_peers) const;

 private:
  bool Share(int epoll);
  void GrantWishes(const message::Engine& engine);
  void DrainPipe();
  void Answer(const message::Engine& engine, uint64_t question);
  void SwitchCapture(uint64_t wanted);
  void InsertCaptureLink(message::Device& device);

  base::HostCache& hosts_;
  StatusPage* page_ = nullptr;
  uint32_t served_ = 0;
  uint32_t drained_ = 0;  // Bytes taken from the pipe, which gets one for each ring of the bell.
  std::unique_ptr<StatusPage, Unmap> shared_page_;
  std::unique_ptr<StatusPage> private_page_;
  os::Descriptor file_;
  os::Descriptor pipe_reader_;
  os::Descriptor pipe_writer_;  // Without a writer, the reader would seem readable for ever.

  ReportHook hook_;
  std::vector<message::Device*> devices_;
  base::List<message::Endpoint> endpoints_;
  std::unique_ptr<Recorder> recorder_;
  bool records_clear_text_ = false;
  std::vector<std::unique_ptr<CaptureLink>> capture_links_;
};

}  // namespace skua::inspect

#endif  // SKUA_INSPECT_PUBLISHER_H_
