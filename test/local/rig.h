// Real neighbours: a worker in the test's process, and others in its children.
//
// No peer ever times out here, so a death that is not reported at once fails the test.

#ifndef SKUA_LOCAL_RIG_H_
#define SKUA_LOCAL_RIG_H_

#include <gtest/gtest.h>
#include <skua/worker.h>
#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace skua::test {

class Side {
 public:
  explicit Side(const std::string& device = "udp");

  Worker& worker() { return worker_; }
  Endpoint& endpoint() { return *endpoint_; }
  Address address() const { return endpoint_->address(); }
  uint64_t Count(std::string_view name) const;
  size_t LinesWith(std::string_view text) const;
  const std::vector<PeerEvent>& events() const { return events_; }

  // It sleeps whenever it has nothing to do. False after half a minute.
  bool PollUntil(const std::function<bool()>& done);
  Completion Next();
  // Sends this much to a Child, and checks what comes back.
  testing::AssertionResult Echo(Address child, size_t bytes);
  // What a Child does.
  [[noreturn]] void Serve();

 private:
  std::vector<std::string> log_;
  std::vector<PeerEvent> events_;
  std::deque<Completion> completions_;
  Worker worker_;
  std::optional<Endpoint> endpoint_;
};

// A process that sends every message back.
class Child {
 public:
  struct Options {
    std::string device = "udp";
    std::function<void()> before = [] {};             // It has opened nothing yet.
    std::function<void(Side&)> after = [](Side&) {};  // Its address has been given out.
  };

  explicit Child(const Options& options);
  Child() : Child(Options()) {}
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() { Kill(); }

  Address address() const { return address_; }
  pid_t pid() const { return pid_; }
  void Stop() const;
  void Kill();

 private:
  pid_t pid_;
  Address address_;
};

// The numbers of those that are open.
std::vector<std::string> Descriptors();
size_t CountLines(const std::string& file, std::string_view text);

}  // namespace skua::test

#endif  // SKUA_LOCAL_RIG_H_
