// Both ends of FI_EP_MSG connections, for tests that put a network between them.
//
//   connection_peer serve HOST PORT DOMAINS CONNECTIONS   accepts into its domains in turn
//   connection_peer ask PORT HOST...                      one connection for each, from one domain
//
// The server sends back one long message on each connection. A HOST of "any" is the wildcard.

#include <cstdio>
#include <cstring>
#include <deque>
#include <span>

#include "fabric/rig.h"

namespace skua::test {
namespace {

constexpr size_t kMessageBytes = 200'000;

Recipe RecipeFor(const char* host) {
  const uint32_t format = std::strchr(host, ':') != nullptr ? FI_SOCKADDR_IN6 : FI_SOCKADDR_IN;
  return {.type = FI_EP_MSG, .adjust = [format](fi_info& hints) { hints.addr_format = format; }};
}

std::string Device() {
  const char* const device = getenv("FI_SKUA_DEVICE");
  return device != nullptr ? device : "udp";
}

Info Describe(const char* host, const char* port, uint64_t flags) {
  const Info hints = HintsForSkua();
  hints->ep_attr->type = FI_EP_MSG;
  RecipeFor(host).adjust(*hints);
  Info info = Offer(hints.get(), std::strcmp(host, "any") == 0 ? nullptr : host, port, flags);
  MUST(info != nullptr ? 0 : -FI_ENODATA);
  return info;
}

// Passes over the ends of earlier connections.
Event Await(Node& node, uint32_t type) {
  for (;;) {
    Event event = NextEvent(node.events);
    MUST(-event.error);
    if (event.type == type) return event;
  }
}

void Serve(const char* host, const char* port, size_t domains, size_t connections) {
  std::deque<Node> nodes;
  while (nodes.size() < domains) nodes.emplace_back(Device(), RecipeFor(host));
  Node& first = nodes.front();
  fid_pep* listener = nullptr;
  MUST(fi_passive_ep(first.fabric, Describe(host, port, FI_SOURCE).get(), &listener, nullptr));
  MUST(fi_pep_bind(first.Keep(listener), &first.events->fid, 0));
  MUST(fi_listen(listener));
  std::puts("listening");
  std::fflush(stdout);
  for (size_t i = 0; i < connections; ++i) {
    Node& node = nodes[i % domains];
    node.endpoint = node.OpenEndpoint(Await(first, FI_CONNREQ).info.get());
    MUST(fi_accept(node.endpoint, nullptr, 0));
    Await(node, FI_CONNECTED);
    std::string message(kMessageBytes, '.');
    Post(node, message);
    Next(node.receives);
    Send(node, message);
    NextOrError(node.sends);  // The client checks it, and may be gone before its ack has come.
  }
}

void Ask(const char* port, std::span<char*> hosts) {
  Node node(Device(), RecipeFor(hosts.front()));
  const std::string message = Payload(kMessageBytes);
  for (const char* const host : hosts) {
    node.endpoint = node.OpenEndpoint();
    MUST(fi_connect(node.endpoint, Describe(host, port, 0)->dest_addr, nullptr, 0));
    Await(node, FI_CONNECTED);
    std::string answer(kMessageBytes, '.');
    Post(node, answer);
    Send(node, message);
    Next(node.sends);
    Next(node.receives);
    MUST(answer == message ? 0 : -FI_EIO);
  }
}

}  // namespace
}  // namespace skua::test

int main(int count, char** arguments) try {
  if (count == 6 && std::strcmp(arguments[1], "serve") == 0) {
    skua::test::Serve(arguments[2], arguments[3], std::stoul(arguments[4]),
                      std::stoul(arguments[5]));
  } else if (count > 3 && std::strcmp(arguments[1], "ask") == 0) {
    skua::test::Ask(arguments[2], {arguments + 3, arguments + count});
  } else {
    return 2;
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
