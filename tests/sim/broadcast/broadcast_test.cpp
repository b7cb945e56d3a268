#include <gtest/gtest.h>

#include "cluster.hpp"

namespace rdcp::sim {
namespace {

std::vector<std::uint64_t> mixed_sizes(std::uint64_t seed, std::size_t files) {
  std::mt19937_64 random(seed);
  std::vector<std::uint64_t> sizes;
  while (sizes.size() < files) {
    const std::array choices{std::uint64_t{0}, random() % kKiB, random() % (200 * kKiB),
                             kMiB + random() % (3 * kMiB)};
    sizes.push_back(choices.at(random() % choices.size()));
  }
  return sizes;
}

// Returns how many nodes were left to check.
std::size_t expect_whole_copies(const Cluster& cluster) {
  std::size_t living = 0;
  for (const auto& node : cluster.nodes) {
    if (node->stopped) continue;
    ++living;
    EXPECT_TRUE(node->finished_at) << "a node waits for ever";
    for (const auto& [piece, right] : cluster.origin.disk) {
      const wire::Number file = wire::file_of(piece.version);
      if (node->up_to_date.contains(file) || node->unwritable.contains(file)) continue;
      // A node may have been done with a file before it changed.
      const auto committed = node->committed.find(file);
      const auto stored = node->disk.find(piece);
      if (committed != node->committed.end() &&
          (committed->second != piece.version || (stored != node->disk.end() && stored->second)))
        continue;
      ADD_FAILURE() << "a node lacks a piece of file " << file;
      return living;
    }
  }
  return living;
}

// Some nodes have some files already, rightly or not, and some cannot write some.
void vary_the_disks(Cluster& cluster, std::uint64_t one_in) {
  for (const auto& node : cluster.nodes) {
    for (wire::Number file = 1; file <= cluster.sizes.size(); ++file) {
      if (cluster.below(one_in) != 0) continue;
      (cluster.below(4) == 0 ? node->unwritable : node->up_to_date).insert(file);
    }
    for (const auto& [piece, right] : cluster.origin.disk) {
      if (node->up_to_date.contains(piece.version)) node->disk[piece] = cluster.below(8) != 0;
    }
  }
}

void plan_failures(Cluster& cluster, std::size_t count) {
  for (std::size_t failure = 0; failure < count; ++failure) {
    // The tops of the trees matter most.
    const std::size_t nodes = cluster.nodes.size();
    const std::uint64_t place = cluster.below(1 + cluster.below(1 + cluster.below(nodes)));
    const auto node = static_cast<HostNumber>(failure % 2 == 0 ? place : nodes - 1 - place);
    const Ticks time = cluster.below(5) == 0 ? 0 : cluster.below(cluster.total_bytes() + 1);
    cluster.at(time, [&cluster, node] { cluster.kill(node, cluster.below(4) != 0); });
    cluster.at(cluster.below(cluster.total_bytes() + 1), [&cluster] { cluster.break_an_edge(); });
  }
}

void plan_changes(Cluster& cluster, const std::vector<std::uint64_t>& new_sizes) {
  for (const std::uint64_t size : new_sizes) {
    const wire::Number file = 1 + cluster.below(cluster.sizes.size());
    cluster.at(cluster.below(cluster.total_bytes() + 1),
               [&cluster, file, size] { cluster.change(file, size); });
  }
}

// The most edges between the origin and any node, in either tree.
std::size_t greatest_depth(const Cluster& cluster) {
  std::map<std::pair<HostNumber, std::uint32_t>, HostNumber> parents;
  for (const auto& [number, edge] : cluster.edges) parents[{edge.child, edge.tree}] = edge.parent;
  std::size_t greatest = 0;
  for (auto [place, parent] : parents) {
    std::size_t depth = 1;
    for (; parents.contains({parent, place.second}); ++depth)
      parent = parents[{parent, place.second}];
    greatest = std::max(greatest, depth);
  }
  return greatest;
}

std::size_t children_of(const Cluster& cluster, HostNumber node) {
  const auto is_its = [node](const auto& edge) { return edge.second.parent == node; };
  return static_cast<std::size_t>(
      std::count_if(cluster.edges.begin(), cluster.edges.end(), is_its));
}

TEST(Broadcast, AThousandNodesTakeLittleLongerThanOneAndLoadNoLinkTwice) {
  Cluster cluster(1, 1024, {24 * kMiB, 100, 8 * kMiB});
  cluster.run();
  EXPECT_EQ(expect_whole_copies(cluster), 1024U);
  const std::uint64_t once = cluster.total_bytes() + kKiB;
  EXPECT_LE(cluster.origin.bytes_sent, once);
  for (HostNumber number = 0; number < 1024; ++number) {
    const NodeHost& node = *cluster.nodes[number];
    EXPECT_LE(node.bytes_received, once);
    EXPECT_LE(node.bytes_sent, once + kKiB);
    EXPECT_LE(node.finished_at, once * 3 / 2);
  }
  EXPECT_LE(greatest_depth(cluster), 11U);
}

TEST(Broadcast, AThousandNodesGetPastAHundredFailures) {
  Cluster cluster(2, 1024, mixed_sizes(2, 16));
  plan_failures(cluster, 100);
  cluster.run();
  const std::size_t living = expect_whole_copies(cluster);
  EXPECT_GT(living, 900U);
  EXPECT_LT(living, 960U);
  EXPECT_LE(cluster.origin.bytes_sent, 2 * cluster.total_bytes());
  for (HostNumber number = 0; number < 1024; ++number) {
    EXPECT_LE(children_of(cluster, number), 4U);
  }
  EXPECT_LE(greatest_depth(cluster), 24U);
}

TEST(Broadcast, ASlowNodeHoldsUpNobodyAboveIt) {
  Cluster cluster(3, 15, {32 * kMiB});
  cluster.nodes[7]->slowness = 50;  // the only one that is a leaf of both trees
  cluster.run();
  EXPECT_EQ(expect_whole_copies(cluster), 15U);
  for (const auto& node : cluster.nodes) {
    EXPECT_EQ(node->finished_at > 2 * cluster.total_bytes(), node->slowness > 1);
  }
}

TEST(Broadcast, ASlowRelayBecomesALeafAndNoOtherNodeDoes) {
  for (const HostNumber slow : {0, 1, 12}) {
    Cluster cluster(5, 15, std::vector<std::uint64_t>(60, 4 * kMiB));
    cluster.nodes[slow]->slowness = 10;
    cluster.run();
    EXPECT_EQ(expect_whole_copies(cluster), 15U);
    EXPECT_EQ(children_of(cluster, slow), 0U);
    for (HostNumber number = 0; number < 15; ++number) {
      if (number == slow) continue;
      EXPECT_LT(cluster.nodes[number]->finished_at, 3 * cluster.total_bytes()) << slow;
      EXPECT_TRUE(number == 7 || children_of(cluster, number) >= 1) << number;
    }
  }
}

TEST(Broadcast, ARerunFeedsOnlyTheNodeThatLacksSomething) {
  Cluster cluster(4, 64, {8 * kMiB, 5 * kKiB});
  for (const auto& node : cluster.nodes) {
    if (node == cluster.nodes[40]) continue;
    node->up_to_date = {1, 2};
    node->disk = cluster.origin.disk;
  }
  cluster.run();
  EXPECT_EQ(expect_whole_copies(cluster), 64U);
  EXPECT_LT(cluster.origin.bytes_sent, kKiB);
  for (const auto& node : cluster.nodes) {
    EXPECT_EQ(node->bytes_received > kKiB, node == cluster.nodes[40]);
  }
}

TEST(Broadcast, EveryNodeThatLivesGetsItsCopyWhateverTheOthersHaveOrDo) {
  std::size_t checked = 0;
  for (std::uint64_t seed = 0; seed < 300 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Cluster cluster(seed, 1 + seed % 20, mixed_sizes(seed, 1 + seed % 37));
    vary_the_disks(cluster, 2 + seed % 7);
    plan_failures(cluster, seed % 4);
    plan_changes(cluster, mixed_sizes(seed + 1, 3 * (seed % 5)));
    cluster.run();
    checked += expect_whole_copies(cluster);
  }
  EXPECT_GT(checked, 2000U);
}

}  // namespace
}  // namespace rdcp::sim
