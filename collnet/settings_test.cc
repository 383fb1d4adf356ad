#include "collnet/settings.h"

#include <fstream>
#include <sstream>

#include "base/units.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace weft::collnet {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

Settings Parsed(const Environment& environment) { return ParseSettings(environment).value(); }

TEST(SettingsTest, EmptyValuesGiveTheDefaults) {
  const Settings settings = Parsed({{"WEFT_LANES", ""}, {"WEFT_POD", ""}});
  EXPECT_EQ(settings.sidecar, "/run/weft/sidecar.sock");
  EXPECT_EQ(settings.join_timeout, 300 * kSecond);
  EXPECT_EQ(settings.peer_timeout, 30 * kSecond);
  EXPECT_TRUE(settings.mapped_lanes);
  EXPECT_NE(settings.pod, "");
  EXPECT_THAT(settings.rank.status().message(), StartsWith("RANK is not set"));
}

TEST(SettingsTest, ValuesReachTheOptions) {
  const Settings settings = Parsed({{"WEFT_LANES", "fabric"},
                                    {"WEFT_PEER_TIMEOUT", "1.5s"},
                                    {"WEFT_LINK_SPEED", "25G"},
                                    {"WEFT_REDUCERS", "require"},
                                    {"WEFT_COLLNET", "Never"},
                                    {"WEFT_LOG", "debug"},
                                    {"FI_PROVIDER", "tcp"},
                                    {"OFI_NCCL_EXCLUDE_TCP_IF", "a, b"},
                                    {"OFI_NCCL_USE_IPV6_TCP", "1"}});
  const transport::DiscoveryOptions discovery = ToHostOptions(settings).discovery;
  EXPECT_EQ(discovery.provider, "tcp");
  EXPECT_EQ(discovery.link_mbps, 25000);
  EXPECT_THAT(discovery.excluded_interfaces, ElementsAre("a", "b"));
  EXPECT_TRUE(discovery.prefer_ipv6);
  EXPECT_FALSE(ToCommunicatorOptions(settings).mapped_lanes);
  EXPECT_EQ(ToCommunicatorOptions(settings).peer_timeout, 1500 * kMillisecond);
  EXPECT_EQ(settings.reducers, ReducerUse::kRequire);
  EXPECT_EQ(settings.collnet, CollNetUse::kNever);
  EXPECT_EQ(settings.log_level, base::LogLevel::kDebug);
}

TEST(SettingsTest, OwnVariablesWinOverFallbacks) {
  Environment environment = {{"NCCL_SOCKET_IFNAME", "eth"}, {"TORCHELASTIC_RESTART_COUNT", "2"}};
  EXPECT_EQ(Parsed(environment).discovery.interfaces_variable, "NCCL_SOCKET_IFNAME");
  EXPECT_EQ(Parsed(environment).attempt, "0") << "each node counts its own restarts";
  environment["WEFT_IFNAME"] = "lo";
  EXPECT_EQ(Parsed(environment).discovery.interfaces, "lo");
}

TEST(SettingsTest, ALauncherOfSeveralRanksConflictsWithAWorldOfOne) {
  const auto outcome = [](Environment environment) {
    environment.insert({{"RANK", "0"}, {"WORLD_SIZE", "1"}});
    return Parsed(environment).world_size.status().ToString();
  };
  EXPECT_THAT(outcome({{"OMPI_COMM_WORLD_SIZE", "2"}}), HasSubstr("OMPI_COMM_WORLD_SIZE=2"));
  EXPECT_THAT(outcome({{"PMI_SIZE", "2"}, {"LOCAL_RANK", "0"}}), HasSubstr("PMI_SIZE=2"));
  EXPECT_THAT(outcome({{"SLURM_NTASKS", "4"}, {"SLURM_STEP_ID", "0"}}), HasSubstr("conflicts"));
  EXPECT_EQ(outcome({{"SLURM_NTASKS", "4"}}), "OK");
  EXPECT_EQ(outcome({{"PMI_SIZE", "2"}, {"LOCAL_WORLD_SIZE", "1"}}), "OK");
}

TEST(SettingsTest, RankAndSizeComeFromOneLauncher) {
  Environment environment = {{"SLURM_PROCID", "1"}, {"SLURM_NTASKS", "2"}};
  EXPECT_EQ(Parsed(environment).rank.value(), 1);
  environment.insert({{"OMPI_COMM_WORLD_RANK", "5"}, {"OMPI_COMM_WORLD_SIZE", "8"}});
  EXPECT_EQ(Parsed(environment).world_size.value(), 8);
  environment["RANK"] = "4";
  EXPECT_THAT(Parsed(environment).world_size.status().message(),
              StartsWith("WORLD_SIZE is not set"));
  environment["WORLD_SIZE"] = "4";
  EXPECT_EQ(Parsed(environment).rank.status().message(),
            "RANK=4: expected a number from 0 to 3, as WORLD_SIZE=4");
}

TEST(SettingsTest, StrandsFollowTheRanksOfTheHostOrTheVariable) {
  const auto options = [](const Environment& environment) {
    return ToHostOptions(*ParseSettings(environment));
  };
  EXPECT_EQ(options({}).local_ranks, 1);
  EXPECT_EQ(options({{"LOCAL_WORLD_SIZE", "8"}, {"SLURM_NTASKS_PER_NODE", "1"}}).local_ranks, 8);
  EXPECT_EQ(options({{"LOCAL_WORLD_SIZE", "0"}, {"SLURM_NTASKS_PER_NODE", "4"}}).local_ranks, 4);
  EXPECT_EQ(options({{"WEFT_STRANDS", " 3 "}}).strands, 3);
  EXPECT_FALSE(ParseSettings({{"WEFT_STRANDS", "17"}}).ok());
}

TEST(SettingsTest, ABadValueIsNamedWithWhatIsAllowed) {
  const auto error = [](const std::string& name, const std::string& value) {
    return std::string(ParseSettings({{name, value}}).status().message());
  };
  EXPECT_EQ(error("WEFT_LANES", "fa\nbric"),
            "WEFT_LANES=fa\\x0abric: expected one of auto, fabric");
  EXPECT_THAT(error("WEFT_PEER_TIMEOUT", "30"),
              StartsWith("WEFT_PEER_TIMEOUT=30: expected a time"));
  EXPECT_THAT(error("WEFT_COORDINATOR", "host"), HasSubstr("=host: expected HOST:PORT"));
  EXPECT_THAT(error("WEFT_PROTOCOL", "LL128"), HasSubstr("use simple or ll"));
  EXPECT_THAT(error("WEFT_SIDECAR", std::string(108, 'x')), HasSubstr("at most 107 bytes"));
}

TEST(SettingsTest, AnUnknownVariableIsMatchedWithTheNearest) {
  EXPECT_THAT(UnknownVariables({{"WEFT_PEER_TIMOUT", "1s"},
                                {"WEFT_JOB", "a"},
                                {"PATH", "/bin"},
                                {"WEFT_COORDINATOR_SERVICE_HOST", "10.0.0.1"},
                                {"WEFT_COORDINATOR_PORT", "tcp://10.0.0.1:7000"},
                                {"WEFT_COORDINATOR_PORT_7000_TCP_ADDR", "10.0.0.1"}}),
              ElementsAre("ignoring the unknown variable WEFT_PEER_TIMOUT; the nearest known one "
                          "is WEFT_PEER_TIMEOUT"));
}

TEST(SettingsTest, TheManualListsExactlyTheseVariables) {
  std::ostringstream manual;
  manual << std::ifstream("docs/settings.md").rdbuf();
  EXPECT_TRUE(manual.str().find("\n\n" + SettingsTable() + "\n") != std::string::npos)
      << "docs/settings.md must hold this table:\n"
      << SettingsTable();
}

TEST(UnitsTest, Durations) {
  EXPECT_EQ(base::ParseDuration("1h30m").value(), 5400 * kSecond);
  for (const char* bad : {"", "0", "0s", "-1s", "5", "inf", "9000h", "1 s"}) {
    EXPECT_FALSE(base::ParseDuration(bad).ok()) << bad;
  }
}

TEST(UnitsTest, Rates) {
  EXPECT_EQ(base::ParseMbps("2.5G").value(), 2500);
  EXPECT_EQ(base::ParseMbps("500mbit").value(), 500);
  EXPECT_EQ(base::ParseMbps("100Gbit/s").value(), 100000);
  for (const char* bad : {"", "G", "25", "-1G", "25GB", "1e9", "nan", "1.2.3G", "9999T"}) {
    EXPECT_FALSE(base::ParseMbps(bad).ok()) << bad;
  }
}

TEST(UnitsTest, Sizes) {
  EXPECT_EQ(base::ParseBytes("0").value(), 0);
  EXPECT_EQ(base::ParseBytes("64k").value(), 65536);
  EXPECT_EQ(base::ParseBytes("4.5GiB").value(), uint64_t{9} << 29);
  for (const char* bad : {"", "B", "-1", "0.5", "1X", "0x10", "99999999999999999999"}) {
    EXPECT_FALSE(base::ParseBytes(bad).ok()) << bad;
  }
}

TEST(UnitsTest, Addresses) {
  for (const char* good : {"localhost:1", "weft.ns.svc:65535", "[fd00::1]:80"}) {
    EXPECT_TRUE(base::CheckHostPort(good).ok()) << good;
  }
  for (const char* bad : {"", ":80", "a:", "a:0", "a:65536", "a:+1", "::1:80", "http://a:80"}) {
    EXPECT_FALSE(base::CheckHostPort(bad).ok()) << bad;
  }
}

}  // namespace
}  // namespace weft::collnet
