#include "control/kubernetes/injection.h"

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace weft::kubernetes {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr char kFragment[] = R"({"spec": {
  "volumes": [{"name": "weft-socket"}],
  "initContainers": [{"name": "weft-sidecar", "securityContext": {"runAsUser": 65532},
                      "env": [{"name": "RANKS_PER_POD", "value": "1"}]}],
  "containers": [{"env": [{"name": "NCCL_NET", "value": "weft"}, {"name": "WEFT_PORTS", "value": "1-9"}],
                  "volumeMounts": [{"name": "weft-socket", "mountPath": "/run/weft"}]}]}})";

Json Pod(const char* container = "", const char* metadata = R"("labels": {"weft-job": "a"})") {
  return *Parse(absl::StrCat(R"({"metadata": {)", metadata, R"(}, "spec": {"containers": [{)",
                             container, R"("name": "main"}, {"name": "logger"}]}})"));
}

absl::StatusOr<std::vector<std::string>> AddTo(Json& pod) {
  return Inject(*Parse(kFragment), "team", pod);
}

std::vector<std::string> Variables(const Json& pod, const char* list, int index = 0) {
  std::vector<std::string> lines;
  for (const Json& variable : ListAt(ListAt(pod, "spec", list)[index], "env"))
    lines.push_back(absl::StrCat(TextAt(variable, "name"), "=", TextAt(variable, "value")));
  return lines;
}

TEST(InjectionTest, WhatTheUserSetWinsAndReachesTheSidecar) {
  Json pod = Pod(R"("env": [{"name": "WEFT_PORTS", "value": "5-6"}],
                    "resources": {"limits": {"nvidia.com/gpu": "8"}},)");
  ASSERT_TRUE(WantsWeft(pod));
  EXPECT_THAT(*AddTo(pod), ElementsAre());
  EXPECT_THAT(Variables(pod, "containers"),
              ElementsAre("WEFT_JOB=team/a", "NCCL_NET=weft", "WEFT_PORTS=5-6"));
  EXPECT_THAT(Variables(pod, "initContainers"),
              ElementsAre("WEFT_JOB=team/a", "RANKS_PER_POD=8", "WEFT_PORTS=5-6"));
  EXPECT_FALSE(WantsWeft(pod));
}

TEST(InjectionTest, TheSidecarGetsNoVariableThatItCouldNotExpand) {
  Json pod = Pod(R"json("env": [{"name": "WEFT_LINK_SPEED", "value": "$(SPEED)"}],)json");
  EXPECT_THAT(*AddTo(pod), ElementsAre(HasSubstr("WEFT_LINK_SPEED refers to another")));
  EXPECT_THAT(Variables(pod, "initContainers"), ElementsAre("WEFT_JOB=team/a", "RANKS_PER_POD=1"));
}

TEST(InjectionTest, SomePodsAreLeftAlone) {
  EXPECT_FALSE(WantsWeft(Pod("", "")));
  EXPECT_FALSE(WantsWeft(Pod("", R"("labels": {"weft-job": "False"})")));
  EXPECT_FALSE(WantsWeft(Pod(R"("env": [{"name": "WEFT_TOKEN_FILE", "value": "/t"}],)")));
  EXPECT_FALSE(WantsWeft(*Parse("[1]")));
}

TEST(InjectionTest, ALabelThatNamesNoJobTakesTheOwnersName) {
  Json pod = Pod("", R"("labels": {"weft-job": "true"}, "ownerReferences": [{"name": "llama"}])");
  ASSERT_TRUE(AddTo(pod).ok());
  EXPECT_EQ(Variables(pod, "containers")[0], "WEFT_JOB=team/llama");
}

TEST(InjectionTest, AnotherPluginKeepsNccl) {
  Json pod = Pod(R"("env": [{"name": "NCCL_NET_PLUGIN", "value": "ofi"}],)");
  EXPECT_THAT(*AddTo(pod), ElementsAre(HasSubstr("NCCL will not use Weft")));
  EXPECT_THAT(Variables(pod, "containers"),
              ElementsAre("WEFT_JOB=team/a", "WEFT_PORTS=1-9", "NCCL_NET_PLUGIN=ofi"));
}

TEST(InjectionTest, AnAnnotationChoosesContainers) {
  Json pod = Pod("", R"("annotations": {"weft-containers": " main, "})");
  ASSERT_TRUE(AddTo(pod).ok());
  EXPECT_THAT(Variables(pod, "containers", 1), ElementsAre());
  pod = Pod("", R"("annotations": {"weft-containers": "mian"})");
  EXPECT_THAT(AddTo(pod).status().message(), HasSubstr("'mian', which is not a container"));
}

}  // namespace
}  // namespace weft::kubernetes
