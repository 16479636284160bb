// fi_send, fi_recv and their tagged twins.

#include "fabric/transfer/handle.h"
#include "fabric/transfer/operations.h"

namespace skua::fabric {
namespace {

struct Untagged {
  static constexpr TxContext::Kind kKind = TxContext::kSends;
  static void Describe(Completion& completion) { completion.operation = Operation::kSend; }
  Error operator()(message::Endpoint& port, const message::Request& request) const {
    return port.Send(request);
  }
  static message::Draft DraftOf(const message::Request& request) {
    return message::Draft::Message(request);
  }
};

struct Tagged {
  static constexpr TxContext::Kind kKind = TxContext::kSends;
  void Describe(Completion& completion) const {
    completion.operation = Operation::kSend;
    completion.tagged = true;
    completion.tag = tag;
  }
  Error operator()(message::Endpoint& port, const message::Request& request) const {
    return port.SendTagged(request, tag);
  }
  message::Draft DraftOf(const message::Request& request) const {
    return message::Draft::TaggedMessage(request, tag);
  }

  uint64_t tag;
};

// The tagged calls have one more parameter than the untagged: `Tag` is that, or nothing.
template <typename Verb, typename... Tag>
struct Sends {
  static ssize_t Plain(Handle& handle, const void* memory, size_t size, void* /*descriptor*/,
                       fi_addr_t peer, Tag... tag, void* context) {
    return handle.StartOne<0>(BufferOf(memory, size), peer, context, handle.transmit_flags(),
                              /*data=*/0, Verb{tag...});
  }

  static ssize_t Vector(Handle& handle, const iovec* buffers, void** /*descriptors*/, size_t count,
                        fi_addr_t peer, Tag... tag, void* context) {
    return handle.Start({{buffers, count}, peer, context, handle.transmit_flags()}, Verb{tag...});
  }

  static ssize_t WithData(Handle& handle, const void* memory, size_t size, void* /*descriptor*/,
                          uint64_t data, fi_addr_t peer, Tag... tag, void* context) {
    return handle.StartOne<FI_REMOTE_CQ_DATA>(BufferOf(memory, size), peer, context,
                                              handle.transmit_flags(), data, Verb{tag...});
  }

  static ssize_t Inject(Handle& handle, const void* memory, size_t size, fi_addr_t peer,
                        Tag... tag) {
    return handle.StartOne<kInjectFlags>(BufferOf(memory, size), peer, nullptr, /*chosen=*/0,
                                         /*data=*/0, Verb{tag...});
  }

  static ssize_t InjectWithData(Handle& handle, const void* memory, size_t size, uint64_t data,
                                fi_addr_t peer, Tag... tag) {
    return handle.StartOne<kInjectFlags | FI_REMOTE_CQ_DATA>(BufferOf(memory, size), peer, nullptr,
                                                             /*chosen=*/0, data, Verb{tag...});
  }
};

using UntaggedSends = Sends<Untagged>;
using TaggedSends = Sends<Tagged, uint64_t>;

ssize_t SendMessage(Handle& handle, const fi_msg* message, uint64_t flags) {
  if (!CanTransmitWith(flags)) return handle.Refuse(FI_EBADFLAGS);
  return handle.Start({{message->msg_iov, message->iov_count},
                       message->addr,
                       message->context,
                       flags,
                       message->data},
                      Untagged());
}

ssize_t SendTaggedMessage(Handle& handle, const fi_msg_tagged* message, uint64_t flags) {
  if (!CanTransmitWith(flags)) return handle.Refuse(FI_EBADFLAGS);
  return handle.Start({{message->msg_iov, message->iov_count},
                       message->addr,
                       message->context,
                       flags,
                       message->data},
                      Tagged{message->tag});
}

// A null buffer has no room, whatever its size: it takes an empty message, and truncates others.
iovec RoomAt(void* memory, size_t size) { return {memory, memory == nullptr ? 0 : size}; }

ssize_t ReceiveVector(Handle& handle, const iovec* buffers, void** /*descriptors*/, size_t count,
                      fi_addr_t source, void* context) {
  return handle.Post({{buffers, count}, source, context, handle.receive_flags()});
}

ssize_t ReceivePlain(Handle& handle, void* memory, size_t size, void* /*descriptor*/,
                     fi_addr_t source, void* context) {
  return handle.PostOne(RoomAt(memory, size), {{}, source, context, handle.receive_flags()});
}

ssize_t ReceiveMessage(Handle& handle, const fi_msg* message, uint64_t flags) {
  if (!Within(flags, kReceiveFlags)) return -FI_EBADFLAGS;
  return handle.Post(
      {{message->msg_iov, message->iov_count}, message->addr, message->context, flags});
}

ssize_t ReceiveTaggedVector(Handle& handle, const iovec* buffers, void** /*descriptors*/,
                            size_t count, fi_addr_t source, uint64_t tag, uint64_t ignore,
                            void* context) {
  const uint64_t flags = handle.tagged_receive_flags();
  return handle.Post({{buffers, count}, source, context, flags, /*tagged=*/true, tag, ignore});
}

ssize_t ReceiveTagged(Handle& handle, void* memory, size_t size, void* /*descriptor*/,
                      fi_addr_t source, uint64_t tag, uint64_t ignore, void* context) {
  const uint64_t flags = handle.tagged_receive_flags();
  return handle.PostOne(RoomAt(memory, size),
                        {{}, source, context, flags, /*tagged=*/true, tag, ignore});
}

ssize_t ReceiveTaggedMessage(Handle& handle, const fi_msg_tagged* message, uint64_t flags) {
  if (!Within(flags, kReceiveFlags | kProbeFlags)) return -FI_EBADFLAGS;
  return handle.Post({.buffers = {message->msg_iov, message->iov_count},
                      .source = message->addr,
                      .context = message->context,
                      .flags = flags,
                      .tagged = true,
                      .tag = message->tag,
                      .ignore = message->ignore});
}

}  // namespace

fi_ops_msg message_ops = {.size = sizeof(fi_ops_msg),
                          .recv = kHotEntry<&ReceivePlain>,
                          .recvv = kEntry<&ReceiveVector>,
                          .recvmsg = kEntry<&ReceiveMessage>,
                          .send = kHotEntry<&UntaggedSends::Plain>,
                          .sendv = kEntry<&UntaggedSends::Vector>,
                          .sendmsg = kEntry<&SendMessage>,
                          .inject = kHotEntry<&UntaggedSends::Inject>,
                          .senddata = kHotEntry<&UntaggedSends::WithData>,
                          .injectdata = kHotEntry<&UntaggedSends::InjectWithData>};

fi_ops_tagged tagged_ops = {.size = sizeof(fi_ops_tagged),
                            .recv = kHotEntry<&ReceiveTagged>,
                            .recvv = kEntry<&ReceiveTaggedVector>,
                            .recvmsg = kEntry<&ReceiveTaggedMessage>,
                            .send = kHotEntry<&TaggedSends::Plain>,
                            .sendv = kEntry<&TaggedSends::Vector>,
                            .sendmsg = kEntry<&SendTaggedMessage>,
                            .inject = kHotEntry<&TaggedSends::Inject>,
                            .senddata = kHotEntry<&TaggedSends::WithData>,
                            .injectdata = kHotEntry<&TaggedSends::InjectWithData>};

}  // namespace skua::fabric
