#include "blk/target.h"

#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"

namespace skua::blk {
namespace {

// What one initiator may have started. One request is always allowed, whatever the others hold.
constexpr size_t kMostStarted = 256;
constexpr size_t kMostStartedBytes = size_t{8} << 20U;
constexpr size_t kMostHeldBytes = size_t{256} << 20U;

constexpr size_t kMostInitiators = 1024;

size_t TransferBytes(const Request& request, Status status) {
  const bool transfers = request.command == Command::kRead || request.command == Command::kWrite;
  return transfers && status == Status::kOk ? request.length : 0;
}

Status FromErrno(int error) {
  if (error == ENOSPC || error == EDQUOT || error == EFBIG) return Status::kNoSpace;
  return error == EOPNOTSUPP ? Status::kUnsupported : Status::kIoError;
}

}  // namespace

Settings TargetSettings() {
  // An answer's buffer is always posted already, and every write may be waiting to be pulled.
  return {.eager_bytes = kMaxTransferBytes,
          .unexpected_messages = 2 * kMostInitiators * kMaxDepth,
          .max_peers = kMostInitiators};
}

absl::StatusOr<std::unique_ptr<Target>> Target::Open(Worker& worker, Volume& volume,
                                                     TargetOptions options) {
  absl::StatusOr<Endpoint> endpoint = worker.OpenEndpoint({.address = options.listen});
  if (!endpoint.ok()) return endpoint.status();
  if (!options.log) options.log = [](LogLevel, std::string_view) {};
  return std::unique_ptr<Target>(
      new Target(worker, volume, std::move(options), *std::move(endpoint)));
}

Target::Target(Worker& worker, Volume& volume, TargetOptions options, Endpoint endpoint)
    : worker_(worker),
      volume_(volume),
      options_(std::move(options)),
      endpoint_(std::move(endpoint)) {
  endpoint_->SetHandler(kRequestHandler, [this](const auto& message) { OnRequest(message); });
  endpoint_->SetPeerHook([this](const PeerEvent& event) { OnPeer(event); });
  AwaitStray(/*tagged=*/false);
  AwaitStray(/*tagged=*/true);
}

// Initiators see the endpoint close, and send what is unanswered to our successor.
Target::~Target() {
  closing_ = true;
  endpoint_.reset();
  while (worker_.TakeCompletions(completions_) != 0) continue;
  reaped_.clear();
  for (volume_.Reap(reaped_); reaped_.size() < in_volume_; volume_.Reap(reaped_)) {
    pollfd watched = {.fd = volume_.descriptor(), .events = POLLIN};
    poll(&watched, 1, /*timeout=*/10);
  }
}

size_t Target::Step() {
  const size_t frames = worker_.Poll();
  const size_t count = worker_.TakeCompletions(completions_);
  for (const Completion& completion : std::span(completions_).first(count)) {
    OnCompletion(completion);
  }
  for (Job* job : std::exchange(unsent_, {})) Answer(*job);
  const size_t finished = finished_.size();
  for (Job* job : std::exchange(finished_, {})) End(*job);
  reaped_.clear();
  volume_.Reap(reaped_);
  in_volume_ -= reaped_.size();
  for (Io* io : reaped_) EndExecution(static_cast<Job&>(*io));
  return frames + count + finished + finished_.size() + reaped_.size();
}

void Target::OnRequest(const ActiveMessage& message) {
  if (closing_) return;
  RequestWords words{};
  std::copy_n(message.arguments.begin(), std::min(message.arguments.size(), words.size()),
              words.begin());
  const Request request = Decode(words);
  Status status = Check(request, message);
  if (status == Status::kOk && request.command == Command::kPing) return;

  Client& client = clients_[message.from.address.key()];
  client.address = message.from.address;
  client.connected = true;
  const bool too_deep = client.waiting.size() + client.executing - client.orphans >= kMaxDepth;
  if (too_deep) status = Status::kTooDeep;
  if (status != Status::kOk) {
    Complain(client, request, Describe(status));
    if (message.pending != 0) (void)endpoint_->Pull(message.pending, {});
  }
  if (too_deep) {
    // If even this finds no room, the initiator is not reading its answers either.
    (void)endpoint_->SendTagged(client.address, request.tag, {},
                                {.data = AnswerWord(status, options_.epoch), .quiet = true});
    return;
  }

  Job& job = NewJob();
  job.request = request;
  job.client = &client;
  job.generation = client.generation;
  job.pending = message.pending;
  job.status = status;
  if (client.waiting.empty() && HasRoom(client, job)) return Start(job, message.payload);
  if (status == Status::kOk && !message.payload.empty()) {
    Allocate(job);
    std::memcpy(job.data, message.payload.data(), message.payload.size());
  }
  client.waiting.push_back(&job);
}

Status Target::Check(const Request& request, const ActiveMessage& message) const {
  if (request.version != kVersion) return Status::kBadVersion;
  if (request.command > Command::kPing) return Status::kUnsupported;
  const bool transfers = TransferBytes(request, Status::kOk) != 0;
  const size_t most = request.command == Command::kDiscard ? kMaxDiscardBytes
                      : transfers                          ? kMaxTransferBytes
                                                           : 0;
  if (message.arguments.size() < RequestWords().size() || request.length > most ||
      (request.flags & ~(request.changes_volume() ? kDurable : 0)) != 0 ||
      message.length != (request.command == Command::kWrite ? request.length : 0)) {
    return Status::kBadRequest;
  }
  if (request.command == Command::kDescribe || request.command == Command::kPing) {
    return Status::kOk;
  }
  const Description& volume = volume_.description();
  if (request.volume != volume.volume) return Status::kWrongVolume;
  if (request.changes_volume() && volume.read_only()) return Status::kReadOnly;
  const bool inside =
      request.offset <= volume.size_bytes && request.length <= volume.size_bytes - request.offset;
  return inside ? Status::kOk : Status::kPastEnd;
}

// An orphan could overwrite what the same initiator writes after it has given up on that one.
bool Target::HasRoom(const Client& client, const Job& job) const {
  if (client.started == 0) return true;
  return client.orphans == 0 && client.started < kMostStarted && held_bytes_ < kMostHeldBytes &&
         client.started_bytes + TransferBytes(job.request, job.status) <= kMostStartedBytes;
}

void Target::StartWaiting(Client& client) {
  while (!client.waiting.empty() && HasRoom(client, *client.waiting.front())) {
    Job& job = *client.waiting.front();
    client.waiting.pop_front();
    Start(job, {});
  }
}

void Target::Start(Job& job, std::span<const std::byte> payload) {
  const size_t bytes = job.charged_bytes = TransferBytes(job.request, job.status);
  ++job.client->started;
  ++job.client->executing;
  job.client->started_bytes += bytes;
  if (bytes == 0) return Execute(job);

  if (volume_.memory() != nullptr) {
    if (job.buffer != nullptr) payload = {job.buffer.get(), bytes};
    job.data = volume_.memory() + job.request.offset;
  } else if (job.buffer == nullptr) {
    Allocate(job);
  }
  if (!payload.empty()) std::memcpy(job.data, payload.data(), bytes);
  if (job.pending == 0) return Execute(job);
  const iovec to = {job.data, bytes};
  if (endpoint_->Pull(job.pending, {&to, 1}, &job) != Error::kNone) {
    job.status = Status::kBadRequest;
    Execute(job);
  }
}

void Target::Execute(Job& job) {
  const Request& request = job.request;
  const bool in_place = volume_.memory() != nullptr && job.charged_bytes != 0;
  const bool has_work = job.status == Status::kOk && !in_place &&
                        (request.length != 0 || request.command == Command::kFlush);
  if (has_work && !volume_.Start(job)) {
    ++in_volume_;
  } else {
    EndExecution(job);
  }
}

void Target::EndExecution(Job& job) {
  Client& client = *job.client;
  --client.executing;
  if (job.generation != client.generation) --client.orphans;
  if (job.error != 0) {
    job.status = FromErrno(job.error);
    if (job.status != Status::kUnsupported) {
      Complain(client, job.request, std::generic_category().message(job.error));
    }
  }
  Answer(job);
}

void Target::Answer(Job& job) {
  if (job.generation != job.client->generation) return finished_.push_back(&job);
  iovec payload = {};
  if (job.status == Status::kOk && job.request.command == Command::kRead) {
    payload = {job.data, job.request.length};
  } else if (job.status == Status::kOk && job.request.command == Command::kDescribe) {
    payload = {const_cast<Description*>(&volume_.description()), sizeof(Description)};
  }
  const Error error =
      endpoint_->SendTagged(job.client->address, job.request.tag, {&payload, 1},
                            {.context = &job, .data = AnswerWord(job.status, options_.epoch)});
  if (error != Error::kNone) (error == Error::kAgain ? unsent_ : finished_).push_back(&job);
}

void Target::End(Job& job) {
  Client& client = *job.client;
  --client.started;
  client.started_bytes -= job.charged_bytes;
  Release(job);
  StartWaiting(client);
  if (!client.connected && client.started == 0) clients_.erase(client.address.key());
}

void Target::OnCompletion(const Completion& completion) {
  if (completion.operation == Operation::kReceive) return AwaitStray(completion.tagged);
  if (completion.context == nullptr) return;
  Job& job = *static_cast<Job*>(completion.context);
  if (completion.operation == Operation::kSend) return End(job);
  if (completion.error != Error::kNone) job.status = Status::kBadRequest;
  Execute(job);
}

// Messages are no part of the protocol. Left alone, they would fill the worker's store.
void Target::AwaitStray(bool tagged) {
  (void)(tagged ? endpoint_->ReceiveTagged(0, {}, {.ignore = UINT64_MAX}) : endpoint_->Receive({}));
}

void Target::OnPeer(const PeerEvent& event) {
  const auto found = clients_.find(event.peer.key());
  if (event.up || found == clients_.end()) return;
  Client& client = found->second;
  if (event.cause != Error::kNone && event.cause != Error::kPeerClosed) {
    options_.log(LogLevel::kWarning,
                 absl::StrCat("initiator ", event.peer.ToString(), " is gone: ",
                              worker_.Explain(event.peer, event.cause), "; dropping its ",
                              client.waiting.size() + client.started, " open requests"));
  }
  for (Job* job : client.waiting) Release(*job);
  client.waiting.clear();
  client.connected = false;
  client.orphans = client.executing;
  ++client.generation;
  if (client.started == 0) clients_.erase(found);
}

Target::Job& Target::NewJob() {
  if (spare_.empty()) return jobs_.emplace_back();
  Job& job = *spare_.back();
  spare_.pop_back();
  return job;
}

void Target::Allocate(Job& job) {
  job.buffer = std::make_unique_for_overwrite<std::byte[]>(job.request.length);
  job.data = job.buffer.get();
  held_bytes_ += job.request.length;
}

void Target::Release(Job& job) {
  if (job.buffer != nullptr) held_bytes_ -= job.request.length;
  job = {};
  spare_.push_back(&job);
}

// At most once a second: a full disk fails every write.
void Target::Complain(const Client& client, const Request& request, const std::string& cause) {
  const auto now = std::chrono::steady_clock::now();
  if (now - complained_ < std::chrono::seconds(1)) return;
  complained_ = now;
  options_.log(LogLevel::kWarning, absl::StrCat("initiator ", client.address.ToString(), ": ",
                                                ToString(request), " failed: ", cause));
}

}  // namespace skua::blk
