#include "control/kubernetes/document.h"

#include "absl/strings/strip.h"
#include "base/status.h"
#include "google/protobuf/util/json_util.h"

namespace weft::kubernetes {

absl::StatusOr<Json> Parse(std::string_view text) {
  Json json;
  const std::string_view unmarked = absl::StripPrefix(text, "\xEF\xBB\xBF");
  WEFT_RETURN_IF_ERROR(google::protobuf::util::JsonStringToMessage(unmarked, &json));
  return json;
}

Json String(std::string_view text) {
  Json json;
  json.set_string_value(text);
  return json;
}

const Json* Find(const JsonList& list, std::string_view key, std::string_view text) {
  for (const Json& item : list) {
    if (TextAt(item, key) == text) return &item;
  }
  return nullptr;
}

}  // namespace weft::kubernetes
