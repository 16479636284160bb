// fi_read and fi_write.

#include <type_traits>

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
  message::Draft DraftOf(const message::Request& request) const {
    return message::Draft::Write(request, remote);
  }

  RemoteAddress remote;
};

struct ReadFrom {
  static constexpr TxContext::Kind kKind = TxContext::kReads;
  static void Describe(Completion& completion) { completion.operation = Operation::kRead; }
  Error operator()(message::Endpoint& port, message::Request request) const {
    request.inject = false;  // A default flag may be meant for writes.
    return port.Read(request, remote);
  }

  RemoteAddress remote;
};

template <typename Verb>
ssize_t StartRma(Handle& handle, const Call& call, uint64_t address, uint64_t key) {
  return handle.Start(call, Verb{{.key = key, .address = address}});
}

template <typename Verb>
ssize_t TransferVector(Handle& handle, const iovec* buffers, void** /*descriptors*/, size_t count,
                       fi_addr_t peer, uint64_t address, uint64_t key, void* context) {
  return StartRma<Verb>(handle, {{buffers, count}, peer, context, handle.transmit_flags()}, address,
                        key);
}

ssize_t Read(Handle& handle, void* memory, size_t size, void* /*descriptor*/, fi_addr_t peer,
             uint64_t address, uint64_t key, void* context) {
  const iovec buffer = BufferOf(memory, size);
  return TransferVector<ReadFrom>(handle, &buffer, nullptr, 1, peer, address, key, context);
}

ssize_t Write(Handle& handle, const void* memory, size_t size, void* /*descriptor*/, fi_addr_t peer,
              uint64_t address, uint64_t key, void* context) {
  return handle.StartOne<0>(BufferOf(memory, size), peer, context, handle.transmit_flags(),
                            /*data=*/0, WriteTo{{key, address}});
}

template <typename Verb>
ssize_t TransferMessage(Handle& handle, const fi_msg_rma* message, uint64_t flags) {
  const bool reads_with_data = std::is_same_v<Verb, ReadFrom> && (flags & FI_REMOTE_CQ_DATA) != 0;
  if (!CanTransmitWith(flags) || reads_with_data) return handle.Refuse(FI_EBADFLAGS);
  if (message->rma_iov_count != 1 || message->iov_count > kMaxSegments) {
    return handle.Refuse(FI_EINVAL);
  }
  const message::Buffers buffers(message->msg_iov, message->iov_count);
  size_t room = message->rma_iov->len;
  for (const iovec& buffer : buffers) {
    if (buffer.iov_len > room) return handle.Refuse(FI_EINVAL);
    room -= buffer.iov_len;
  }
  return StartRma<Verb>(handle, {buffers, message->addr, message->context, flags, message->data},
                        message->rma_iov->addr, message->rma_iov->key);
}

ssize_t WriteWithData(Handle& handle, const void* memory, size_t size, void* /*descriptor*/,
                      uint64_t data, fi_addr_t peer, uint64_t address, uint64_t key,
                      void* context) {
  return handle.StartOne<FI_REMOTE_CQ_DATA>(BufferOf(memory, size), peer, context,
                                            handle.transmit_flags(), data, WriteTo{{key, address}});
}

ssize_t InjectWrite(Handle& handle, const void* memory, size_t size, fi_addr_t peer,
                    uint64_t address, uint64_t key) {
  return handle.StartOne<kInjectFlags>(BufferOf(memory, size), peer, nullptr, /*chosen=*/0,
                                       /*data=*/0, WriteTo{{key, address}});
}

ssize_t InjectWriteWithData(Handle& handle, const void* memory, size_t size, uint64_t data,
                            fi_addr_t peer, uint64_t address, uint64_t key) {
  return handle.StartOne<kInjectFlags | FI_REMOTE_CQ_DATA>(
      BufferOf(memory, size), peer, nullptr, /*chosen=*/0, data, WriteTo{{key, address}});
}

}  // namespace

fi_ops_rma rma_ops = {.size = sizeof(fi_ops_rma),
                      .read = kEntry<&Read>,
                      .readv = kEntry<&TransferVector<ReadFrom>>,
                      .readmsg = kEntry<&TransferMessage<ReadFrom>>,
                      .write = kHotEntry<&Write>,
                      .writev = kEntry<&TransferVector<WriteTo>>,
                      .writemsg = kEntry<&TransferMessage<WriteTo>>,
                      .inject = kHotEntry<&InjectWrite>,
                      .writedata = kHotEntry<&WriteWithData>,
                      .injectdata = kHotEntry<&InjectWriteWithData>};

}  // namespace skua::fabric
