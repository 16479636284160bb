// A replicated key-value service in memory, sharded over cores. doc/guides/appliance.md runs it.
//
// A replica is one process with one address, and each of its cores owns a share of the keys. The
// client writes to a majority and reads from a majority, and any two of those share a replica. So
// nothing acknowledged is lost while most live. One that dies must stay away: it would be empty.

#include <skua/launcher.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <optional>
#include <sstream>
#include <unordered_map>

namespace {

constexpr char kUsage[] = R"(Usage: kv serve HOST:PORT CORES    a replica, on cores such as 0-3
       kv put REPLICAS KEY VALUE   REPLICAS is HOST:PORT,HOST:PORT,...
       kv get REPLICAS KEY
       kv check REPLICAS           write until Ctrl-C, then read it all back
KV_DEVICE names the device, which is udp by default.)";

// The handlers, and what they take and give. An entry is "VERSION VALUE", or empty. Versions have a
// fixed width, so the greater string is the later entry, in whatever order the writes come.
constexpr uint8_t kShards = 0;  // "" -> "COUNT"
constexpr uint8_t kLoad = 1;    // "KEY" -> "ENTRY"
constexpr uint8_t kStore = 2;   // "KEY ENTRY" -> ""
constexpr size_t kVersionDigits = 20;
constexpr size_t kMostBytes = 65'536;
constexpr std::chrono::seconds kTimeout{5};

[[noreturn]] void Fail(std::string_view why) {
  std::cerr << why << '\n';
  std::quick_exit(EXIT_FAILURE);
}

template <typename Value>
Value Take(absl::StatusOr<Value> result) {
  if (!result.ok()) Fail(std::string(result.status().message()));
  return *std::move(result);
}

skua::WorkerOptions ChooseDevice() {
  const char* device = std::getenv("KV_DEVICE");
  return {.device = device != nullptr ? device : "udp"};
}

// One core of a replica. It shares the address with the others, and no memory.
[[noreturn]] absl::Status RunShard(const skua::Lcore& core, skua::Address address) {
  const skua::EndpointOptions options = {.address = address, .shard = {core.index, core.count}};
  skua::Endpoint endpoint = Take(core.worker.OpenEndpoint(options));
  const auto serve = [&](uint8_t id, std::function<std::string(std::string)> handler) {
    endpoint.Serve(id, [&endpoint, handler](const skua::IncomingCall& call) {
      const auto* request = reinterpret_cast<const char*>(call.request.data());
      std::string answer = handler({request, request + call.request.size()});
      const iovec buffer = {answer.data(), answer.size()};
      (void)endpoint.Answer(call.id, {&buffer, 1});  // The caller may have gone.
    });
  };
  std::unordered_map<std::string, std::string> table;
  serve(kShards, [&](const std::string&) { return std::to_string(core.count); });
  serve(kLoad, [&](const std::string& key) { return table.contains(key) ? table[key] : ""; });
  serve(kStore, [&](const std::string& request) {
    const size_t space = request.find(' ');
    std::string& entry = table[request.substr(0, space)];
    entry = std::max(entry, request.substr(space + 1));
    return "";
  });
  std::cout << "Serving shard " + std::to_string(core.index) + "\n" << std::flush;
  while (true) {
    if (core.worker.Poll() == 0) core.worker.Sleep(skua::kNoTimeout);
  }
}

class Client {
 public:
  explicit Client(const std::string& replicas) {
    std::istringstream list(replicas);
    for (std::string name; std::getline(list, name, ',');) {
      replicas_.push_back(Take(skua::ResolveAddress(name)));
    }
    memory_.resize(replicas_.size() * kMostBytes);
    const std::vector<std::string> counts = AskMajority(replicas_, kShards, "");
    if (counts.front() != counts.back()) Fail("Every replica needs the same number of cores");
    shards_ = std::stoul(counts[0]);
  }

  void Put(const std::string& key, const std::string& value) {
    const std::string latest = AskMajority(OwnersOf(key), kLoad, key).back();
    const std::string version = std::to_string(latest.empty() ? 1 : std::stoull(latest) + 1);
    Store(key, std::string(kVersionDigits - version.size(), '0') + version + ' ' + value);
  }

  std::optional<std::string> Get(const std::string& key) {
    const std::vector<std::string> entries = AskMajority(OwnersOf(key), kLoad, key);
    if (entries.back().empty()) return std::nullopt;
    // Finish a write that only some have seen, so that no later read goes back on it.
    if (entries.front() != entries.back()) Store(key, entries.back());
    return entries.back().substr(kVersionDigits + 1);
  }

 private:
  std::vector<skua::Address> OwnersOf(const std::string& key) const {
    if (key.find(' ') != std::string::npos) Fail("A key is one word");
    uint32_t hash = 0;
    for (const unsigned char byte : key) hash = hash * 31 + byte;
    std::vector<skua::Address> owners = replicas_;
    for (skua::Address& owner : owners) owner = Take(skua::AddressOfShard(owner, hash % shards_));
    return owners;
  }

  // Returns the sorted answers of the first majority. Skua goes on delivering to the others.
  std::vector<std::string> AskMajority(const std::vector<skua::Address>& servers, uint8_t handler,
                                       std::string request) {
    if (request.size() > kMostBytes) Fail("The value is too long");
    const iovec buffer = {request.data(), request.size()};
    std::vector<skua::Error> outcomes(servers.size());
    std::vector<iovec> rooms(servers.size());
    for (size_t i = 0; i < rooms.size(); ++i) rooms[i] = {&memory_[i * kMostBytes], kMostBytes};
    const skua::GroupOptions options = {.timeout = kTimeout,
                                        .quorum = servers.size() / 2 + 1,
                                        .outcomes = outcomes,
                                        .answers = rooms};
    const skua::Error error = endpoint_.CallGroup(servers, handler, {&buffer, 1}, options);
    if (error != skua::Error::kNone) Fail(skua::Describe(error));
    skua::Completion done;
    while (worker_.TakeCompletions({&done, 1}) == 0) {
      if (worker_.Poll() == 0) worker_.Sleep(skua::kNoTimeout);
    }
    std::vector<std::string> answers;
    std::string failures;
    for (size_t i = 0; i < servers.size(); ++i) {
      if (outcomes[i] == skua::Error::kNone) {
        answers.emplace_back(static_cast<char*>(rooms[i].iov_base), rooms[i].iov_len);
      } else if (done.error != skua::Error::kNone) {
        failures +=
            "\n  " + servers[i].ToString() + ": " + worker_.Explain(servers[i], outcomes[i]);
      }
    }
    if (done.error != skua::Error::kNone) Fail("No majority answered" + failures);
    std::ranges::sort(answers);
    return answers;
  }

  void Store(const std::string& key, const std::string& entry) {
    AskMajority(OwnersOf(key), kStore, key + ' ' + entry);
  }

  skua::Worker worker_ = Take(skua::Worker::Open(ChooseDevice()));
  skua::Endpoint endpoint_ = Take(worker_.OpenEndpoint());
  std::vector<skua::Address> replicas_;
  std::vector<std::byte> memory_;  // For one answer from each.
  size_t shards_ = 0;
};

void Check(const std::string& replicas) {
  static volatile std::sig_atomic_t stopped = 0;
  std::signal(SIGINT, [](int) { stopped = 1; });
  Client client(replicas);
  const std::string run = std::to_string(std::time(nullptr)) + '-';
  size_t count = 0;
  while (!stopped) {
    client.Put(run + std::to_string(count), std::to_string(count));
    if (++count % 100 == 0) std::cout << '\r' << count << " writes acknowledged" << std::flush;
  }
  for (size_t i = 0; i < count; ++i) {
    if (client.Get(run + std::to_string(i)) != std::to_string(i)) Fail("A write was lost");
  }
  std::cout << "\nAll " << count << " read back\n";
}

}  // namespace

int main(int argc, char** argv) {
  const std::string command = argc > 1 ? argv[1] : "";
  if (command == "serve" && argc == 4) {
    const skua::Address address = Take(skua::ResolveAddress(argv[2]));
    const auto run = [&](const skua::Lcore& core) { return RunShard(core, address); };
    Fail(skua::Launch(ChooseDevice(), argv[3], run).ToString());
  } else if (command == "put" && argc == 5) {
    Client(argv[2]).Put(argv[3], argv[4]);
  } else if (command == "get" && argc == 4) {
    const std::optional<std::string> value = Client(argv[2]).Get(argv[3]);
    if (!value) Fail("No such key");
    std::cout << *value << '\n';
  } else if (command == "check" && argc == 3) {
    Check(argv[2]);
  } else {
    Fail(kUsage);
  }
}
