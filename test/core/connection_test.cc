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

// Only the server gives up, so the client goes on as if its connection had merely been reset.
TEST(Connections, NothingArrivesAfterMessagesThatWereLostWithThePeer) {
  for (const bool sender_binds : {true, false}) {
    Lab lab;
    Node& client = lab.Add({.settings = {.peer_timeout = 100s}});
    Node& server = lab.Add({.settings = {.peer_timeout = 1s}});
    cm::ConnectionManager dialer(client.engine(), client.endpoint(), 1);
    cm::ConnectionManager listener(server.engine(), server.endpoint(), 1);
    ConnectionEnd near(dialer);
    ConnectionEnd far(listener);
    far.channel = server.channel();
    listener.Listen([&](const cm::ConnectionRequest& request, base::Bytes) {
      return far.connection.Accept(request, {}) == Error::kNone;
    });
    ASSERT_EQ(client.Submit(near.connection.Connect(server.address(), {})), Error::kNone);
    lab.RunFor(1ms);
    lab.network().Partition(client.address(), server.address());
    const How how = {.channel = near.connection.peer_channel(), .bound = sender_binds};
    const Transfer& lost = lab.Send(client, server, 30 * kKiB, how);
    for (size_t i = 0; i < 10; ++i) lab.Send(client, server, 30 * kKiB, how);
    const Transfer& unsent = lab.Send(client, server, 8, how);
    lab.RunFor(5s);
    lab.network().Heal();
    ASSERT_TRUE(lab.AwaitAll());
    EXPECT_EQ(lost.error(), Error::kPeerReset);
    EXPECT_EQ(unsent.error(), sender_binds ? Error::kPeerReset : Error::kUnknownChannel);
    EXPECT_EQ(server.count(Count::kMessagesReceived), 0U);
  }
}

}  // namespace
}  // namespace skua::test
