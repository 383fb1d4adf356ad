// Encodes control messages. A message is a struct that lists its fields:
//
//   struct Grant {
//     uint32_t mbps = 0;
//     void Fields(auto& visit) { visit(mbps); }
//   };
//
// Fields may be numbers, enums, structs without padding, strings, vectors, variants and other
// messages. An end reads what an earlier or a later release wrote, if messages grow in two ways
// only:
//
//   - A variant gains alternatives at its end, since the index is the tag. Ends skip those that
//   they
//     do not know (IsUnknown), but release 1 does so only on the sidecar's socket. So send a new
//     one only to a peer that has its feature bit.
//   - An outermost message, or an alternative of an outermost variant, gains fields at its end with
//     `visit.Appended(...)`. An earlier release ignores them, and when it is the sender they keep
//     their defaults.
#ifndef WEFT_BASE_ENCODING_H_
#define WEFT_BASE_ENCODING_H_

#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

namespace weft::base {
namespace encoding_internal {

static_assert(std::endian::native == std::endian::little, "the wire format is little-endian");

struct Writer {
  std::string& out;

  void operator()(auto&... fields) { (Put(fields), ...); }
  void Appended(auto&... fields) { (Put(fields), ...); }

  template <typename T>
  void Put(T& value) {
    if constexpr (requires { value.Fields(*this); }) {
      value.Fields(*this);
    } else {
      static_assert(std::has_unique_object_representations_v<T>);
      out.append(reinterpret_cast<const char*>(&value), sizeof(value));
    }
  }
  void Put(std::string& text) {
    auto size = static_cast<uint32_t>(text.size());
    Put(size);
    out += text;
  }
  template <typename T>
  void Put(std::vector<T>& items) {
    auto size = static_cast<uint32_t>(items.size());
    Put(size);
    for (T& item : items) Put(item);
  }
  template <typename... T>
  void Put(std::variant<T...>& choice) {
    auto tag = static_cast<uint8_t>(choice.index());
    Put(tag);
    std::visit([this](auto& chosen) { this->Put(chosen); }, choice);
  }
};

struct Reader {
  std::string_view in;
  bool ok = true;

  void operator()(auto&... fields) { (Get(fields), ...); }
  void Appended(auto&... fields) { ((in.empty() ? void() : Get(fields)), ...); }

  std::string_view Take(size_t bytes) {
    ok = ok && bytes <= in.size();
    const std::string_view taken = in.substr(0, ok ? bytes : 0);
    in.remove_prefix(taken.size());
    return taken;
  }

  template <typename T>
  void Get(T& value) {
    if constexpr (requires { value.Fields(*this); }) {
      value.Fields(*this);
    } else if (const std::string_view bytes = Take(sizeof(value)); ok) {
      std::memcpy(&value, bytes.data(), sizeof(value));
    }
  }
  void Get(bool& value) {
    uint8_t byte = 0;
    Get(byte);
    value = byte != 0;
  }
  void Get(std::string& text) {
    uint32_t size = 0;
    Get(size);
    text = Take(size);
  }
  template <typename T>
  void Get(std::vector<T>& items) {
    uint32_t size = 0;
    Get(size);
    ok = ok && size <= in.size();
    while (ok && items.size() < size) Get(items.emplace_back());
  }
  template <typename... T>
  void Get(std::variant<T...>& choice) {
    uint8_t tag = 0;
    Get(tag);
    ok = ok && tag < sizeof...(T);
    uint8_t index = 0;
    ((ok && tag == index++ ? Get(choice.template emplace<T>()) : void()), ...);
  }
};

}  // namespace encoding_internal

template <typename Message>
std::string Encode(Message message) {
  std::string bytes;
  encoding_internal::Writer{bytes}.Put(message);
  return bytes;
}

// Nothing if `bytes` is cut short, malformed or unknown. Bytes left over are ignored.
template <typename Message>
std::optional<Message> Decode(std::string_view bytes) {
  encoding_internal::Reader reader{bytes};
  Message message{};
  reader.Get(message);
  if (!reader.ok) return std::nullopt;
  return message;
}

// Whether `bytes` is an alternative that a later release has added, which is no fault.
template <typename Variant>
bool IsUnknown(std::string_view bytes) {
  return !bytes.empty() && static_cast<uint8_t>(bytes[0]) >= std::variant_size_v<Variant>;
}

}  // namespace weft::base

#endif  // WEFT_BASE_ENCODING_H_
