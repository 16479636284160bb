// fi_read and fi_write.

#include "fabric/transfer/handle.h"
#include "fabric/transfer/operations.h"

namespace skua::fabric {
namespace {

struct WriteTo {
  static constexpr TxContext::Kind kKind = TxContext::kWrites;
  static void Describe(Completion& completion) { completion.operation = Operation::kWrite; }
  Error operator()(message::Endpoint& port, const message::Request& request) const {
    return port.Write(request, remote);
  }

  RemoteAddress remote;
};

struct ReadFrom {
  static constexpr TxContext::Kind kKind = TxContext::kReads;
  static void Describe(Completion& completion) { completion.operation = Operation::kRead; }
  Error operator()(message::Endpoint& port, message::Request request) const {
    request.inject = request.has_data = false;  // A default flag may be meant for writes.
    return port.Read(request, remote);
  }

  RemoteAddress remote;
};

template <typename Verb>
[[gnu::noinline]] ssize_t StartRma(Handle& handle, const Call& call, uint64_t address,
                                   uint64_t key) {
  return handle.Start(call, Verb{{.key = key, .address = address}});
}

template <typename Verb>
ssize_t TransferVector(Handle& handle, const iovec* buffers, void** /*descriptors*/, size_t count,
                       fi_addr_t peer, uint64_t address, uint64_t key, void* context) {
  return StartRma<Verb>(handle, {{buffers, count}, peer, context, handle.transmit_flags()}, address,
                        key);
}

template <typename Verb, typename Memory>
ssize_t Transfer(Handle& handle, Memory* memory, size_t size, void* /*descriptor*/, fi_addr_t peer,
                 uint64_t address, uint64_t key, void* context) {
  const iovec buffer = BufferOf(memory, size);
  return TransferVector<Verb>(handle, &buffer, nullptr, 1, peer, address, key, context);
}

template <typename Verb>
ssize_t TransferMessage(Handle& handle, const fi_msg_rma* message, uint64_t flags) {
  if ((flags & kRefusedTransmitFlags) != 0) return -FI_EBADFLAGS;
  if (message->rma_iov_count != 1 || message->iov_count > kMaxSegments) return -FI_EINVAL;
  const message::Buffers buffers(message->msg_iov, message->iov_count);
  size_t room = message->rma_iov->len;
  for (const iovec& buffer : buffers) {
    if (buffer.iov_len > room) return -FI_EINVAL;
    room -= buffer.iov_len;
  }
  return StartRma<Verb>(handle, {buffers, message->addr, message->context, flags, message->data},
                        message->rma_iov->addr, message->rma_iov->key);
}

ssize_t WriteWithData(Handle& handle, const void* memory, size_t size, void* /*descriptor*/,
                      uint64_t data, fi_addr_t peer, uint64_t address, uint64_t key,
                      void* context) {
  const iovec buffer = BufferOf(memory, size);
  const uint64_t flags = handle.transmit_flags() | FI_REMOTE_CQ_DATA;
  return StartRma<WriteTo>(handle, {{&buffer, 1}, peer, context, flags, data}, address, key);
}

ssize_t InjectWrite(Handle& handle, const void* memory, size_t size, fi_addr_t peer,
                    uint64_t address, uint64_t key) {
  const iovec buffer = BufferOf(memory, size);
  return StartRma<WriteTo>(handle, {{&buffer, 1}, peer, nullptr, kInjectFlags}, address, key);
}

ssize_t InjectWriteWithData(Handle& handle, const void* memory, size_t size, uint64_t data,
                            fi_addr_t peer, uint64_t address, uint64_t key) {
  const iovec buffer = BufferOf(memory, size);
  const uint64_t flags = kInjectFlags | FI_REMOTE_CQ_DATA;
  return StartRma<WriteTo>(handle, {{&buffer, 1}, peer, nullptr, flags, data}, address, key);
}

}  // namespace

fi_ops_rma rma_ops = {.size = sizeof(fi_ops_rma),
                      .read = kEntry<&Transfer<ReadFrom, void>>,
                      .readv = kEntry<&TransferVector<ReadFrom>>,
                      .readmsg = kEntry<&TransferMessage<ReadFrom>>,
                      .write = kEntry<&Transfer<WriteTo, const void>>,
                      .writev = kEntry<&TransferVector<WriteTo>>,
                      .writemsg = kEntry<&TransferMessage<WriteTo>>,
                      .inject = kEntry<&InjectWrite>,
                      .writedata = kEntry<&WriteWithData>,
                      .injectdata = kEntry<&InjectWriteWithData>};

}  // namespace skua::fabric
