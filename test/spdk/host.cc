// An SPDK program that is linked with Skua's module. Its call "io" does one operation on a bdev, on
// a thread and a channel that exist only for it, and answers with a number or an errno's text.

#include <spdk/bdev.h>
#include <spdk/env.h>
#include <spdk/event.h>
#include <spdk/nvme_spec.h>
#include <spdk/rpc.h>
#include <spdk/string.h>

#include <algorithm>
#include <cstring>
#include <string>

#include "spdk/json_rpc.h"
#include "spdk/reactor.h"

namespace skua::spdk {
namespace {

struct Operation {
  int Submit();
  int64_t Result(const spdk_bdev_io* io) const;
  void End(int error, int64_t result);

  spdk_jsonrpc_request* request;
  std::string bdev;
  std::string kind;
  uint64_t block;
  uint64_t count;
  int byte;
  spdk_bdev_desc* descriptor = nullptr;
  spdk_io_channel* channel = nullptr;
  iovec buffer = {};
  spdk_bdev_ext_io_opts options = {.size = sizeof options};
};

int Operation::Submit() {
  const auto ignore = [](spdk_bdev_event_type, spdk_bdev*, void*) {};
  if (const int error = spdk_bdev_open_ext(bdev.c_str(), true, ignore, nullptr, &descriptor)) {
    return error;
  }
  channel = spdk_bdev_get_io_channel(descriptor);
  buffer.iov_len = count * spdk_bdev_get_block_size(spdk_bdev_desc_get_bdev(descriptor));
  buffer.iov_base = spdk_dma_malloc(buffer.iov_len, 4096, nullptr);
  if (channel == nullptr || buffer.iov_base == nullptr) return -ENOMEM;
  std::memset(buffer.iov_base, byte, buffer.iov_len);

  const auto done = [](spdk_bdev_io* io, bool /*succeeded*/, void* self) {
    auto* operation = static_cast<Operation*>(self);
    int error = 0;
    spdk_bdev_io_get_aio_status(io, &error);
    const int64_t result = operation->Result(io);
    spdk_bdev_free_io(io);
    operation->End(error, result);
  };
  if (kind == "fua") options.nvme_cdw12.raw = SPDK_NVME_IO_FLAGS_FORCE_UNIT_ACCESS;
  if (kind == "write" || kind == "fua") {
    return spdk_bdev_writev_blocks_ext(descriptor, channel, &buffer, 1, block, count, done, this,
                                       &options);
  }
  if (kind == "read") {
    return spdk_bdev_readv_blocks(descriptor, channel, &buffer, 1, block, count, done, this);
  }
  if (kind == "unmap") return spdk_bdev_unmap_blocks(descriptor, channel, block, count, done, this);
  if (kind == "zero")
    return spdk_bdev_write_zeroes_blocks(descriptor, channel, block, count, done, this);
  if (kind == "flush") return spdk_bdev_flush_blocks(descriptor, channel, block, count, done, this);
  if (kind == "seek_data") return spdk_bdev_seek_data(descriptor, channel, block, done, this);
  if (kind == "seek_hole") return spdk_bdev_seek_hole(descriptor, channel, block, done, this);
  return -EINVAL;
}

// A seek gives its block, and a read the byte that fills the range. Either gives -1 for none.
int64_t Operation::Result(const spdk_bdev_io* io) const {
  if (kind.starts_with("seek")) return static_cast<int64_t>(spdk_bdev_io_get_seek_offset(io));
  if (kind != "read") return 0;
  const auto* bytes = static_cast<const uint8_t*>(buffer.iov_base);
  return std::equal(bytes + 1, bytes + buffer.iov_len, bytes) ? bytes[0] : -1;
}

void Operation::End(int error, int64_t result) {
  spdk_dma_free(buffer.iov_base);
  if (channel != nullptr) spdk_put_io_channel(channel);
  if (descriptor != nullptr) spdk_bdev_close(descriptor);
  RunOn(spdk_thread_get_app_thread(), [call = request, error, result] {
    if (error != 0) return Answer(call, absl::UnknownError(spdk_strerror(-error)));
    spdk_json_write_ctx* json = spdk_jsonrpc_begin_result(call);
    spdk_json_write_int64(json, result);
    spdk_jsonrpc_end_result(call, json);
  });
  spdk_thread_exit(spdk_get_thread());
  delete this;
}

void StartOperation(spdk_jsonrpc_request* request, const spdk_json_val* json) {
  Parameters parameters(json);
  const Operation asked = {.request = request,
                           .bdev = parameters.Required("bdev"),
                           .kind = parameters.Required("kind"),
                           .block = parameters.Number("block").value_or(0),
                           .count = parameters.Number("count").value_or(1),
                           .byte = static_cast<int>(parameters.Number("byte").value_or(0xee))};
  if (const absl::Status read = parameters.Finish(); !read.ok()) return Answer(request, read);
  RunOn(spdk_thread_create("io", nullptr), [operation = new Operation(asked)] {
    if (const int error = operation->Submit()) operation->End(error, 0);
  });
}

}  // namespace
}  // namespace skua::spdk

int main(int argc, char** argv) {
  spdk_rpc_register_method("io", skua::spdk::StartOperation, SPDK_RPC_RUNTIME);
  spdk_app_opts options = {};
  spdk_app_opts_init(&options, sizeof options);
  options.name = "spdk-host";
  if (spdk_app_parse_args(argc, argv, &options, nullptr, nullptr, nullptr, nullptr) !=
      SPDK_APP_PARSE_ARGS_SUCCESS) {
    return 2;
  }
  const int status = spdk_app_start(
      &options, [](void* /*unused*/) {}, nullptr);
  spdk_app_fini();
  return status;
}
