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
inline const Json& At(const Json& json) { return json; }
const Json& At(const Json& json, std::string_view key, auto... keys) {
  const auto found = json.struct_value().fields().find(key);
  return found == json.struct_value().fields().end() ? Json::default_instance()
                                                     : At(found->second, keys...);
}
const std::string& TextAt(const Json& json, auto... keys) {
  return At(json, keys...).string_value();
}
const JsonList& ListAt(const Json& json, auto... keys) {
  return At(json, keys...).list_value().values();
}
inline bool Exists(const Json& json) { return json.kind_case() > Json::kNullValue; }

// Follows keys, and makes what is missing.
inline Json& Edit(Json& json) { return json; }
Json& Edit(Json& json, std::string_view key, auto... keys) {
  return Edit((*json.mutable_struct_value()->mutable_fields())[key], keys...);
}
JsonList& EditList(Json& json, auto... keys) {
  return *Edit(json, keys...).mutable_list_value()->mutable_values();
}

// The first item whose `key` is `text`, or null.
const Json* Find(const JsonList& list, std::string_view key, std::string_view text);

}  // namespace weft::kubernetes

#endif  // WEFT_CONTROL_KUBERNETES_DOCUMENT_H_
