// The parameters and answers of JSON-RPC calls, and the calls that save_config writes. All of it
// runs on SPDK's application thread.

#ifndef SKUA_APPS_SPDK_JSON_RPC_H_
#define SKUA_APPS_SPDK_JSON_RPC_H_

#include <spdk/json.h>
#include <spdk/jsonrpc.h>

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace skua::spdk {

// Hands out each parameter of a call once. One that is absent is empty, zero or false. The first
// fault is kept for Finish.
class Parameters {
 public:
  explicit Parameters(const spdk_json_val* object);

  std::string Required(const std::string& name);
  std::string Text(const std::string& name);
  std::optional<std::vector<std::string>> Texts(const std::string& name);
  std::optional<uint32_t> Number(const std::string& name);
  bool Flag(const std::string& name);

  void Refuse(const std::string& name, const std::string& why);

  // Also fails if the call has a parameter that nobody asked for.
  absl::Status Finish();

 private:
  const spdk_json_val* Take(const std::string& name);

  std::map<std::string, const spdk_json_val*> left_;
  std::string known_;
  absl::Status status_;
};

// Answers with `true`, or with the error.
void Answer(spdk_jsonrpc_request* request, const absl::Status& status);

// Writes one call of a saved configuration.
void WriteCall(spdk_json_write_ctx* json, const char* method,
               const std::function<void()>& write_parameters);

// These write nothing for a value that is empty.
void WriteGiven(spdk_json_write_ctx* json, const char* name, const std::string& value);
void WriteGiven(spdk_json_write_ctx* json, const char* name, std::optional<uint32_t> value);

// A volume's or a key's id, as skua-info prints it.
std::string IdText(uint64_t id);

}  // namespace skua::spdk

#endif  // SKUA_APPS_SPDK_JSON_RPC_H_
