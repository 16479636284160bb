#include "local/rig.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <utility>

namespace skua::test {
namespace {

constexpr size_t kLongest = size_t{8} << 20U;

}  // namespace

Side::Side(const std::string& device)
    : worker_(*Worker::Open(
          {.device = device,
           .settings = {.peer_timeout = std::chrono::hours(1), .linger = {}},
           .log = [this](LogLevel, std::string_view line) { log_.emplace_back(line); }})),
      endpoint_(*worker_.OpenEndpoint()) {
  endpoint_->SetPeerHook([this](const PeerEvent& event) { events_.push_back(event); });
}

uint64_t Side::Count(std::string_view name) const {
  const std::vector<Reading> readings = worker_.Statistics();
  return std::ranges::find(readings, name, &Reading::name)->value;
}

size_t Side::LinesWith(std::string_view text) const {
  return std::ranges::count_if(
      log_, [&](const std::string& line) { return line.find(text) != std::string::npos; });
}

bool Side::PollUntil(const std::function<bool()>& done) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  for (;;) {
    worker_.Poll();
    for (Completion one; worker_.TakeCompletions({&one, 1}) != 0;) completions_.push_back(one);
    if (done()) return true;
    if (std::chrono::steady_clock::now() >= end) return false;
    worker_.Sleep(end - std::chrono::steady_clock::now());
  }
}

Completion Side::Next() {
  if (!PollUntil([this] { return !completions_.empty(); })) return {.error = Error::kNoMessage};
  const Completion completion = completions_.front();
  completions_.pop_front();
  return completion;
}

testing::AssertionResult Side::Echo(Address child, size_t bytes) {
  std::vector<uint32_t> words(bytes / 4 + 1);
  for (size_t i = 0; i < words.size(); ++i)
    words[i] = static_cast<uint32_t>(i * 2654435761U + bytes);
  std::vector<uint32_t> back(words.size(), words.back());
  const iovec out = {words.data(), bytes};
  const iovec in = {back.data(), bytes};
  if (endpoint_->Receive({&in, 1}, {.context = &back, .source = child}) != Error::kNone ||
      endpoint_->Send(child, {&out, 1}) != Error::kNone) {
    return testing::AssertionFailure() << "refused";
  }
  for (int i = 0; i < 2; ++i) {
    const Error error = Next().error;
    if (error == Error::kNone) continue;
    if (endpoint_->Cancel(&back) || i == 0) Next();
    return testing::AssertionFailure() << worker_.Explain(child, error);
  }
  return back == words ? testing::AssertionSuccess() : testing::AssertionFailure() << "it differs";
}

void Side::Serve() {
  const auto buffer = std::make_unique_for_overwrite<std::array<std::byte, kLongest>>();
  for (;;) {
    iovec segment = {buffer.get(), kLongest};
    static_cast<void>(endpoint_->Receive({&segment, 1}));
    Completion received = Next();
    while (received.error == Error::kNoMessage) received = Next();
    segment.iov_len = received.length;
    if (received.error == Error::kNone &&
        endpoint_->Send(received.peer, {&segment, 1}) == Error::kNone) {
      Next();
    }
  }
}

Child::Child(const Options& options) {
  std::array<int, 2> ends{};
  EXPECT_EQ(pipe(ends.data()), 0);
  pid_ = fork();
  if (pid_ == 0) {
    options.before();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    Side side(options.device);
    const Address address = side.address();
    if (write(ends[1], &address, sizeof address) != sizeof address) _exit(1);
    options.after(side);
    side.Serve();
  }
  close(ends[1]);
  EXPECT_EQ(read(ends[0], &address_, sizeof address_), sizeof address_);
  close(ends[0]);
}

void Child::Stop() const {
  kill(pid_, SIGSTOP);
  waitpid(pid_, nullptr, WUNTRACED);
}

void Child::Kill() {
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);
  waitpid(std::exchange(pid_, 0), nullptr, 0);
}

std::vector<std::string> Descriptors() {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    names.push_back(entry.path().filename());
  }
  return names;
}

size_t CountLines(const std::string& file, std::string_view text) {
  std::ifstream in(file);
  size_t count = 0;
  for (std::string line; std::getline(in, line);) count += line.find(text) != std::string::npos;
  return count;
}

}  // namespace skua::test
