#include "block/target/target.h"

#include <algorithm>
#include <cstring>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "block/target/admission.h"

namespace skua::block {
namespace {

constexpr size_t kMostInitiators = 1024;

constexpr std::chrono::milliseconds kLinger(500);

// No descriptor tells when another shard's write has ended, or when the host has a slab again.
constexpr std::chrono::microseconds kLookAgain(200);

bool IsInPlace(const Job& job) { return job.charged_bytes != 0 && job.buffer.data == nullptr; }

}  // namespace

Settings TargetSettings() {
  // An answer's buffer is always posted already, and every write may be waiting to be pulled.
  // An endpoint that lingers says that it has no handler, so Stop does that waiting instead.
  return {.linger = {},
          .eager_bytes = kMaxTransferBytes,
          .unexpected_messages = 2 * kMostInitiators * kMaxDepth,
          .max_peers = kMostInitiators};
}

Target::Target(Worker worker, Endpoint endpoint, std::shared_ptr<SharedState> shared, size_t shard,
               SlabSource slabs, LogHook log)
    : worker_(std::move(worker)),
      shared_(std::move(shared)),
      log_(log ? std::move(log) : [](LogLevel, std::string_view) {}),
      address_(endpoint.address()),
      buffers_(slabs),
      executor_(shard, [this](Job& job) { OnExecuted(job); }),
      roster_(shared_->fence()),
      endpoint_(std::make_unique<Endpoint>(std::move(endpoint))) {
  endpoint_->SetHandler(kRequestHandler, [this](const auto& message) { OnRequest(message); });
  endpoint_->Serve(kListHandler, [this](const auto& call) { OnList(call); },
                   {.max_request_bytes = kInlinePayloadBytes});
  endpoint_->SetPeerHook([this](const PeerEvent& event) { OnPeer(event); });
  worker_.SetReportHook([this] {
    std::vector<ObjectReport> reports;
    for (const std::shared_ptr<Export>& volume : catalog_.all()) {
      reports.push_back({"volume", volume->name, ReadingsOf(*volume)});
    }
    return reports;
  });
  AwaitStray(/*tagged=*/false);
  AwaitStray(/*tagged=*/true);
}

// Initiators see the endpoint close, and send what is unanswered to our successor.
Target::~Target() {
  endpoint_.reset();
  while (worker_.TakeCompletions(completions_) != 0) continue;
}

bool Target::Stop() {
  executor_.Stop();
  roster_.DropAllWaiting();
  const auto now = std::chrono::steady_clock::now();
  if (!executor_.is_idle()) return false;
  if (!closes_at_) closes_at_ = now + kLinger;
  return roster_.is_idle() || now >= *closes_at_;
}

Error Target::Remove(std::string_view name) {
  Export* const volume = catalog_.Withdraw(name);
  if (volume == nullptr) return Error::kNoMessage;
  if (volume->users != 0) return Error::kAgain;
  roster_.ForgetIdleQueues(*volume);
  catalog_.Erase(*volume);
  return Error::kNone;
}

size_t Target::Poll() {
  size_t work = executor_.Step();
  if (work != 0) worker_.Flush();
  work += worker_.Poll();
  const size_t count = worker_.TakeCompletions(completions_);
  for (const Completion& completion : std::span(completions_).first(count)) {
    OnCompletion(completion);
  }
  if (!finished_.empty() || IsWaiting()) work += Retry();
  return work + count;
}

size_t Target::Retry() {
  size_t work = 0;
  for (Client& client : congested_) {
    while (Job* job = client.unsent.PopFront()) {
      if (!TryAnswer(*job)) {
        client.unsent.PushFront(*job);
        break;
      }
      ++work;
    }
    if (client.unsent.empty()) base::List<Client>::Remove(client);
  }
  base::List<Job> finished;
  finished.Splice(finished_);
  for (; Job* job = finished.PopFront(); ++work) End(*job);
  const auto try_again = [&](Queue& queue) { work += StartWaiting(queue); };
  base::List<Queue, HeldUp> held_up;
  held_up.Splice(held_up_);
  while (Queue* queue = held_up.PopFront()) try_again(*queue);
  buffers_.Serve(try_again);
  return work;
}

std::chrono::nanoseconds Target::PrepareSleep() {
  if (executor_.has_work() || !finished_.empty()) return {};
  const bool waits = executor_.waits_for_lock() || IsWaiting() || closes_at_;
  const std::chrono::nanoseconds longest = worker_.PrepareSleep();
  return waits ? std::min<std::chrono::nanoseconds>(longest, kLookAgain) : longest;
}

void Target::OnRequest(const ActiveMessage& message) {
  if (executor_.is_stopping()) return;
  RequestWords words{};
  std::copy_n(message.arguments.begin(), std::min(message.arguments.size(), words.size()),
              words.begin());
  const Request request = Decode(words);
  Status status = CheckForm(request, message);
  if (status == Status::kOk && request.command == Command::kPing) return;

  const std::shared_ptr<Export>& volume = catalog_.Find(request);
  const unsigned rights = volume != nullptr ? RightsOf(*volume, message.key) : 0;
  if (status == Status::kOk) status = CheckAgainst(request, volume.get(), rights);
  // A description does not wait behind its volume's I/O.
  const bool describes = request.command == Command::kDescribe;
  Job* const admitted = describes ? roster_.NewJob(message.from, request, nullptr)
                                  : roster_.NewJob(message.from, request, volume);
  if (admitted == nullptr) return RefuseAsTooDeep(message, request);
  Job& job = *admitted;
  job.status = status;
  job.epoch = volume != nullptr ? volume->options.epoch : 0;
  if (status == Status::kOk && describes) {
    job.description = DescriptionOf(*volume, (rights & SKUA_ACCESS_WRITE) != 0);
  } else if (status == Status::kOk) {
    job.pending = message.pending;
    job.plan = IoPlan(request, volume->options.block_bytes,
                      static_cast<std::byte*>(volume->options.memory));
  } else {
    Complain(message.from.address, volume.get(), request,
             CauseOf(status, request, volume.get(), message.key));
    if (message.pending != 0) (void)endpoint_->Pull(message.pending, {});
  }
  Queue& queue = *job.queue;
  if (queue.waiting.empty() && TryStart(job, message.payload)) return;
  if (job.status == Status::kOk) job.payload.assign(message.payload.begin(), message.payload.end());
  queue.waiting.PushBack(job);
}

// If even this finds no room, the initiator is not reading its answers either.
void Target::RefuseAsTooDeep(const ActiveMessage& message, const Request& request) {
  Complain(message.from.address, nullptr, request, Describe(Status::kTooDeep));
  if (message.pending != 0) (void)endpoint_->Pull(message.pending, {});
  (void)endpoint_->SendTagged(message.from.address, request.tag, {},
                              {.data = AnswerWord(Status::kTooDeep, 0), .quiet = true});
}

// A stopping target leaves the call open, so that it goes to the successor.
void Target::OnList(const IncomingCall& call) {
  if (executor_.is_stopping()) return;
  std::vector<ListEntry> entries = catalog_.ListFor(call.key);
  if (entries.empty() && !catalog_.all().empty() && MayComplain()) {
    log_(LogLevel::kWarning, absl::StrCat("initiator ", call.peer.ToString(), ": ",
                                          NameOf(call.key), " may read no volume"));
  }
  const iovec answer = {entries.data(), entries.size() * sizeof(ListEntry)};
  (void)endpoint_->Answer(call.id, {&answer, 1});
}

void Target::OnPeer(const PeerEvent& event) {
  if (event.up) return;
  const std::optional<size_t> jobs = roster_.Disconnect(event.peer);
  if (!jobs || event.cause == Error::kNone || event.cause == Error::kPeerClosed) return;
  log_(LogLevel::kWarning, absl::StrCat("initiator ", event.peer.ToString(),
                                        " is gone: ", worker_.Explain(event.peer, event.cause),
                                        "; dropping its ", *jobs, " open requests"));
}

size_t Target::StartWaiting(Queue& queue) {
  const size_t before = queue.started;
  while (Job* job = queue.waiting.PopFront()) {
    if (TryStart(*job, job->payload)) continue;
    queue.waiting.PushFront(*job);
    break;
  }
  return queue.started - before;
}

bool Target::TryStart(Job& job, std::span<const std::byte> payload) {
  Queue& queue = *job.queue;
  const bool has_work = job.status == Status::kOk && queue.volume != nullptr;
  if (has_work && queue.volume->is_removed) job.status = Status::kWrongVolume;
  const bool is_sound = has_work && job.status == Status::kOk;
  const size_t buffer_bytes = is_sound ? BufferPool::RoundUp(job.plan.buffer_bytes()) : 0;
  const size_t bytes =
      std::max<size_t>(buffer_bytes, is_sound && job.request.transfers() ? job.request.length : 0);
  if (!HasRoom(queue, bytes, held_bytes_)) return false;
  if (is_sound && !queue.gate->IsClear()) {
    held_up_.Add(queue);
    return false;
  }
  if (buffer_bytes != 0) job.buffer = buffers_.Take(queue, buffer_bytes);
  if (buffer_bytes != 0 && job.buffer.data == nullptr) return false;

  job.charged_bytes = bytes;
  ++queue.started;
  queue.started_bytes += bytes;
  if (buffer_bytes != 0) {
    job.plan.SetBuffer(job.buffer.data);
    held_bytes_ += bytes;
    queue.volume->held_bytes += bytes;
  } else if (IsInPlace(job)) {
    ++queue.volume->users;
    job.is_writing = job.request.changes_volume() && queue.gate->BeginWrite();
    if (job.request.changes_volume() && !job.is_writing) job.status = Status::kSuperseded;
  }
  if (job.status != Status::kOk) {
    if (job.pending != 0) (void)endpoint_->Pull(job.pending, {});
  } else if (job.pending != 0) {
    const iovec to = {job.plan.payload(), job.request.length};
    if (endpoint_->Pull(job.pending, {&to, 1}, &job) == Error::kNone) return true;
    job.status = Status::kBadRequest;
  } else if (!payload.empty()) {
    std::memcpy(job.plan.payload(), payload.data(), payload.size());
  }
  Execute(job);
  return true;
}

void Target::Execute(Job& job) {
  if (job.status != Status::kOk || job.plan.is_done()) return OnExecuted(job);
  executor_.Run(job);
}

void Target::OnExecuted(Job& job) {
  Queue& queue = *job.queue;
  Client& client = *queue.client;
  if (std::exchange(job.is_writing, false)) queue.gate->EndWrite();
  --queue.unanswered;
  --client.unanswered;
  // What a stopping target has not begun is left to its successor.
  if (job.status == Status::kSuperseded && executor_.is_stopping()) return finished_.PushBack(job);
  if (queue.volume != nullptr) Count(job, queue.volume->counters);
  if (job.error != 0 && job.status != Status::kUnsupported) {
    Complain(client.from.address, queue.volume.get(), job.request,
             std::generic_category().message(job.error));
  }
  if (client.unsent.empty() && TryAnswer(job)) return;
  client.unsent.PushBack(job);
  congested_.Add(client);
}

// An answer of the poll leaves at its end, and one of the executor's at the flush that follows.
bool Target::TryAnswer(Job& job) {
  const Client& client = *job.queue->client;
  const Command command = job.status == Status::kOk ? job.request.command : Command::kPing;
  iovec payload = {};
  if (command == Command::kRead) {
    payload = {job.plan.payload(), job.request.length};
  } else if (command == Command::kExtents) {
    payload = {job.plan.extents().data(), job.plan.extents().size_bytes()};
  } else if (command == Command::kDescribe) {
    payload = {&job.description, sizeof job.description};
  }
  const SendOptions options = {
      .context = &job, .data = AnswerWord(job.status, job.epoch), .more = job.executor != nullptr};
  const Error error =
      client.is_connected
          ? endpoint_->SendTagged(client.from.address, job.request.tag, {&payload, 1}, options)
          : Error::kPeerClosed;
  if (error != Error::kNone && error != Error::kAgain) finished_.PushBack(job);
  return error != Error::kAgain;
}

void Target::OnCompletion(const Completion& completion) {
  if (completion.operation == Operation::kReceive) return AwaitStray(completion.tagged);
  if (completion.context == nullptr) return;
  Job& job = *static_cast<Job*>(completion.context);
  if (completion.operation == Operation::kSend) return End(job);
  if (completion.error != Error::kNone) job.status = Status::kBadRequest;
  if (job.status == Status::kOk && job.queue->volume->is_removed) job.status = Status::kWrongVolume;
  Execute(job);
}

// Messages are no part of the protocol. Left alone, they would fill the worker's store.
void Target::AwaitStray(bool tagged) {
  (void)(tagged ? endpoint_->ReceiveTagged(0, {}, {.ignore = UINT64_MAX}) : endpoint_->Receive({}));
}

void Target::End(Job& job) {
  Queue& queue = *job.queue;
  --queue.started;
  queue.started_bytes -= job.charged_bytes;
  if (job.buffer.data != nullptr) {
    buffers_.Return(job.buffer);
    held_bytes_ -= job.charged_bytes;
    queue.volume->held_bytes -= job.charged_bytes;
  } else if (IsInPlace(job)) {
    --queue.volume->users;
  }
  roster_.Release(job);
  StartWaiting(queue);
  roster_.ForgetIfIdle(queue);
}

// At most once a second: a full disk fails every write.
bool Target::MayComplain() {
  const auto now = std::chrono::steady_clock::now();
  if (now - complained_ < std::chrono::seconds(1)) return false;
  complained_ = now;
  return true;
}

void Target::Complain(Address initiator, const Export* volume, const Request& request,
                      const std::string& cause) {
  if (!MayComplain()) return;
  const bool is_named = volume != nullptr && !volume->name.empty();
  log_(LogLevel::kWarning,
       absl::StrCat("initiator ", initiator.ToString(), is_named ? ", volume " + volume->name : "",
                    ": ", ToString(request), " failed: ", cause));
}

}  // namespace skua::block
