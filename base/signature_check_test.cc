#include "base/signature_check.h"

#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace weft {
namespace {

using testing::HasSubstr;

std::string Fault(const Signature& signature) {
  return std::string(CheckSignature(signature, 4).message());
}

TEST(SignatureCheckTest, TakesWhatEachShapeAllows) {
  EXPECT_EQ(Fault({}), "");
  EXPECT_EQ(Fault({.kind = Kind::kAllreduce, .count = kMaxCount}), "");
  EXPECT_EQ(Fault({.kind = Kind::kBroadcast, .root = 3}), "");
  EXPECT_EQ(Fault({.kind = Kind::kAllgather}), "");
  EXPECT_EQ(Fault({.kind = Kind::kReduceScatter, .root = 0}), "");
}

TEST(SignatureCheckTest, NamesTheFieldThatIsWrong) {
  EXPECT_THAT(Fault({.kind = static_cast<Kind>(kKinds)}), HasSubstr("kind is "));
  EXPECT_THAT(Fault({.type = static_cast<DataType>(kDataTypes)}), HasSubstr("type is 12"));
  EXPECT_THAT(Fault({.op = static_cast<ReduceOp>(kReduceOps)}), HasSubstr("op is 5"));
  EXPECT_THAT(Fault({.kind = Kind::kBroadcast}), HasSubstr("root is -1"));
  EXPECT_THAT(Fault({.kind = Kind::kAllgather, .root = 4}), HasSubstr("root is 4"));
  EXPECT_THAT(Fault({.kind = Kind::kAllreduce, .root = 0}), HasSubstr("takes no root"));
  EXPECT_THAT(Fault({.count = 1}), HasSubstr("takes no data"));
  EXPECT_THAT(Fault({.kind = Kind::kAllreduce, .count = kMaxCount + 1}), HasSubstr("count is "));
}

}  // namespace
}  // namespace weft
