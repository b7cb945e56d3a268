#include <algorithm>
#include <functional>

#include "rdcp/net/paths.hpp"

namespace rdcp::net {
namespace {

bool same_rdma_port(const wire::Port& a, const wire::Port& b) {
  return a.rdma_device == b.rdma_device && a.rdma_port == b.rdma_port;
}

// To TCP each host is one port, but for the addresses that the user has chosen.
bool same_start(const Path& a, const Path& b) {
  return a.transport != wire::Transport::rdma || same_rdma_port(a.near, b.near);
}

bool same_end(const Path& a, const Path& b) {
  return a.transport == wire::Transport::rdma ? same_rdma_port(a.far, b.far)
                                              : !a.chosen || a.dial == b.dial;
}

// Counts the `rails` that start at the same port as `other`, and those that end at the same port.
struct Load {
  Load(const Rails& rails, const Path& other) {
    for (const Path* rail : rails) {
      start += same_start(*rail, other) ? 1 : 0;
      end += same_end(*rail, other) ? 1 : 0;
    }
  }
  bool has_idle_port() const { return start == 0 || end == 0; }

  std::size_t start = 0;
  std::size_t end = 0;
};

bool is_direct(const Path* rail) {
  return rail->transport != wire::Transport::rdma || !rail->gateway;
}

}  // namespace

// Idle ports are paired with each other first. A port that is left over is then paired with the
// least loaded port that it reaches.
Rails cover(Rails rails, bool gateways_join) {
  std::ranges::sort(rails, std::less());
  const bool any_direct = std::ranges::any_of(rails, is_direct);
  Rails taken;
  for (std::size_t most = 0; most <= taken.size(); ++most) {
    for (const Path* rail : rails) {
      if (any_direct && !is_direct(rail) && !(gateways_join && most == 0)) continue;
      const Load load(taken, *rail);
      if (load.has_idle_port() && load.start + load.end <= most && taken.size() < kMaxRails) {
        taken.push_back(rail);
      }
    }
  }
  return taken;
}

bool would_gain(const Rails& rails, const Path& more, bool gateways_join) {
  const Rails before = cover(rails, gateways_join);
  Rails after = rails;
  after.push_back(&more);
  after = cover(after, gateways_join);
  return std::ranges::count(after, &more) > 0 &&
         (Load(before, more).has_idle_port() ||
          (is_direct(&more) && std::ranges::none_of(before, is_direct)));
}

std::uint64_t megabits_of(const Rails& rails) {
  std::uint64_t sum = 0;
  for (const Path* rail : rails) sum += rail->megabits();
  return sum;
}

Rails share_out(const Rails& rails, std::uint32_t lanes) {
  Rails shares;
  // Where a port states no speed, all count the same.
  const bool known =
      std::ranges::all_of(rails, [](const Path* rail) { return rail->megabits() > 0; });
  const auto claim = [&](const Path* rail) {
    const auto has = std::ranges::count(shares, rail);
    return (known ? rail->megabits() : 1.0) / static_cast<double>(has + 1);
  };
  const auto weaker = [&](const Path* a, const Path* b) { return claim(a) < claim(b); };
  while (shares.size() < lanes) {
    shares.push_back(shares.size() < rails.size() ? rails[shares.size()]
                                                  : *std::ranges::max_element(rails, weaker));
  }
  return shares;
}

}  // namespace rdcp::net
