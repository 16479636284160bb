#include "bench/pair/flood.h"

#include <netinet/in.h>
#include <netinet/udp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <random>
#include <string>

#include "crypto/keyring.h"
#include "crypto/noise.h"
#include "wire/feature_bits.h"
#include "wire/keyed.h"
#include "wire/packet.h"

namespace skua::bench {
namespace {

using Train = std::vector<std::byte>;

void RequireCall(bool success, const char* call) {
  if (!success) Die(std::string("the flood's ") + call + ": " + std::strerror(errno));
}

// Makes the packets of one kind of flood.
class HandshakeMaker {
 public:
  HandshakeMaker(FloodKind kind, const SecretKey& servers_key)
      : is_signed_(kind != FloodKind::kNoKey), key_(crypto::Key::From(servers_key, suite_.hash)) {
    const KeyId right_id = key_.id;
    if (kind != FloodKind::kRightKey) key_ = crypto::Key::From(SecretKey(), suite_.hash);
    if (kind == FloodKind::kForged) key_.id = right_id;
  }

  wire::Handshake DrawTerms() { return {.initiator = DrawOffer(), .acceptor = DrawOffer()}; }

  void AddHello(Train& train) {
    const wire::Handshake terms = {.initiator = DrawOffer()};
    Add(train, wire::PacketType::kHello, base::BytesOf(terms), {});
  }

  // Any 32 bytes are an X25519 public key, so only the server has to compute.
  void AddConfirmation(Train& train, const wire::Handshake& terms) {
    const std::array<uint64_t, 4> words = {random_(), random_(), random_(), random_()};
    const auto ephemeral = std::bit_cast<crypto::PublicKey>(words);
    crypto::Transcript transcript(suite_, key_.shared, base::BytesOf(terms));
    transcript.MixEphemeral(ephemeral);
    const crypto::NoiseMessage message = transcript.Seal(ephemeral, 0);
    Add(train, wire::PacketType::kConfirm, base::BytesOf(terms),
        is_signed_ ? base::Bytes(message) : base::Bytes());
  }

 private:
  wire::Offer DrawOffer() {
    return {.incarnation = random_(),
            .connection = static_cast<uint32_t>(random_()) | 1U,
            .features = is_signed_ ? wire::kEncryption : 0U,
            .max_frame_bytes = wire::kFirstFrameBytes};
  }

  void Add(Train& train, wire::PacketType type, base::Bytes terms, base::Bytes message) {
    const auto append = [&](base::Bytes more) {
      train.insert(train.end(), more.begin(), more.end());
    };
    const wire::Header header = {
        .version_and_type = wire::VersionAndType(type),
        .flags = is_signed_ ? wire::kSigned : uint8_t{0},
        .number = wire::PacketNumber(type == wire::PacketType::kHello ? 1 : 0)};
    const size_t start = train.size();
    append(base::BytesOf(header));
    append(terms);
    append(message);
    if (is_signed_) {
      const SecretKey mac = suite_.hash.Mac(
          key_.signing, {base::Bytes(train).subspan(start + sizeof header.checksum)});
      append(base::BytesOf(key_.id));
      append(base::Bytes(mac.bytes).first(sizeof(wire::Signature::mac)));
    }
    wire::Seal(header, std::span(train).subspan(start));
  }

  crypto::Suite suite_;
  std::mt19937_64 random_{std::random_device()()};
  bool is_signed_;
  crypto::Key key_;
};

// Adds the terms of up to `most` challenges, until they stop coming.
void TakeChallenges(int descriptor, size_t most, std::vector<wire::Handshake>& challenges) {
  pollfd wait = {descriptor, POLLIN};
  for (; most > 0 && poll(&wait, 1, 2) == 1; --most) {
    std::array<std::byte, wire::kFirstFrameBytes> packet = {};
    RequireCall(recv(descriptor, packet.data(), packet.size(), 0) > 0, "recv");
    if (wire::HeaderView(packet.data()).type() != wire::PacketType::kChallenge) {
      Die("the server refused the flood's hello");
    }
    challenges.push_back(base::Load<wire::Handshake>(&packet[wire::kHeaderBytes]));
  }
}

}  // namespace

Flood::Flood(const FloodOptions& options, Address server, const SecretKey& servers_key,
             std::chrono::nanoseconds longest)
    : options_(options), socket_(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)) {
  if (options.kind == FloodKind::kNone) return;
  if (const absl::Status status = crypto::CheckSupport(); !status.ok()) Die(status.ToString());
  const sockaddr_in address = {AF_INET, htons(server.port()), {htonl(server.ipv4())}};
  RequireCall(connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0,
              "connect");

  HandshakeMaker maker(options.kind, servers_key);
  const auto hellos = [&] {
    Train train;
    for (size_t count = 0; count < options.train_packets; ++count) maker.AddHello(train);
    return train;
  };
  const size_t handshakes = longest * options.packets_per_s / std::chrono::seconds(2);
  // In the order of their cookies, in which each may replace the connection of the one before.
  std::vector<wire::Handshake> terms;
  while (terms.size() < handshakes) {
    if (options.kind == FloodKind::kRightKey) {
      SendTrain(hellos());
      TakeChallenges(socket_, options.train_packets, terms);
    } else {
      terms.push_back(maker.DrawTerms());
    }
  }
  for (size_t index = 0; index < terms.size() - terms.size() % options.train_packets; ++index) {
    if (index % options.train_packets == 0) trains_.insert(trains_.end(), {hellos(), {}});
    maker.AddConfirmation(trains_.back(), terms[index]);
  }
}

Flood::~Flood() { close(socket_); }

void Flood::SendTrain(std::span<const std::byte> train) const {
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(uint16_t))> control = {};
  iovec payload = {const_cast<std::byte*>(train.data()), train.size()};
  const msghdr message = {.msg_iov = &payload,
                          .msg_iovlen = 1,
                          .msg_control = control.data(),
                          .msg_controllen = control.size()};
  cmsghdr* segments = CMSG_FIRSTHDR(&message);
  *segments = {CMSG_LEN(sizeof(uint16_t)), SOL_UDP, UDP_SEGMENT};
  const auto packet_bytes = static_cast<uint16_t>(train.size() / options_.train_packets);
  std::memcpy(CMSG_DATA(segments), &packet_bytes, sizeof packet_bytes);
  RequireCall(sendmsg(socket_, &message, 0) > 0, "sendmsg");
}

void Flood::Pump() {
  const Clock::time_point now = Clock::now();
  if (options_.kind == FloodKind::kNone || now < due_) return;
  if (sent_trains_ == 0) start_ = due_ = now;
  if (sent_trains_ == trains_.size()) Die("the flood ran out: it all but stopped the pair");
  SendTrain(trains_[sent_trains_++]);
  sending_ += Clock::now() - now;
  // A thread that has lost its core does not make up for all of it.
  due_ = std::max(due_, now - std::chrono::milliseconds(1)) +
         std::chrono::nanoseconds(std::nano::den * options_.train_packets / options_.packets_per_s);
}

Figures Flood::Report() const {
  const std::chrono::duration<double> time = Clock::now() - start_;
  const auto packets = static_cast<double>(sent_trains_ * options_.train_packets);
  return {{"flood_thousand_per_s", packets / time.count() / 1e3},
          {"flooder_percent", 100 * (sending_ / time)}};
}

}  // namespace skua::bench
