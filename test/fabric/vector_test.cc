// Address vectors with user ids, and those that are shared by name.

#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include "fabric/rig.h"

namespace skua::test {
namespace {

// fi_av_set_user_id, which the headers of 1.17 lack: the eleventh word of the table.
int SetUserId(fid_av* vector, fi_addr_t number, fi_addr_t id) {
  using Call = int (*)(fid_av*, fi_addr_t, fi_addr_t, uint64_t);
  EXPECT_GE(vector->ops->size, 11 * sizeof(Call));
  return reinterpret_cast<const Call*>(vector->ops)[10](vector, number, id, 0);
}

// It becomes the node's vector.
int OpenVector(Node& node, fi_av_attr& attributes) {
  const int result = fi_av_open(node.domain, &attributes, &node.vector, nullptr);
  if (result == 0) node.Keep(node.vector);
  return result;
}

fi_addr_t SourceOfMessage(Node& from, Node& to, fi_addr_t wanted = FI_ADDR_UNSPEC) {
  MUST(fi_recv(to.endpoint, nullptr, 0, nullptr, wanted, nullptr));
  MUST(fi_inject(from.endpoint, nullptr, 0, from.peer));
  return Next(to.receives).source;
}

std::string UniqueName() { return "test/" + std::to_string(getpid()); }

size_t FilesOfVectors() {
  size_t count = 0;
  for (const auto& file : std::filesystem::directory_iterator("/dev/shm")) {
    count += file.path().string().ends_with("test%2f" + std::to_string(getpid())) ? 1 : 0;
  }
  return count;
}

TEST(UserIds, GivenAtInsertionNameTheSourceUntilTheEntryGoes) {
  for (const fi_ep_type type : {FI_EP_RDM, FI_EP_DGRAM}) {
    Pair pair({.type = type, .caps = FI_MSG | FI_SOURCE | FI_AV_USER_ID});
    auto& [link, a, b] = pair;
    EXPECT_NE(b.info->domain_attr->caps & FI_AV_USER_ID, 0U);
    MUST(fi_av_remove(b.vector, &b.peer, 1, 0));
    const sockaddr_in name = NameOf(&a.endpoint->fid);
    b.peer = 0xfeed;
    ASSERT_EQ(fi_av_insert(b.vector, &name, 1, &b.peer, FI_AV_USER_ID, nullptr), 1);
    EXPECT_EQ(b.peer, 0U);
    EXPECT_EQ(SourceOfMessage(a, b), 0xfeedU);
    ExpectDelivery(b, a);
    MUST(fi_av_remove(b.vector, &b.peer, 1, 0));
    EXPECT_EQ(b.Insert(a.endpoint), 0U);
    EXPECT_EQ(SourceOfMessage(a, b), 0U);
    EXPECT_EQ(fi_av_insert(b.vector, &name, 1, nullptr, FI_AV_USER_ID, nullptr), -FI_EINVAL);
  }
}

TEST(UserIds, OfAVectorOpenedForThemAreUnknownUntilSet) {
  const Link link;
  Node a(link.one);
  Node b(link.other, {.caps = FI_MSG | FI_SOURCE | FI_SOURCE_ERR | FI_AV_USER_ID});
  fi_av_attr attributes{.flags = FI_AV_USER_ID};
  MUST(OpenVector(b, attributes));
  a.peer = a.Insert(b.endpoint = b.StartEndpoint());
  b.peer = b.Insert(a.endpoint = a.StartEndpoint());
  EXPECT_EQ(SourceOfMessage(a, b), FI_ADDR_NOTAVAIL);
  MUST(SetUserId(b.vector, b.peer, 77));
  EXPECT_EQ(SourceOfMessage(a, b), 77U);
  EXPECT_EQ(SetUserId(b.vector, b.peer + 1, 78), -FI_EINVAL);
  const sockaddr_in name = NameOf(&a.endpoint->fid);
  EXPECT_EQ(fi_av_insert(b.vector, &name, 1, &b.peer, FI_AV_USER_ID, nullptr), -FI_EINVAL);
}

TEST(SharedVectors, KeepOnlyWritersWaitingForOneThatIsStopped) {
  const std::string name = UniqueName();
  const Recipe recipe{.caps = FI_MSG | FI_SHARED_AV};
  Node writer("udp:lo", recipe);
  Node user("udp:lo", recipe);
  Node other("udp:lo");
  fi_av_attr attributes{.name = name.c_str()};
  MUST(OpenVector(writer, attributes));
  MUST(OpenVector(user, attributes));
  user.endpoint = user.StartEndpoint();
  user.peer = writer.Insert(other.endpoint = other.StartEndpoint());

  const std::string path = "/dev/shm/skua-av-" + std::to_string(geteuid()) + "-udp:lo,test%2f" +
                           std::to_string(getpid());
  const int stopped = open(path.c_str(), O_RDWR);
  struct flock turn = {.l_type = F_WRLCK, .l_start = 1, .l_len = 1};
  ASSERT_EQ(fcntl(stopped, F_OFD_SETLK, &turn), 0);
  std::thread inserter([&] { EXPECT_EQ(user.Insert(user.endpoint), 1U); });
  for (int i = 0; i < 100; ++i) ExpectDelivery(user, other);
  close(stopped);
  inserter.join();
}

TEST(SharedVectors, ShowEachUserWhatAnotherInsertsAndRemoves) {
  const std::string name = UniqueName();
  {
    const Recipe recipe{.caps = FI_MSG | FI_SOURCE | FI_DIRECTED_RECV | FI_SHARED_AV};
    Node writer("udp:lo", recipe);
    Node reader("udp:lo", recipe);
    Node other("udp:lo");
    fi_av_attr writing{.name = name.c_str()};
    fi_av_attr reading{.name = name.c_str(), .flags = FI_READ};
    EXPECT_EQ(OpenVector(reader, reading), -FI_ENOENT);
    MUST(OpenVector(writer, writing));
    MUST(OpenVector(reader, reading));
    reader.endpoint = reader.StartEndpoint();
    other.peer = other.Insert(reader.endpoint);
    EXPECT_EQ(writer.Insert(reader.endpoint), 0U);
    EXPECT_EQ(writer.Insert(reader.endpoint), 0U);
    for (int round = 0; round < 2; ++round) {  // The second peer has the number of the first.
      fi_addr_t number = writer.Insert(other.endpoint = other.StartEndpoint());
      EXPECT_EQ(number, 1U);
      reader.peer = static_cast<const fi_addr_t*>(reading.map_addr)[1];
      if (round == 0) ExpectDelivery(reader, other);
      EXPECT_EQ(SourceOfMessage(other, reader, number), number);
      ExpectDelivery(reader, other);
      EXPECT_EQ(fi_av_remove(reader.vector, &number, 1, 0), -FI_EACCES);
      MUST(fi_av_remove(writer.vector, &number, 1, 0));
    }
    EXPECT_EQ(fi_inject(reader.endpoint, nullptr, 0, reader.peer), -FI_EINVAL);
    MUST(writer.Close(&writer.vector->fid));
    EXPECT_EQ(FilesOfVectors(), 1U);
  }
  EXPECT_EQ(FilesOfVectors(), 0U);
}

TEST(SharedVectors, AreNumberedAlikeByRacingProcessesAndStartAfreshAfterAKill) {
  const std::string name = UniqueName();
  fi_av_attr attributes{.name = name.c_str()};
  const auto insert_and_die = [&] {
    Node node("udp:lo");
    MUST(OpenVector(node, attributes));
    for (uint16_t index = 0; index < 500; ++index) {
      const sockaddr_in peer{AF_INET, htons(1 + index), {htonl(INADDR_LOOPBACK)}};
      fi_addr_t number = FI_ADDR_NOTAVAIL;
      if (fi_av_insert(node.vector, &peer, 1, &number, 0, nullptr) != 1 || number != index)
        _exit(1);
    }
    raise(SIGKILL);
  };
  Offer(HintsForSkua().get());  // libfabric starts before the fork.
  std::vector<pid_t> children;
  for (int i = 0; i < 3; ++i) {
    if (children.emplace_back(fork()) == 0) insert_and_die();
  }
  for (const pid_t child : children) {
    int status = 0;
    waitpid(child, &status, 0);
    EXPECT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) << status;
  }
  Node node("udp:lo");
  MUST(OpenVector(node, attributes));
  EXPECT_EQ(node.Insert(node.StartEndpoint()), 0U);
}

TEST(Vectors, LeaveTheirEventsWhenTheyClose) {
  Node node(Link().one);
  fi_av_attr unnamed{.flags = FI_READ};
  EXPECT_EQ(OpenVector(node, unnamed), -FI_EINVAL);
  fi_av_attr attributes{.flags = FI_EVENT};
  MUST(OpenVector(node, attributes));
  MUST(fi_av_bind(node.vector, &node.events->fid, 0));
  MUST(fi_av_insert(node.vector, nullptr, 0, nullptr, 0, nullptr));
  MUST(node.Close(&node.vector->fid));
  EXPECT_EQ(NextEvent(node.events).type, FI_AV_COMPLETE);
}

}  // namespace
}  // namespace skua::test
