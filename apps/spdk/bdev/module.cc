// The bdev module "skua", with bdev_skua_create and bdev_skua_delete. It runs on the application
// thread.

#include <skua/blk.h>
#include <spdk/bdev_module.h>
#include <spdk/rpc.h>
#include <spdk/string.h>

#include <cerrno>
#include <list>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "spdk/bdev/channel.h"
#include "spdk/bdev/disk.h"
#include "spdk/bdev/remote.h"
#include "spdk/json_rpc.h"
#include "spdk/reactor.h"

namespace skua::spdk {
namespace {

void CancelCreations();

constinit spdk_bdev_module disk_module = {
    .module_init = [] { return 0; },
    .fini_start = CancelCreations,
    .name = "skua",
    .get_ctx_size = []() -> int { return sizeof(Channel::Io); },
};

// A bdev_skua_create that waits for the target to describe the volume. It answers as it ends.
class Creation {
 public:
  Creation(spdk_jsonrpc_request* request, Remote remote)
      : request_(request), remote_(std::move(remote)), poller_(this, "skua_create", 100) {
    if (const absl::Status asked = Ask(); !asked.ok()) described_ = asked;
  }

  ~Creation() {
    initiator_.reset();
    if (!status_.ok()) {
      Answer(request_, status_);
      return;
    }
    spdk_json_write_ctx* json = spdk_jsonrpc_begin_result(request_);
    spdk_json_write_string(json, remote_.name.c_str());
    spdk_jsonrpc_end_result(request_, json);
  }

 private:
  absl::Status Ask();
  bool Poll();

  spdk_jsonrpc_request* const request_;
  const Remote remote_;
  Initiator initiator_;
  std::optional<absl::StatusOr<skua_blk_volume_info>> described_;
  absl::Status status_ = absl::CancelledError("SPDK is stopping");
  Poller<&Creation::Poll> poller_;
};

// It is never destroyed, since an exit from anywhere must not call into SPDK.
std::list<Creation>& Creations() {
  static auto* const creations = new std::list<Creation>;
  return *creations;
}

void CancelCreations() { Creations().clear(); }

absl::Status Creation::Ask() {
  if (spdk_bdev_get_by_name(remote_.name.c_str()) != nullptr) {
    return absl::AlreadyExistsError(absl::StrCat("there is already a bdev '", remote_.name, "'"));
  }
  absl::StatusOr<Initiator> opened = remote_.Open();
  if (!opened.ok()) return opened.status();
  initiator_ = *std::move(opened);
  const auto done = [](void* self, const skua_blk_result* result) {
    Creation& creation = *static_cast<Creation*>(self);
    if (result->error == 0) {
      creation.described_ = result->volumes[0];
      return;
    }
    const std::string why = absl::StrCat(creation.remote_.target, ": ", result->text);
    creation.described_ =
        result->error == ENOENT ? absl::NotFoundError(why) : absl::UnavailableError(why);
  };
  const skua_error error = skua_blk_describe(initiator_.get(), remote_.volume.c_str(), done, this);
  if (error == SKUA_OK) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("cannot ask for the volume '", remote_.volume, "': ", skua_describe(error)));
}

bool Creation::Poll() {
  if (!described_ && skua_blk_initiator_poll(initiator_.get()) < 0) {
    described_ = absl::ResourceExhaustedError("the initiator has run out of memory");
  }
  if (!described_) return false;
  status_ =
      described_->ok() ? RegisterDisk(&disk_module, remote_, **described_) : described_->status();
  Creations().remove_if([this](const Creation& creation) { return &creation == this; });
  return true;
}

void CreateBdev(spdk_jsonrpc_request* request, const spdk_json_val* json) {
  Parameters parameters(json);
  Remote remote = Remote::Read(parameters);
  if (const absl::Status read = parameters.Finish(); !read.ok()) return Answer(request, read);
  Creations().emplace_back(request, std::move(remote));
}

void DeleteBdev(spdk_jsonrpc_request* request, const spdk_json_val* json) {
  Parameters parameters(json);
  const std::string name = parameters.Required("name");
  if (const absl::Status read = parameters.Finish(); !read.ok()) return Answer(request, read);
  const auto done = [](void* call, int error) {
    Answer(static_cast<spdk_jsonrpc_request*>(call),
           error == 0 ? absl::OkStatus() : absl::UnavailableError(spdk_strerror(-error)));
  };
  if (spdk_bdev_unregister_by_name(name.c_str(), &disk_module, done, request) != 0) {
    Answer(request, absl::NotFoundError(absl::StrCat("there is no Skua bdev '", name, "'")));
  }
}

[[gnu::constructor]] void RegisterDiskModule() {
  spdk_bdev_module_list_add(&disk_module);
  spdk_rpc_register_method("bdev_skua_create", CreateBdev, SPDK_RPC_RUNTIME);
  spdk_rpc_register_method("bdev_skua_delete", DeleteBdev, SPDK_RPC_RUNTIME);
}

}  // namespace
}  // namespace skua::spdk
