// Kubernetes' objects as plain JSON, so that fields which Weft does not know pass through.
#ifndef WEFT_CONTROL_KUBERNETES_DOCUMENT_H_
#define WEFT_CONTROL_KUBERNETES_DOCUMENT_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "google/protobuf/struct.pb.h"

namespace weft::kubernetes {

using Json = google::protobuf::Value;
using JsonList = google::protobuf::RepeatedPtrField<Json>;

absl::StatusOr<Json> Parse(std::string_view text);
Json String(std::string_view text);

// Follows keys. What is missing, or of another type, reads as empty.
const Json& At(const Json& json, const auto&... keys) {
  const Json* at = &json;
  for (const std::string_view key : {std::string_view(keys)...}) {
    const auto& fields = at->struct_value().fields();
    const auto found = fields.find(key);
    at = found == fields.end() ? &Json::default_instance() : &found->second;
  }
  return *at;
}
const std::string& TextAt(const Json& json, const auto&... keys) {
  return At(json, keys...).string_value();
}
const JsonList& ListAt(const Json& json, const auto&... keys) {
  return At(json, keys...).list_value().values();
}
inline bool Exists(const Json& json) { return json.kind_case() > Json::kNullValue; }

// Follows keys, and makes what is missing.
inline Json& Edit(Json& json) { return json; }
Json& Edit(Json& json, std::string_view key, const auto&... keys) {
  return Edit((*json.mutable_struct_value()->mutable_fields())[key], keys...);
}
JsonList& EditList(Json& json, const auto&... keys) {
  return *Edit(json, keys...).mutable_list_value()->mutable_values();
}

// The first item whose `key` is `text`, or null.
const Json* Find(const JsonList& list, std::string_view key, std::string_view text);

}  // namespace weft::kubernetes

#endif  // WEFT_CONTROL_KUBERNETES_DOCUMENT_H_
