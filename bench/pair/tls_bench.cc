// One end of a benchmark of TLS 1.3 on TCP, with OpenSSL and AES-256-GCM. It is tuned to be as fast
// as it can: it polls, gathers small messages into one record, and frames nothing.

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bench/pair/loops.h"
#include "bench/pair/session.h"
#include "common/units.h"

namespace skua::bench {
namespace {

constexpr size_t kRecordBytes = SSL3_RT_MAX_PLAIN_LENGTH;

struct TlsOptions {
  std::string source = "127.0.0.1";
  size_t socket_bytes = size_t{4} << 20U;
  size_t read_bytes = size_t{256} << 10U;
  size_t write_bytes = size_t{256} << 10U;
};

void RequireTls(bool success, const char* what) {
  if (success) return;
  const char* reason = ERR_reason_error_string(ERR_get_error());
  Die(std::string("cannot ") + what + ": " + (reason != nullptr ? reason : std::strerror(errno)));
}

int OpenTunedSocket(const TlsOptions& options) {
  const int descriptor = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const int on = 1;
  RequireTls(setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0, "open TCP");
  // These need root. Without it the kernel's own tuning goes further than SO_RCVBUF may.
  const int bytes = static_cast<int>(options.socket_bytes);
  setsockopt(descriptor, SOL_SOCKET, SO_SNDBUFFORCE, &bytes, sizeof bytes);
  setsockopt(descriptor, SOL_SOCKET, SO_RCVBUFFORCE, &bytes, sizeof bytes);
  // The host's default may be BBR, whose pacing only costs time on a link that loses nothing.
  constexpr std::string_view kUnpaced = "reno";
  setsockopt(descriptor, IPPROTO_TCP, TCP_CONGESTION, kUnpaced.data(), kUnpaced.size());
  return descriptor;
}

// An accepted socket has its listener's options.
int ConnectTcp(Session& session, const TlsOptions& options) {
  const int descriptor = OpenTunedSocket(options);
  sockaddr_in address = {.sin_family = AF_INET};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t length = sizeof address;
  if (inet_pton(AF_INET, options.source.c_str(), &address.sin_addr) != 1) {
    Die("--source takes an IPv4 address");
  }
  if (session.is_client()) {
    address.sin_port = std::stoi(session.Exchange(""));
    RequireTls(connect(descriptor, generic, length) == 0, "connect");
    return descriptor;
  }
  RequireTls(bind(descriptor, generic, length) == 0 && listen(descriptor, 1) == 0 &&
                 getsockname(descriptor, generic, &length) == 0,
             "listen");
  session.Exchange(std::to_string(address.sin_port));
  const int accepted = accept4(descriptor, nullptr, nullptr, SOCK_CLOEXEC);
  RequireTls(accepted >= 0, "accept");
  close(descriptor);
  return accepted;
}

// The client does not verify it, since the handshake is not measured.
void UseNewCertificate(SSL* tls) {
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(
      EVP_PKEY_Q_keygen(nullptr, nullptr, "ED25519"), EVP_PKEY_free);
  const std::unique_ptr<X509, decltype(&X509_free)> certificate(X509_new(), X509_free);
  RequireTls(key != nullptr && certificate != nullptr, "make a key");
  X509_gmtime_adj(X509_getm_notBefore(certificate.get()), 0);
  X509_gmtime_adj(X509_getm_notAfter(certificate.get()), 3600);
  RequireTls(X509_set_pubkey(certificate.get(), key.get()) == 1 &&
                 X509_sign(certificate.get(), key.get(), nullptr) > 0 &&
                 SSL_use_cert_and_key(tls, certificate.get(), key.get(), nullptr, 1) == 1,
             "make a certificate");
}

// A connection that never blocks once it is made.
class TlsStream {
 public:
  TlsStream(Session& session, const TlsOptions& options)
      : socket_(BIO_new_socket(ConnectTcp(session, options), BIO_CLOSE), BIO_free),
        gathering_(BIO_new(BIO_f_buffer()), BIO_free) {
    SSL_CTX* context = SSL_CTX_new(TLS_method());
    RequireTls(context != nullptr && SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) == 1 &&
                   SSL_CTX_set_ciphersuites(context, "TLS_AES_256_GCM_SHA384") == 1,
               "choose TLS 1.3");
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_read_ahead(context, 1);
    SSL_CTX_set_default_read_buffer_len(context, options.read_bytes);
    tls_.reset(SSL_new(context));
    SSL_CTX_free(context);
    BIO_up_ref(socket_.get());
    SSL_set_bio(tls_.get(), socket_.get(), socket_.get());
    if (!session.is_client()) UseNewCertificate(tls_.get());
    RequireTls((session.is_client() ? SSL_connect(tls_.get()) : SSL_accept(tls_.get())) == 1,
               "shake hands");
    RequireTls(fcntl(SSL_get_fd(tls_.get()), F_SETFL, O_NONBLOCK) == 0 &&
                   BIO_set_write_buffer_size(gathering_.get(), options.write_bytes) == 1,
               "set up the stream");
    BIO_set_next(gathering_.get(), socket_.get());
  }

  // OpenSSL makes a system call for each record, unless a buffer gathers them.
  void GatherRecords(bool gather) {
    BIO* sink = gather ? gathering_.get() : socket_.get();
    BIO_up_ref(sink);
    SSL_set0_wbio(tls_.get(), sink);
  }

  // If it returns false, call it again with the same bytes.
  bool Write(std::span<const char> bytes) {
    const int result = SSL_write(tls_.get(), bytes.data(), static_cast<int>(bytes.size()));
    RequireTls(result > 0 || SSL_want_write(tls_.get()), "write");
    Flush();
    return result > 0;
  }

  size_t Read(std::span<char> room) {
    Flush();
    const int result = SSL_read(tls_.get(), room.data(), static_cast<int>(room.size()));
    RequireTls(result > 0 || SSL_want_read(tls_.get()), "read");
    return std::max(result, 0);
  }

 private:
  using Bio = std::unique_ptr<BIO, decltype(&BIO_free)>;

  void Flush() {
    BIO* sink = SSL_get_wbio(tls_.get());
    if (sink == gathering_.get() && BIO_wpending(sink) > 0) BIO_flush(sink);
  }

  Bio socket_;
  Bio gathering_;
  std::unique_ptr<SSL, decltype(&SSL_free)> tls_{nullptr, SSL_free};
};

// Both ends know the sizes, so a message is just so many bytes of the stream.
class TlsWire {
 public:
  TlsWire(TlsStream& stream, size_t send_size, size_t receive_size)
      : stream_(stream),
        send_size_(send_size),
        receive_size_(receive_size),
        outgoing_(BatchBytes(send_size), 1),
        incoming_(BatchBytes(receive_size)) {}

  size_t Send(size_t count) {
    if (writing_ == 0) writing_ = std::min(count, outgoing_.size() / send_size_);
    return stream_.Write({outgoing_.data(), writing_ * send_size_}) ? std::exchange(writing_, 0)
                                                                    : 0;
  }

  void Expect() {}

  size_t Poll() {
    const size_t before = filled_ / receive_size_;
    while (const size_t bytes = stream_.Read(std::span(incoming_).subspan(filled_))) {
      filled_ += bytes;
      if (filled_ / receive_size_ > before) break;
    }
    const size_t arrivals = filled_ / receive_size_ - before;
    if (filled_ % receive_size_ == 0) filled_ = 0;
    return arrivals;
  }

 private:
  static size_t BatchBytes(size_t size) { return std::max<size_t>(kRecordBytes / size, 1) * size; }

  TlsStream& stream_;
  size_t send_size_;
  size_t receive_size_;
  std::vector<char> outgoing_;
  std::vector<char> incoming_;
  size_t writing_ = 0;  // The messages of a write that has not finished.
  size_t filled_ = 0;
};

Figures RunTlsTrial(const Trial& trial, TlsStream& stream, const TlsOptions& options,
                    Session& session) {
  const bool latency = trial.kind == "latency";
  if (trial.size == 0 || (!latency && trial.kind != "stream")) Die("cannot run " + trial.name);
  const Shape shape = latency ? Shape::PingPong() : Shape::StreamOf(trial.size);
  const size_t answer_size = latency ? trial.size : 1;
  const size_t send_size = session.is_client() ? trial.size : answer_size;
  stream.GatherRecords(send_size > kRecordBytes && options.write_bytes > kRecordBytes);
  TlsWire wire(stream, send_size, session.is_client() ? answer_size : trial.size);
  if (!session.is_client()) {
    Answer(wire, shape, session);
    return {};
  }
  const Stopwatch stopwatch = Drive(wire, shape, session);
  return latency ? stopwatch.HalfRoundTrips() : stopwatch.Throughput(trial.size);
}

void RunTlsBench(std::span<char* const> arguments) {
  apps::CommandLine line(
      "tls-bench", "[OPTION...] latency|stream:SIZE...",
      "One end of a benchmark of TLS 1.3 on TCP. bench/compare starts both.",
      "  tls-bench --role client --meet /tmp/meet --source 10.77.0.2 latency:64 stream:1M\n");
  TlsOptions options;
  line.Add("source", "HOST", "The server's address (127.0.0.1)", apps::Into(options.source));
  line.Add("socket-buffer", "BYTES", "In each direction, for root (4M)",
           apps::Into(options.socket_bytes, apps::ParseSize));
  line.Add("read-buffer", "BYTES", "How far OpenSSL reads ahead (256K)",
           apps::Into(options.read_bytes, apps::ParseSize));
  line.Add("write-buffer", "BYTES", "Gathers the records of a large message, unless 0 (256K)",
           apps::Into(options.write_bytes, apps::ParseSize));
  Session session(line, arguments);
  TlsStream stream(session, options);
  session.Run([&](const Trial& trial) { return RunTlsTrial(trial, stream, options, session); },
              [] {});
}

}  // namespace
}  // namespace skua::bench

int main(int count, char** words) { skua::bench::RunTlsBench({words + 1, words + count}); }
