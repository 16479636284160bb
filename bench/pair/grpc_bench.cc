// One end of a ping-pong of unary calls through gRPC's asynchronous C++ API, set up to be as fast
// as it can be: one thread and one completion queue, a registered method, raw bytes, no TLS, no
// deadline and no optional filter. It makes the calls that protoc's code for a raw method would.

// The linters read this file also where gRPC is not installed.
#if __has_include(<grpcpp/grpcpp.h>)

#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/rpc_service_method.h>
#include <grpcpp/support/async_unary_call.h>

#include <array>
#include <memory>
#include <optional>
#include <string>

#include "bench/pair/loops.h"
#include "bench/pair/session.h"

namespace skua::bench {
namespace {

constexpr char kMethod[] = "/b/E";

// The tag of the next event, or null. Waiting in epoll is the other way that gRPC can be driven.
void* NextEvent(grpc::CompletionQueue& queue, bool blocks) {
  const gpr_timespec until =
      blocks ? gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_millis(20, GPR_TIMESPAN))
             : gpr_inf_past(GPR_CLOCK_MONOTONIC);
  void* tag = nullptr;
  bool ok = false;
  if (queue.AsyncNext(&tag, &ok, until) != grpc::CompletionQueue::GOT_EVENT) return nullptr;
  if (!ok) Die("an operation of gRPC failed");
  return tag;
}

class EchoServer final : public grpc::Service {
 public:
  EchoServer(const std::string& host, bool blocks) : blocks_(blocks) {
    AddMethod(new grpc::internal::RpcServiceMethod(kMethod, grpc::internal::RpcMethod::NORMAL_RPC,
                                                   nullptr));
    MarkMethodRaw(0);
    grpc::ServerBuilder builder;
    builder.AddChannelArgument(GRPC_ARG_MINIMAL_STACK, 1);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
    builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
    builder.AddListeningPort(host + ":0", grpc::InsecureServerCredentials(), &port_);
    builder.RegisterService(this);
    queue_ = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) Die("gRPC cannot listen on " + host);
    for (std::optional<Exchange>& slot : slots_) Await(slot);
  }

  int port() const { return port_; }

  void Poll() {
    auto* slot = static_cast<std::optional<Exchange>*>(NextEvent(*queue_, blocks_));
    if (slot == nullptr || !slot->has_value()) return;
    Exchange& exchange = **slot;
    if (exchange.answered) return Await(*slot);
    exchange.answered = true;
    exchange.writer.Finish(exchange.request, grpc::Status::OK, slot);
  }

 private:
  struct Exchange {
    Exchange() : writer(&context) {}

    grpc::ServerContext context;
    grpc::ServerAsyncResponseWriter<grpc::ByteBuffer> writer;
    grpc::ByteBuffer request;
    bool answered = false;
  };

  void Await(std::optional<Exchange>& slot) {
    Exchange& exchange = slot.emplace();
    RequestAsyncUnary(0, &exchange.context, &exchange.request, &exchange.writer, queue_.get(),
                      queue_.get(), &slot);
  }

  bool blocks_;
  int port_ = 0;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::unique_ptr<grpc::Server> server_;
  std::array<std::optional<Exchange>, 4> slots_;  // So that a call never waits for one.
};

// A wire for loops.h, with one call in flight.
class EchoClient {
 public:
  EchoClient(const std::string& server, bool blocks)
      : blocks_(blocks),
        channel_(Connect(server)),
        method_(kMethod, grpc::internal::RpcMethod::NORMAL_RPC, channel_) {}

  void SetSize(size_t size) {
    const grpc::Slice slice(std::string(size, 'x'));
    request_ = grpc::ByteBuffer(&slice, 1);
  }

  size_t Send(size_t /*count*/) {
    // It lives in the call's own memory, until the context goes.
    auto* reader = grpc::internal::ClientAsyncResponseReaderHelper::Create<grpc::ByteBuffer>(
        channel_.get(), &queue_, method_, &context_.emplace(), request_);
    reader->StartCall();
    reader->Finish(&answer_, &status_, this);
    return 1;
  }
  void Expect() {}
  size_t Poll() {
    if (NextEvent(queue_, blocks_) == nullptr) return 0;
    if (!status_.ok()) Die("a call failed: " + status_.error_message());
    if (answer_.Length() != request_.Length()) Die("the wrong answer arrived");
    return 1;
  }

 private:
  static std::shared_ptr<grpc::Channel> Connect(const std::string& server) {
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_MINIMAL_STACK, 1);
    for (const char* feature : {GRPC_ARG_ENABLE_RETRIES, GRPC_ARG_HTTP2_BDP_PROBE,
                                GRPC_ARG_ENABLE_CHANNELZ, GRPC_ARG_ENABLE_HTTP_PROXY}) {
      arguments.SetInt(feature, 0);
    }
    return grpc::CreateCustomChannel("ipv4:" + server, grpc::InsecureChannelCredentials(),
                                     arguments);
  }

  bool blocks_;
  std::shared_ptr<grpc::Channel> channel_;
  grpc::internal::RpcMethod method_;
  grpc::CompletionQueue queue_;
  grpc::ByteBuffer request_;
  grpc::ByteBuffer answer_;
  grpc::Status status_;
  std::optional<grpc::ClientContext> context_;
};

[[noreturn]] void RunGrpcBench(std::span<char* const> arguments) {
  apps::CommandLine line("grpc-bench", "[OPTION...] latency:SIZE...",
                         "One end of a ping-pong through gRPC. bench/compare starts both.",
                         "  grpc-bench --role client --meet /tmp/meet latency:64\n");
  std::string host = "127.0.0.1";
  bool blocks = false;
  line.Add("source", "HOST", "The server's IPv4 address (127.0.0.1)", apps::Into(host));
  line.AddSwitch("block", "Wait for the completion queue instead of polling it", blocks);
  Session session(line, arguments);
  for (const Trial& trial : session.trials()) {
    if (trial.kind != "latency") Die("no trial is called " + trial.kind);
  }

  // Neither end is destroyed: gRPC would first want every open request shut down and drained.
  if (session.is_client()) {
    EchoClient client(session.Exchange(""), blocks);
    const auto measure = [&](const Trial& trial) {
      client.SetSize(trial.size);
      return Drive(client, Shape::PingPong(), session).RoundTrips();
    };
    session.Run(measure, [] {});
    std::_Exit(0);
  }
  EchoServer server(host, blocks);
  session.Exchange(host + ":" + std::to_string(server.port()));
  const auto serve = [&](const Trial& /*trial*/) {
    while (session.total() == UINT64_MAX) server.Poll();
    return Figures();
  };
  session.Run(serve, [&] { server.Poll(); });
  std::_Exit(0);
}

}  // namespace
}  // namespace skua::bench

int main(int count, char** words) { skua::bench::RunGrpcBench({words + 1, words + count}); }

#endif
