#include "control/kubernetes/accounts.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace weft::kubernetes {
namespace {

std::string Answer(const char* user, const char* audience = "weft") {
  return absl::StrCat(R"({"status": {"authenticated": true, "user": {"username": ")", user,
                      R"("}, "audiences": [")", audience, R"("]}})");
}

class AccountsTest : public testing::Test {
 protected:
  absl::StatusOr<std::string> answer_ = Answer("system:serviceaccount:team:default");
  int reviews_ = 0;
  Accounts accounts_{"weft", [this](const std::string& review) {
                       EXPECT_THAT(review, testing::HasSubstr(R"("audiences":["weft"])"));
                       ++reviews_;
                       return answer_;
                     }};
};

TEST_F(AccountsTest, AnAnswerIsKeptForAMinute) {
  EXPECT_EQ(*accounts_.NamespaceOf("a", kSecond), "team");
  answer_ = R"({"status": {"error": "the pod is gone"}})";
  EXPECT_EQ(*accounts_.NamespaceOf("a", 50 * kSecond), "team");
  accounts_.Refresh(50 * kSecond);
  EXPECT_EQ(*accounts_.NamespaceOf("a", 69 * kSecond), "team");
  EXPECT_EQ(reviews_, 1);
  accounts_.Refresh(69 * kSecond);
  const absl::Status status = accounts_.NamespaceOf("a", 70 * kSecond).status();
  EXPECT_TRUE(absl::IsUnauthenticated(status));
  EXPECT_THAT(status.message(), testing::HasSubstr("the pod is gone"));
}

TEST_F(AccountsTest, KnownTokensOutlastTheApiServerForAnHour) {
  ASSERT_TRUE(accounts_.NamespaceOf("a", kSecond).ok());
  answer_ = absl::UnavailableError("down");
  EXPECT_EQ(*accounts_.NamespaceOf("a", 3000 * kSecond), "team");
  accounts_.Refresh(3000 * kSecond);
  EXPECT_EQ(*accounts_.NamespaceOf("a", 3000 * kSecond), "team");
  EXPECT_TRUE(absl::IsUnavailable(accounts_.NamespaceOf("b", 3000 * kSecond).status()));
  accounts_.Refresh(4000 * kSecond);
  EXPECT_TRUE(absl::IsUnavailable(accounts_.NamespaceOf("a", 4000 * kSecond).status()));
}

TEST_F(AccountsTest, OnlyServiceAccountsWithTheAudienceCount) {
  int token = 0;
  for (const std::string& answer :
       {Answer("alice"), Answer("system:serviceaccount::x"), Answer("system:serviceaccount:"),
        Answer("system:serviceaccount:team:default", "other"), std::string("{}")}) {
    answer_ = answer;
    EXPECT_TRUE(
        absl::IsUnauthenticated(accounts_.NamespaceOf(absl::StrCat(++token), kSecond).status()))
        << answer;
  }
}

}  // namespace
}  // namespace weft::kubernetes
