#include "fabric/event/event_queue.h"

#include <algorithm>

namespace skua::fabric {
namespace {

fi_ops_eq event_queue_ops = {.size = sizeof(fi_ops_eq),
                             .read = kEntry<&EventQueue::Read>,
                             .readerr = kEntry<&EventQueue::ReadError>,
                             .write = kEntry<&EventQueue::Write>,
                             .sread = kEntry<&EventQueue::BlockingRead>,
                             .strerror = kEntry<&EventQueue::DescribeError>};

std::vector<std::byte> JoinBytes(const void* head, size_t head_size, base::Bytes tail = {}) {
  std::vector<std::byte> bytes(head_size + tail.size());
  base::Copy(bytes.data(), static_cast<const std::byte*>(head), head_size);
  base::Copy(bytes.data() + head_size, tail.data(), tail.size());
  return bytes;
}

}  // namespace

EventQueue::EventQueue(Fabric& fabric, const fi_eq_attr& attributes, void* context)
    : fid_eq{.fid = MakeFid<EventQueue>(FI_CLASS_EQ, context), .ops = &event_queue_ops},
      fabric_(&fabric),
      attributes_(attributes) {}

EventQueue::~EventQueue() { LeaveWaitSet(); }

// Every queue can be written to, and the manual makes affinity a hint.
int EventQueue::Open() {
  if ((attributes_.flags & ~(FI_WRITE | FI_AFFINITY)) != 0) return -FI_EBADFLAGS;
  return JoinWaitSet(*fabric_, attributes_.wait_obj, attributes_.wait_set);
}

void EventQueue::Post(uint32_t type, const fi_eq_entry& entry) {
  Append({.type = type,
          .source = entry.fid,
          .bytes = JoinBytes(&entry, sizeof entry),
          .min_size = sizeof entry});
}

void EventQueue::PostConnection(uint32_t type, fid_t source, Info info, base::Bytes data) {
  const fi_eq_cm_entry entry{.fid = source, .info = info.get()};
  Append({.type = type,
          .source = source,
          .bytes = JoinBytes(&entry, sizeof entry, data),
          .min_size = sizeof entry,
          .info = std::move(info)});
}

void EventQueue::PostError(const fi_eq_err_entry& entry, base::Bytes data, std::string cause) {
  Append({.source = entry.fid,
          .error = entry,
          .bytes = {data.begin(), data.end()},
          .cause = std::move(cause)});
}

void EventQueue::Forget(fid_t source) {
  const std::lock_guard lock(mutex_);
  std::erase_if(events_, [source](const Event& event) { return event.source == source; });
}

ssize_t EventQueue::Read(uint32_t* type, void* buffer, size_t size, uint64_t flags) {
  if ((flags & ~FI_PEEK) != 0) return -FI_EBADFLAGS;
  const std::lock_guard lock(mutex_);
  if (events_.empty()) return -FI_EAGAIN;
  Event& event = events_.front();
  if (event.error) return -FI_EAVAIL;
  if (size < event.min_size) return -FI_ETOOSMALL;
  size = std::min(size, event.bytes.size());
  base::Copy(static_cast<std::byte*>(buffer), event.bytes.data(), size);
  if (type != nullptr) *type = event.type;
  if ((flags & FI_PEEK) == 0) {
    (void)event.info.release();
    events_.pop_front();
  }
  return static_cast<ssize_t>(size);
}

ssize_t EventQueue::ReadError(fi_eq_err_entry* entry, uint64_t flags) {
  if ((flags & ~FI_PEEK) != 0) return -FI_EBADFLAGS;
  const std::lock_guard lock(mutex_);
  if (events_.empty() || !events_.front().error) return -FI_EAGAIN;
  const fi_eq_err_entry& error = *events_.front().error;
  entry->fid = error.fid;
  entry->context = error.context;
  entry->data = error.data;
  entry->err = error.err;
  entry->prov_errno = error.prov_errno;
  last_error_.Give(fabric_->api_version, error.prov_errno, events_.front().cause,
                   events_.front().bytes, entry->err_data, &entry->err_data_size);
  if ((flags & FI_PEEK) == 0) events_.pop_front();
  return sizeof *entry;
}

const char* EventQueue::DescribeError(int provider_error, const void* data, char* buffer,
                                      size_t size) {
  const std::lock_guard lock(mutex_);
  return last_error_.Describe(provider_error, data, buffer, size);
}

ssize_t EventQueue::Write(uint32_t type, const void* buffer, size_t size, uint64_t flags) {
  if (flags != 0) return -FI_EBADFLAGS;
  if (buffer == nullptr && size != 0) return -FI_EINVAL;
  Append({.type = type, .bytes = JoinBytes(buffer, size), .min_size = size});
  return static_cast<ssize_t>(size);
}

ssize_t EventQueue::BlockingRead(uint32_t* type, void* buffer, size_t size, int timeout_ms,
                                 uint64_t flags) {
  const Patience patience(timeout_ms);
  const auto ready = [this] { return HasNews(); };
  for (;;) {
    const ssize_t result = Read(type, buffer, size, flags);
    if (result != -FI_EAGAIN || patience.exhausted()) return result;
    if (SleepOn(*this, ready, patience) == Woken::kBySignal) return Read(type, buffer, size, flags);
  }
}

bool EventQueue::TakeNews() {
  const std::lock_guard lock(mutex_);
  return HasNews();
}

void EventQueue::Append(Event event) {
  const std::lock_guard lock(mutex_);
  events_.push_back(std::move(event));
  watches_.WakeReady();
}

base::Duration EventQueue::Arm(const worker::Watch& watch) {
  const std::lock_guard lock(mutex_);
  if (watch.ready()) return base::Duration::zero();
  watches_.Add(watch);
  return base::Duration::max();
}

void EventQueue::Disarm(const worker::Watch& watch) {
  const std::lock_guard lock(mutex_);
  watches_.Remove(watch);
}

}  // namespace skua::fabric
