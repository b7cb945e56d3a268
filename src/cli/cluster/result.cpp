#include <fmt/core.h>

#include "../hazard.hpp"
#include "cluster.hpp"
#include "rdcp/base/host_list.hpp"

namespace rdcp::cli {

void show_result(const Command& command, State& state, Ending& ending, View& view) {
  const std::optional<Hazard> hazard =
      command.copy.dry_run ? std::nullopt : hazard_of_repeating(command);
  if (hazard && ending.fatal) correct_advice(ending.fatal->error, *hazard);
  std::vector<std::string> failed;
  for (NodeState& node : state.nodes) {
    if (node.stage == NodeState::Stage::failed) failed.push_back(node.host);
    ending.of_files = graver(
        ending.of_files, node.stage == NodeState::Stage::failed ? Status::partial : node.status);
    if (node.over() || !ending.fatal) continue;
    node.stage = NodeState::Stage::failed;
    node.status = ending.status();
    node.error = ending.fatal->error.message();
    node.seconds = state.seconds;
  }
  if (!failed.empty()) {
    view.problem("", Error(Status::partial,
                           fmt::format("{} of {} nodes failed", failed.size(), state.nodes.size()))
                         .because(fold_hosts(failed))
                         .hint(hazard ? hazard->advice : ""));
  }
  if (ending.fatal) view.problem(ending.fatal->host, ending.fatal->error);
  state.add_up_nodes();
  view.summary(state, ending.status());
}

}  // namespace rdcp::cli
