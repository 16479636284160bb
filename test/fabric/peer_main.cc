// One side of an exchange through libfabric, for network_test.sh.
//
//   fabric-peer info FORMAT [NODE]         Prints the source and destination of each offer.
//   fabric-peer serve FORMAT NODE BYTES    Answers each request, on port 7000. NODE may be "-".
//   fabric-peer ask FORMAT NODE BYTES      Sends a request to that port and awaits the answer.
//   fabric-peer rank FORMAT NODE BYTES     Prints its name, and swaps with the peer that it is
//   told.
//
// It takes each step when a line arrives on its standard input, so the script sets the pace.

#include <array>
#include <cstdio>
#include <cstring>
#include <iostream>
#include <map>
#include <stdexcept>
#include <utility>

#include "fabric/rig.h"

namespace skua::test {
namespace {

void Say(const std::string& line) { std::cout << line << std::endl; }

std::string Text(Node& node, const void* name) {
  std::array<char, 128> text{};
  size_t size = text.size();
  return name == nullptr ? "none" : fi_av_straddr(node.vector, name, text.data(), &size);
}

// Ends the program with the cause of any error but that of a stranger's message, if that may be.
Entry Await(fid_cq* queue, int tolerated = 0) {
  const Entry entry = NextOrError(queue);
  if (entry.err == 0 || entry.err == tolerated) return entry;
  throw std::runtime_error(fi_cq_strerror(queue, entry.prov_errno, entry.err_data, nullptr, 0));
}

void CheckPayload(std::string& room) {
  if (room != Payload(room.size())) throw std::runtime_error("the payload is wrong");
  room.assign(room.size(), '.');
}

void Serve(Node& node, size_t bytes) {
  const std::string answer = Payload(bytes);
  std::string room(bytes, '.');
  Say("listening");
  for (int count = 1;; ++count) {
    Post(node, room);
    const Entry entry = Await(node.receives, FI_EADDRNOTAVAIL);
    node.peer = entry.source;
    if (entry.err != 0) {
      Say("met " + Text(node, entry.err_data));
      MUST(fi_av_insert(node.vector, entry.err_data, 1, &node.peer, 0, nullptr) - 1);
    }
    CheckPayload(room);
    Say("request " + std::to_string(count));
    if (std::string line; !std::getline(std::cin, line)) return;
    Send(node, answer);
    Await(node.sends);
  }
}

// With no address in the line, it keeps its peer.
void Exchange(Node& node, size_t bytes) {
  const std::string request = Payload(bytes);
  std::string room(bytes, '.');
  std::string line;
  for (int count = 1; std::getline(std::cin, line); ++count) {
    if (!line.empty()) {
      MUST(fi_av_insertsvc(node.vector, line.c_str(), nullptr, &node.peer, 0, nullptr) - 1);
    }
    Post(node, room);
    Send(node, request);
    Await(node.sends);
    Await(node.receives);
    CheckPayload(room);
    Say("answer " + std::to_string(count));
  }
}

void Run(const std::string& role, uint32_t format, const char* host, size_t bytes) {
  const char* const setting = getenv("FI_SKUA_DEVICE");
  const std::string device = setting != nullptr ? setting : "udp";
  Node node(device, {.caps = FI_MSG | FI_SOURCE | FI_SOURCE_ERR,
                     .adjust = [=](fi_info& hints) { hints.addr_format = format; }});
  const Info hints = Owned(fi_dupinfo(node.info.get()));
  hints->addr_format = format;
  std::free(std::exchange(hints->src_addr, nullptr));
  hints->src_addrlen = 0;
  const bool serves = role == "serve";
  const Info info = Offer(hints.get(), host, serves || host != nullptr ? "7000" : nullptr,
                          serves ? FI_SOURCE : 0);
  MUST(info != nullptr ? 0 : -FI_ENODATA);
  if (role == "info") {
    for (const fi_info* offer = info.get(); offer != nullptr; offer = offer->next) {
      Say(Text(node, offer->src_addr) + " " + Text(node, offer->dest_addr));
    }
    return;
  }
  node.endpoint = node.StartEndpoint(info.get());
  if (serves) return Serve(node, bytes);
  if (role == "ask") {
    MUST(fi_av_insert(node.vector, info->dest_addr, 1, &node.peer, 0, nullptr) - 1);
  } else {
    std::array<char, 128> name{};
    size_t size = name.size();
    MUST(fi_getname(&node.endpoint->fid, name.data(), &size));
    Say("name " + Text(node, name.data()));
  }
  Exchange(node, bytes);
}

}  // namespace
}  // namespace skua::test

int main(int count, char** arguments) try {
  const std::map<std::string, uint32_t> formats = {{"any", FI_FORMAT_UNSPEC},
                                                   {"ipv4", FI_SOCKADDR_IN},
                                                   {"ipv6", FI_SOCKADDR_IN6},
                                                   {"text", FI_ADDR_STR}};
  if (count < 3) throw std::runtime_error("usage: fabric-peer ROLE FORMAT [NODE [BYTES]]");
  const bool has_node = count > 3 && std::strcmp(arguments[3], "-") != 0;
  skua::test::Run(arguments[1], formats.at(arguments[2]), has_node ? arguments[3] : nullptr,
                  count > 4 ? std::stoul(arguments[4]) : 100);
  return 0;
} catch (const std::exception& error) {
  std::cout << "failed: " << error.what() << std::endl;
  return 1;
}
