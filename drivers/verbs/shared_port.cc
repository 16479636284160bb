#include "verbs/shared_port.h"

#include <utility>

namespace skua::verbs {

absl::StatusOr<NoticeSocket> SharedPort::Open(const base::IpHost& host, uint16_t port,
                                              base::HostCache& hosts,
                                              link::TroubleQueue& troubles) {
  const std::lock_guard lock(mutex_);
  std::erase_if(sockets_, [](const Socket& socket) { return socket.descriptor.expired(); });
  for (const Socket& socket : sockets_) {
    if (socket.local != hosts.table().Name(host, port)) continue;
    if (auto descriptor = socket.descriptor.lock()) {
      return NoticeSocket(std::move(descriptor), socket.local, hosts, troubles);
    }
  }
  absl::StatusOr<NoticeSocket> opened = NoticeSocket::Open(host, port, hosts, troubles);
  if (opened.ok()) sockets_.push_back({opened->local(), opened->shared_descriptor()});
  return opened;
}

void SharedPort::SetOpen(size_t index, bool open) {
  const std::lock_guard lock(mutex_);
  inboxes_[index].open = open;
  inboxes_[index].answers.clear();
}

void SharedPort::PassOn(size_t from, const Heard& answer) {
  constexpr size_t kMostUnread = 4096;
  const std::lock_guard lock(mutex_);
  for (Inbox& inbox : inboxes_) {
    if (!inbox.open || &inbox == &inboxes_[from] || inbox.answers.size() == kMostUnread) continue;
    inbox.answers.push_back(answer);
    inbox.has_answers = true;
  }
}

void SharedPort::TakeAnswers(size_t index, std::vector<Heard>& answers) {
  Inbox& inbox = inboxes_[index];
  if (!inbox.has_answers) return;
  const std::lock_guard lock(mutex_);
  answers.insert(answers.end(), inbox.answers.begin(), inbox.answers.end());
  inbox.answers.clear();
  inbox.has_answers = false;
}

}  // namespace skua::verbs
