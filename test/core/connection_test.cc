// Connections between endpoints, as the provider's FI_EP_MSG uses them.

#include "cm/connection.h"

#include "core/lab.h"
#include "wire/packet.h"

namespace skua::test {
namespace {

using cm::ConnectionEvent;

// One end of a connection, and what it has been told.
struct ConnectionEnd {
  explicit ConnectionEnd(cm::ConnectionManager& manager)
      : connection(manager, channel,
                   [this](ConnectionEvent event, Error, base::Bytes) { events.push_back(event); }) {
  }

  std::vector<ConnectionEvent> events;
  message::Channel channel;
  cm::Connection connection;
};

TEST(Connections, OneThatIsAskedForWhileItsPeersArePartingIsMadeAndWatched) {
  Lab lab;
  Node& client = lab.Add({.settings = {.idle_timeout = 2s}});
  Node& server = lab.Add();
  cm::ConnectionManager dialer(client.engine(), client.endpoint(), 1);
  ConnectionEnd near(dialer);
  {
    cm::ConnectionManager listener(server.engine(), server.endpoint(), 1);
    ConnectionEnd far(listener);
    listener.Listen([&](const cm::ConnectionRequest& request, base::Bytes) {
      return far.connection.Accept(request, {}) == Error::kNone;
    });
    lab.Connect(client, server);
    bool parting = false;
    lab.network().SetFilter([&](const sim::Frame& frame) {
      parting |= base::Load<wire::Header>(frame.payload.data()).type() == wire::PacketType::kPart;
      return sim::Verdict();
    });
    ASSERT_TRUE(lab.RunUntil([&] { return parting; }));
    lab.network().SetFilter(nullptr);

    ASSERT_EQ(client.Submit(near.connection.Connect(server.address(), {})), Error::kNone);
    lab.RunFor(10s);
    EXPECT_EQ(near.events, std::vector{ConnectionEvent::kConnected});
  }
  server.Kill();
  lab.RunFor(20s);
  EXPECT_EQ(near.events, (std::vector{ConnectionEvent::kConnected, ConnectionEvent::kShutDown}));
}

}  // namespace
}  // namespace skua::test
