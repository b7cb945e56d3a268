#include "rdcp/base/host_list.hpp"

#include <gtest/gtest.h>

#include <random>
#include <set>

#include "rdcp/base/error.hpp"
#include "rdcp/cli/operand.hpp"

namespace rdcp {
namespace {

using Hosts = std::vector<std::string>;

std::string why_refused(const std::string& list) {
  try {
    return "it has " + std::to_string(expand_hosts(list).size());
  } catch (const Error& error) {
    return error.cause;
  }
}

TEST(HostList, HasSlurmsForms) {
  EXPECT_EQ(expand_hosts("gpu[08-10,20],cpu7"),
            (Hosts{"gpu08", "gpu09", "gpu10", "gpu20", "cpu7"}));
  EXPECT_EQ(expand_hosts("n[9-10]-ib"), (Hosts{"n9-ib", "n10-ib"}));
  EXPECT_EQ(expand_hosts("r[1-2]n[1-2]"), (Hosts{"r1n1", "r1n2", "r2n1", "r2n2"}));
  EXPECT_EQ(expand_hosts("b,a,b,[::1]"), (Hosts{"b", "a", "::1"}));
  EXPECT_EQ(expand_hosts("n[1-8192]").size(), kMaxHosts);
}

TEST(HostList, IsRefusedWithItsFault) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"n[1-", "not closed"},
      {"n1]", "pair up"},
      {"n[[1]]", "pair up"},
      {"n[]", "not a number"},
      {"n[1,]", "not a number"},
      {"n[a-c]", "not a number"},
      {"n[1-2-3]", "not a number"},
      {"n[3-1]", "backwards"},
      {"a,,b", "empty"},
      {"a,", "empty"},
      {"a,-oProxy", "dash"},
      {"a,..", "dot"},
      {"a, b", "only letters"},
      {"a,$(b)", "only letters"},
      {"n[1-8193]", "over 8192"},
      {"n[0-999999999999999999]", "over 8192"},
      {"a[1-8192],b", "over 8192"},
      {"a[1-5000]b[1-5000]c[1-5000]", "over 8192"},
      {"n[1-99999999999999999999]", "not a number"},
      {"a," + std::string(254, 'b'), "characters long"}};
  for (const auto& [list, fault] : cases) {
    EXPECT_NE(why_refused(list).find(fault), std::string::npos)
        << list << ": " << why_refused(list);
  }
}

TEST(HostList, FoldsToWhatExpandsBack) {
  EXPECT_EQ(fold_hosts({"n08", "n09", "n10", "n12", "m", "n9", "n10"}), "n[08-10,12],m,n[9-10]");
  std::mt19937 random(1);
  const Hosts stems{"n", "n0", "n00", "a-", "", "10.0.0.", "fd00::"};
  for (int round = 0; round < 500; ++round) {
    Hosts hosts;
    std::set<std::string> seen;
    for (std::size_t stem = 0, number = 0; hosts.size() < 20; ++number) {
      if (random() % 4 == 0)
        std::tie(stem, number) = std::pair(random() % stems.size(), random() % 110);
      const std::string host = stems[stem] + std::to_string(number);
      if (seen.insert(host).second) hosts.push_back(host);
    }
    ASSERT_EQ(expand_hosts(fold_hosts(hosts)), hosts) << fold_hosts(hosts);
  }
}

TEST(HostList, IsToldFromAnAddressInAnOperand) {
  const cli::Location list = cli::parse_location("me@n[1-2],[fd00::1]:a:b[c]");
  EXPECT_EQ(list.hosts, (Hosts{"n1", "n2", "fd00::1"}));
  EXPECT_EQ(list.user + ' ' + list.path, "me a:b[c]");
  EXPECT_EQ(cli::parse_location("[fd00::1]:a").hosts, Hosts{});
  EXPECT_EQ(cli::parse_location("./n[1-2]:a").host, "");
}

}  // namespace
}  // namespace rdcp
