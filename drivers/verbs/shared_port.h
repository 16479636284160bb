// What the shards of one port have in common: its sockets, and the answers that come to them.
//
// Whichever shard reads a question answers it, with its own queue pair. Whichever reads an answer
// passes it to the others, since any may have asked. A peer sends to the queue pair that it heard
// of last, so a shard draws its peers to itself by asking for theirs.

#ifndef SKUA_VERBS_SHARED_PORT_H_
#define SKUA_VERBS_SHARED_PORT_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/status/statusor.h"
#include "verbs/location.h"
#include "verbs/notice_socket.h"

namespace skua::verbs {

struct Heard {
  Address local;
  Address source;
  Notice notice;
};

// Thread-safe.
class SharedPort {
 public:
  explicit SharedPort(size_t count) : inboxes_(count) {}

  // As NoticeSocket::Open, but it takes the socket that another shard has there.
  absl::StatusOr<NoticeSocket> Open(const base::IpHost& host, uint16_t port, base::HostCache& hosts,
                                    link::TroubleQueue& troubles);

  // Only a shard that is open is passed anything.
  void SetOpen(size_t index, bool open);
  void PassOn(size_t from, const Heard& answer);
  void TakeAnswers(size_t index, std::vector<Heard>& answers);

 private:
  struct Inbox {
    bool open = false;
    std::atomic<bool> has_answers = false;
    std::vector<Heard> answers;
  };

  struct Socket {
    Address local;
    std::weak_ptr<const os::Descriptor> descriptor;
  };

  std::mutex mutex_;
  std::vector<Inbox> inboxes_;
  std::vector<Socket> sockets_;
};

}  // namespace skua::verbs

#endif  // SKUA_VERBS_SHARED_PORT_H_
