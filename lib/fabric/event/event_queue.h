// fid_eq: connection and control events. It has its own lock, and polls nothing: the progress
// thread of each domain and passive endpoint makes the progress that fills it.

#ifndef SKUA_FABRIC_EVENT_EVENT_QUEUE_H_
#define SKUA_FABRIC_EVENT_EVENT_QUEUE_H_

#include <deque>
#include <mutex>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "fabric/errors.h"
#include "fabric/event/wait_set.h"
#include "fabric/info/info.h"

namespace skua::fabric {

class EventQueue final : public fid_eq, public Object, public Waitable, private worker::Monitor {
 public:
  using Fid = fid_eq;

  EventQueue(Fabric& fabric, const fi_eq_attr& attributes, void* context);
  ~EventQueue();
  int Open();
  int Control(int command, void* argument) { return ControlWait(command, argument); }

  // These may be called under a domain's lock.
  void Post(uint32_t type, const fi_eq_entry& entry);
  void PostConnection(uint32_t type, fid_t source, Info info, base::Bytes data);
  void PostError(const fi_eq_err_entry& entry, base::Bytes data = {}, std::string cause = {});

  // Drops the events of an object that is closing.
  void Forget(fid_t source);

  ssize_t Read(uint32_t* type, void* buffer, size_t size, uint64_t flags);
  ssize_t ReadError(fi_eq_err_entry* entry, uint64_t flags);
  const char* DescribeError(int provider_error, const void* data, char* buffer, size_t size);
  ssize_t Write(uint32_t type, const void* buffer, size_t size, uint64_t flags);
  ssize_t BlockingRead(uint32_t* type, void* buffer, size_t size, int timeout_ms, uint64_t flags);

  Monitor& monitor() override { return *this; }
  bool HasNews() override { return !events_.empty(); }
  bool TakeNews() override;

 private:
  struct Event {
    uint32_t type = 0;
    fid_t source = nullptr;
    std::optional<fi_eq_err_entry> error;
    std::vector<std::byte> bytes;  // The entry, or an error's data.
    size_t min_size = 0;           // A reader may cut connection data short, and nothing else.
    Info info;                     // The reader's, once the event is read.
    std::string cause;             // Of an error, in words.
  };

  void Append(Event event);

  base::Duration Arm(const worker::Watch& watch) override;
  void Disarm(const worker::Watch& watch) override;
  int descriptor() const override { return -1; }

  Use<Fabric> fabric_;
  const fi_eq_attr attributes_;
  std::mutex mutex_;
  std::deque<Event> events_;
  LastError last_error_;
  worker::WatchList watches_;
};

}  // namespace skua::fabric

#endif  // SKUA_FABRIC_EVENT_EVENT_QUEUE_H_
