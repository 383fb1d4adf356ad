#include "base/signature.h"

#include "absl/strings/str_cat.h"
#include "base/shape.h"

namespace weft {
namespace {

template <typename Enum, size_t kCount>
std::string_view Lookup(const std::array<std::string_view, kCount>& names, Enum value) {
  const auto index = static_cast<size_t>(value);
  return index < kCount ? names[index] : "unknown";
}

}  // namespace

std::string_view Name(Kind kind) {
  return static_cast<int>(kind) < kKinds ? ShapeOf(kind).name : "unknown";
}

std::string_view Name(DataType type) {
  constexpr std::array<std::string_view, kDataTypes> kNames = {
      "int8",    "uint8",   "int32",   "uint32",   "int64",       "uint64",
      "float16", "float32", "float64", "bfloat16", "float8_e4m3", "float8_e5m2"};
  return Lookup(kNames, type);
}

std::string_view Name(ReduceOp op) {
  constexpr std::array<std::string_view, kReduceOps> kNames = {"sum", "prod", "max", "min", "avg"};
  return Lookup(kNames, op);
}

std::string ToString(const Signature& signature) {
  const Shape* shape =
      static_cast<int>(signature.kind) < kKinds ? &ShapeOf(signature.kind) : nullptr;
  if (shape != nullptr && !shape->has_data) return absl::StrCat(shape->name, "()");
  std::string text =
      absl::StrCat(Name(signature.kind), "(count=", signature.count, ", ", Name(signature.type));
  if (shape != nullptr && shape->reduces()) {
    absl::StrAppend(&text, ", ", Name(signature.op));
  }
  const bool paired = shape != nullptr && shape->paired();
  if (signature.root != kNoRoot)
    absl::StrAppend(&text, paired ? ", peer=" : ", root=", signature.root);
  return text + (signature.by_ipc ? ") on device memory" : ")");
}

}  // namespace weft
