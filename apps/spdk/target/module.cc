// The calls that manage targets, on the application thread. They form a bdev module with no bdevs,
// which is how code outside SPDK claims bdevs, saves its configuration and hears of a shutdown.

#include <spdk/bdev_module.h>
#include <spdk/rpc.h>

#include <map>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "spdk/json_rpc.h"
#include "spdk/reactor.h"
#include "spdk/target/target.h"

namespace skua::spdk {
namespace {

// It is never destroyed, since an exit from anywhere must not call into SPDK.
std::map<std::string, Target>& Targets() {
  static auto* const targets = new std::map<std::string, Target>;
  return *targets;
}

bool is_shutting_down = false;

void EndShutdown() { RunOn(spdk_get_thread(), spdk_bdev_module_fini_start_done); }

void Destroy(Target& target, const Target::Done& done) {
  target.Close([name = target.name(), done](const absl::Status& status) {
    Targets().erase(name);
    done(status);
    if (is_shutting_down && Targets().empty()) EndShutdown();
  });
}

// Before the bdevs go, so that initiators see a target that has stopped, and not volumes that have
// been removed.
void DestroyTargets() {
  is_shutting_down = true;
  if (Targets().empty()) EndShutdown();
  for (auto& [name, target] : Targets()) {
    if (!target.is_closing()) Destroy(target, [](const absl::Status& /*status*/) {});
  }
}

int SaveTargets(spdk_json_write_ctx* json) {
  for (const auto& [name, target] : Targets()) {
    if (target.is_open()) target.Save(json);
  }
  return 0;
}

constinit spdk_bdev_module target_module = {
    .module_init =
        [] {
          is_shutting_down = false;
          return 0;
        },
    .fini_start = DestroyTargets,
    .config_json = SaveTargets,
    .name = "skua_target",
    .async_fini_start = true,
};

Target::Done Answering(spdk_jsonrpc_request* request) {
  return [request](const absl::Status& status) { Answer(request, status); };
}

// Answers the call itself if its parameters are bad, or if there is no such target.
Target* Addressee(spdk_jsonrpc_request* request, Parameters& parameters, const char* parameter) {
  const std::string name = parameters.Required(parameter);
  absl::Status status = parameters.Finish();
  const auto found = Targets().find(name);
  if (status.ok() && found != Targets().end() && found->second.is_open()) return &found->second;
  status.Update(absl::NotFoundError(absl::StrCat("there is no target '", name, "'")));
  Answer(request, status);
  return nullptr;
}

void CreateTarget(spdk_jsonrpc_request* request, const spdk_json_val* json) {
  Parameters parameters(json);
  const TargetOptions options = TargetOptions::Read(parameters);
  if (const absl::Status read = parameters.Finish(); !read.ok()) return Answer(request, read);
  const auto [place, is_new] = Targets().try_emplace(options.name, options, &target_module);
  if (!is_new) {
    return Answer(request, absl::AlreadyExistsError(
                               absl::StrCat("there is already a target '", options.name, "'")));
  }
  Target& target = place->second;
  target.Open([request, &target](const absl::Status& status) {
    if (status.ok() || target.is_closing()) return Answer(request, status);
    Destroy(target, [=](const absl::Status& /*closed*/) { Answer(request, status); });
  });
}

void AddVolume(spdk_jsonrpc_request* request, const spdk_json_val* json) {
  Parameters parameters(json);
  VolumeOptions options = VolumeOptions::Read(parameters);
  const bool wait = parameters.Flag("wait");
  if (Target* target = Addressee(request, parameters, "target")) {
    target->Add(std::move(options), wait, Answering(request));
  }
}

void RemoveVolume(spdk_jsonrpc_request* request, const spdk_json_val* json) {
  Parameters parameters(json);
  std::string volume = parameters.Required("name");
  if (Target* target = Addressee(request, parameters, "target")) {
    target->Remove(std::move(volume), Answering(request));
  }
}

void StartTarget(spdk_jsonrpc_request* request, const spdk_json_val* json) {
  Parameters parameters(json);
  if (Target* target = Addressee(request, parameters, "name")) target->Start(Answering(request));
}

void DeleteTarget(spdk_jsonrpc_request* request, const spdk_json_val* json) {
  Parameters parameters(json);
  if (Target* target = Addressee(request, parameters, "name")) Destroy(*target, Answering(request));
}

void ListTargets(spdk_jsonrpc_request* request, const spdk_json_val* json) {
  if (const absl::Status read = Parameters(json).Finish(); !read.ok()) return Answer(request, read);
  spdk_json_write_ctx* list = spdk_jsonrpc_begin_result(request);
  spdk_json_write_array_begin(list);
  for (const auto& [name, target] : Targets()) {
    if (target.is_open()) target.Describe(list);
  }
  spdk_json_write_array_end(list);
  spdk_jsonrpc_end_result(request, list);
}

[[gnu::constructor]] void RegisterTargetModule() {
  spdk_bdev_module_list_add(&target_module);
  spdk_rpc_register_method("skua_target_create", CreateTarget, SPDK_RPC_RUNTIME);
  spdk_rpc_register_method("skua_target_add_volume", AddVolume, SPDK_RPC_RUNTIME);
  spdk_rpc_register_method("skua_target_remove_volume", RemoveVolume, SPDK_RPC_RUNTIME);
  spdk_rpc_register_method("skua_target_start", StartTarget, SPDK_RPC_RUNTIME);
  spdk_rpc_register_method("skua_target_delete", DeleteTarget, SPDK_RPC_RUNTIME);
  spdk_rpc_register_method("skua_target_list", ListTargets, SPDK_RPC_RUNTIME);
}

}  // namespace
}  // namespace skua::spdk
