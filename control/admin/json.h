#ifndef WEFT_CONTROL_ADMIN_JSON_H_
#define WEFT_CONTROL_ADMIN_JSON_H_

#include <string>

namespace google::protobuf {
class Message;
}  // namespace google::protobuf

namespace weft::control {

// On one line, with the names of the .proto file, and with zeros and empty lists written out.
std::string ToJson(const google::protobuf::Message& message);
// A JSON string.
std::string ToJson(const std::string& text);

}  // namespace weft::control

#endif  // WEFT_CONTROL_ADMIN_JSON_H_
