#include "spdk/json_rpc.h"

#include <cerrno>

#include "absl/strings/str_cat.h"

namespace skua::spdk {
namespace {

std::string TextOf(const spdk_json_val& value) {
  return {static_cast<const char*>(value.start), value.len};
}

// A null character would cut the text short wherever C reads it.
bool IsText(const spdk_json_val& value) {
  return value.type == SPDK_JSON_VAL_STRING && TextOf(value).find('\0') == std::string::npos;
}

int RpcCode(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kInvalidArgument:
      return SPDK_JSONRPC_ERROR_INVALID_PARAMS;
    case absl::StatusCode::kNotFound:
      return -ENODEV;
    case absl::StatusCode::kAlreadyExists:
      return -EEXIST;
    default:
      return SPDK_JSONRPC_ERROR_INTERNAL_ERROR;
  }
}

}  // namespace

Parameters::Parameters(const spdk_json_val* object) {
  if (object == nullptr) return;
  if (object->type != SPDK_JSON_VAL_OBJECT_BEGIN) {
    status_ = absl::InvalidArgumentError("the parameters must be an object");
    return;
  }
  for (const spdk_json_val* name = object + 1; name->type == SPDK_JSON_VAL_NAME;
       name += 1 + spdk_json_val_len(name + 1)) {
    if (!left_.emplace(TextOf(*name), name + 1).second) Refuse(TextOf(*name), "is given twice");
  }
}

const spdk_json_val* Parameters::Take(const std::string& name) {
  absl::StrAppend(&known_, known_.empty() ? "" : ", ", name);
  const auto entry = left_.extract(name);
  return entry.empty() ? nullptr : entry.mapped();
}

std::string Parameters::Required(const std::string& name) {
  std::string text = Text(name);
  if (text.empty()) Refuse(name, "is required");
  return text;
}

std::string Parameters::Text(const std::string& name) {
  const spdk_json_val* value = Take(name);
  if (value == nullptr) return "";
  if (IsText(*value)) return TextOf(*value);
  Refuse(name, "must be a string");
  return "";
}

std::optional<std::vector<std::string>> Parameters::Texts(const std::string& name) {
  const spdk_json_val* array = Take(name);
  if (array == nullptr) return std::nullopt;
  std::vector<std::string> texts;
  const spdk_json_val* value = array;
  if (array->type == SPDK_JSON_VAL_ARRAY_BEGIN) {
    while (IsText(*++value)) texts.push_back(TextOf(*value));
  }
  if (value->type != SPDK_JSON_VAL_ARRAY_END) Refuse(name, "must be an array of strings");
  return texts;
}

std::optional<uint32_t> Parameters::Number(const std::string& name) {
  const spdk_json_val* value = Take(name);
  if (value == nullptr) return std::nullopt;
  uint32_t number = 0;
  if (spdk_json_decode_uint32(value, &number) == 0) return number;
  Refuse(name, "must be a whole number from 0 to 4294967295");
  return std::nullopt;
}

bool Parameters::Flag(const std::string& name) {
  const spdk_json_val* value = Take(name);
  bool flag = false;
  if (value != nullptr && spdk_json_decode_bool(value, &flag) != 0) {
    Refuse(name, "must be true or false");
  }
  return flag;
}

void Parameters::Refuse(const std::string& name, const std::string& why) {
  status_.Update(absl::InvalidArgumentError(absl::StrCat("'", name, "' ", why)));
}

absl::Status Parameters::Finish() {
  if (!left_.empty()) {
    Refuse(left_.begin()->first,
           absl::StrCat("is not a parameter; this call has ", known_.empty() ? "none" : known_));
  }
  return status_;
}

void Answer(spdk_jsonrpc_request* request, const absl::Status& status) {
  if (status.ok()) return spdk_jsonrpc_send_bool_response(request, true);
  spdk_jsonrpc_send_error_response(request, RpcCode(status), std::string(status.message()).c_str());
}

void WriteCall(spdk_json_write_ctx* json, const char* method,
               const std::function<void()>& write_parameters) {
  spdk_json_write_object_begin(json);
  spdk_json_write_named_string(json, "method", method);
  spdk_json_write_named_object_begin(json, "params");
  write_parameters();
  spdk_json_write_object_end(json);
  spdk_json_write_object_end(json);
}

void WriteGiven(spdk_json_write_ctx* json, const char* name, const std::string& value) {
  if (!value.empty()) spdk_json_write_named_string(json, name, value.c_str());
}

void WriteGiven(spdk_json_write_ctx* json, const char* name, std::optional<uint32_t> value) {
  if (value) spdk_json_write_named_uint32(json, name, *value);
}

std::string IdText(uint64_t id) { return absl::StrCat(absl::Hex(id, absl::kZeroPad16)); }

}  // namespace skua::spdk
