#include "block/target/roster.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace skua::block {
namespace {

// Of one connection, with jobs. Each has limits of its own.
constexpr ptrdiff_t kMostGenerations = 4;

bool IsUnused(const Queue& queue) { return queue.started == 0 && queue.waiting.empty(); }

}  // namespace

// A write that was being pulled into a volume's memory ended with the endpoint.
Roster::~Roster() {
  for (const Job& job : jobs_) {
    if (job.is_writing) job.queue->gate->EndWrite();
  }
}

Job* Roster::NewJob(const Requester& from, const Request& request,
                    const std::shared_ptr<Export>& volume) {
  Client* const client = ClientFor(from, request);
  if (client == nullptr || client->unanswered >= kMaxTotalDepth) return nullptr;
  const auto [place, is_new] = client->queues.try_emplace(volume.get());
  Queue& queue = place->second;
  if (is_new) {
    queue.client = client;
    queue.volume = volume;
    if (volume != nullptr) queue.gate = &fence_.GateOf(*client->attachment, volume->options.id);
  }
  if (queue.unanswered >= kMaxDepth) return nullptr;
  Job* const spare = spare_.PopFront();
  Job& job = spare != nullptr ? *spare : jobs_.emplace_back();
  job.queue = &queue;
  job.request = request;
  ++queue.unanswered;
  ++client->unanswered;
  ++client->jobs;
  if (volume != nullptr) ++volume->jobs;
  return &job;
}

void Roster::Release(Job& job) {
  Queue& queue = *job.queue;
  if (job.is_writing) queue.gate->EndWrite();
  --queue.client->jobs;
  if (queue.volume != nullptr) --queue.volume->jobs;
  job.~Job();
  spare_.PushFront(*new (&job) Job);
}

Client* Roster::ClientFor(const Requester& from, const Request& request) {
  if (const auto found = current_.find(from.address); found != current_.end()) {
    Client& client = *found->second;
    const Origin& origin = client.attachment->origin();
    const bool is_connected = client.from.connection == from.connection;
    if (is_connected && origin.initiator == request.initiator &&
        origin.generation == request.generation &&
        (origin.initiator != 0 || !client.attachment->is_superseded())) {
      return &client;
    }
    const auto is_alive = [&](const Client& each) {
      return each.from.address == from.address && each.is_connected;
    };
    if (!is_connected) {
      Disconnect(from.address);
    } else if (std::ranges::count_if(clients_, is_alive) < kMostGenerations) {
      Retire(client, /*is_connected=*/true);
    } else {
      return nullptr;
    }
  }
  Client& client = clients_.emplace_back();
  client.from = from;
  client.attachment = fence_.Attach({from.address, request.initiator, request.generation});
  return current_[from.address] = &client;
}

std::optional<size_t> Roster::Disconnect(Address peer) {
  if (!current_.contains(peer)) return std::nullopt;
  std::vector<Client*> theirs;
  size_t jobs = 0;
  for (Client& client : clients_) {
    if (client.from.address != peer || !client.is_connected) continue;
    theirs.push_back(&client);
    jobs += client.jobs;
  }
  for (Client* client : theirs) Retire(*client, /*is_connected=*/false);
  return jobs;
}

// On a connection that goes on, its jobs are still answered.
void Roster::Retire(Client& client, bool is_connected) {
  client.attachment->Supersede();
  if (std::exchange(client.is_current, false)) current_.erase(client.from.address);
  client.is_connected = is_connected;
  if (!is_connected) DropWaiting(client);
  ForgetIfIdle(client);
}

void Roster::DropAllWaiting() {
  for (Client& client : clients_) DropWaiting(client);
}

void Roster::DropWaiting(Client& client) {
  for (auto& [volume, queue] : client.queues) {
    while (Job* job = queue.waiting.PopFront()) Release(*job);
  }
}

void Roster::ForgetIfIdle(Queue& queue) {
  Client& client = *queue.client;
  if (queue.volume != nullptr && queue.volume->is_removed && IsUnused(queue)) {
    client.queues.erase(queue.volume.get());
  }
  ForgetIfIdle(client);
}

void Roster::ForgetIfIdle(Client& client) {
  if (client.is_current || client.jobs != 0) return;
  clients_.remove_if([&](const Client& each) { return &each == &client; });
}

void Roster::ForgetIdleQueues(const Export& removed) {
  for (Client& client : clients_) {
    const auto found = client.queues.find(&removed);
    if (found != client.queues.end() && IsUnused(found->second)) client.queues.erase(found);
  }
}

}  // namespace skua::block
