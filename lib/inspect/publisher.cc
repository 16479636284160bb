#include "inspect/publisher.h"

#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "inspect/capture_link.h"
#include "inspect/object_records.h"
#include "inspect/readings.h"
#include "message/device.h"

namespace skua::inspect {
namespace {

// Returns how many were written.
template <typename Record>
size_t WriteRecords(const os::Descriptor& file, const std::vector<Record>& records, size_t offset) {
  const ssize_t bytes = pwrite(file.get(), records.data(), std::span(records).size_bytes(),
                               static_cast<off_t>(offset));
  return std::max<ssize_t>(bytes, 0) / sizeof(Record);
}

}  // namespace

Publisher::Publisher(std::string_view device, int epoll, base::HostCache& hosts) : hosts_(hosts) {
  if (!Share(epoll)) {
    file_ = {};
    private_page_ = std::make_unique<StatusPage>();
    page_ = private_page_.get();
  }
  // A count would not do: libskua and the provider would each keep their own.
  page_->id = epoll;
  std::string_view(SKUA_VERSION).copy(page_->version.data(), page_->version.size() - 1);
  (device.empty() ? "udp" : device).copy(page_->device.data(), page_->device.size() - 1);
  page_->layout = kStatusLayout;
}

Publisher::~Publisher() = default;

bool Publisher::Share(int epoll) {
  // Passing this limit, even with a memfd, is a fatal signal.
  rlimit largest_file{};
  if (getrlimit(RLIMIT_FSIZE, &largest_file) != 0 ||
      largest_file.rlim_cur < PathRecordsOffset(kMaxPeerRecords, kMaxObjectRecords) +
                                  kMaxPathRecords * sizeof(PathRecord)) {
    return false;
  }
  file_ = os::Descriptor(memfd_create(kStatusFileName.data(), MFD_CLOEXEC | MFD_ALLOW_SEALING));
  std::array<int, 2> ends{};
  if (!file_.valid() || fchmod(file_.get(), S_IRUSR | S_IWUSR) != 0 ||
      ftruncate(file_.get(), kPeerRecordsOffset) != 0 ||
      fcntl(file_.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) != 0 ||
      pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) {
    return false;
  }
  pipe_reader_ = os::Descriptor(ends[0]);
  pipe_writer_ = os::Descriptor(ends[1]);
  shared_page_ = Map<StatusPage>(file_.get(), 0, kStatusPageBytes);
  struct stat pipe {};
  epoll_event event{.events = EPOLLIN};
  if (shared_page_ == nullptr || fstat(ends[0], &pipe) != 0 ||
      epoll_ctl(epoll, EPOLL_CTL_ADD, ends[0], &event) != 0) {
    return false;
  }
  page_ =
      new (shared_page_.get()) StatusPage{.pipe_descriptor = ends[1], .pipe_inode = pipe.st_ino};
  return true;
}

void Publisher::Add(message::Device& device) {
  devices_.push_back(&device);
  if (recorder_ != nullptr) InsertCaptureLink(device);
}

WorkerReport Publisher::Report(const message::Engine& engine, size_t max_peers) const {
  WorkerReport report = StartReport(*page_);
  FinishReport(report, GaugesOf(engine.usage()), PeersOf(endpoints_, hosts_, max_peers));
  if (hook_) report.objects = hook_();
  return report;
}

void Publisher::GrantWishes(const message::Engine& engine) {
  served_ = page_->bell;
  DrainPipe();
  if (const uint64_t question = page_->question; question != page_->answer) {
    Answer(engine, question);
  }
  if (const uint64_t wanted = page_->capture_wanted; wanted != page_->capture_running) {
    SwitchCapture(wanted);
  }
}

void Publisher::DrainPipe() {
  std::array<char, 256> bytes;
  const ssize_t count = read(pipe_reader_.get(), bytes.data(), bytes.size());
  if (count > 0) drained_ += count;
}

void Publisher::Answer(const message::Engine& engine, uint64_t question) {
  const PeerRecords records =
      PeersOf(endpoints_, hosts_, std::min<size_t>(page_->max_peers, kMaxPeerRecords));
  const size_t peers = WriteRecords(file_, records.peers, kPeerRecordsOffset);
  const size_t objects =
      hook_ ? WriteRecords(file_, RecordsOf(hook_()), ObjectRecordsOffset(peers)) : 0;
  page_->path_records = WriteRecords(file_, records.paths, PathRecordsOffset(peers, objects));
  page_->peer_records = peers;
  page_->object_records = objects;
  page_->gauges = GaugesOf(engine.usage());
  page_->answer = question;
}

void Publisher::SwitchCapture(uint64_t wanted) {
  for (message::Device* device : devices_) {
    device->Divert(nullptr);
    device->outbox().set_tap(nullptr);
    device->outbox().set_ring_tap(nullptr);
  }
  capture_links_.clear();
  recorder_.reset();
  // Also between two captures, since the one before may have left clear text there.
  fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, kStatusPageBytes,
            kCaptureRingBytes);
  auto recorder = wanted != 0 ? std::make_unique<Recorder>(*page_, file_.get()) : nullptr;
  if (recorder != nullptr && recorder->valid()) {
    recorder_ = std::move(recorder);
    records_clear_text_ = page_->clear_text_for == wanted;
    for (message::Device* device : devices_) InsertCaptureLink(*device);
  }
  page_->capture_running = recorder_ == nullptr ? 0 : wanted;
}

void Publisher::InsertCaptureLink(message::Device& device) {
  capture_links_.push_back(std::make_unique<CaptureLink>(device.link(), *recorder_, hosts_));
  device.Divert(capture_links_.back().get());
  device.outbox().set_ring_tap(capture_links_.back().get());
  if (records_clear_text_) device.outbox().set_tap(capture_links_.back().get());
}

}  // namespace skua::inspect
