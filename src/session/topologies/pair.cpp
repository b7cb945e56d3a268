#include "rdcp/session/topology.hpp"

namespace rdcp::session {
namespace {

class Pair final : public Topology {
 public:
  using Topology::Topology;
  Layout layout() const override { return {{{spec_.source, spec_.destination}}, {0}, 1}; }
};

}  // namespace

std::unique_ptr<Topology> make_pair(const JobSpec& spec, Topology::Actions& actions) {
  return std::make_unique<Pair>(spec, actions);
}

}  // namespace rdcp::session
