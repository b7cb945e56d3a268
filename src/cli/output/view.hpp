#pragma once

#include "printer.hpp"
#include "rdcp/cli/command.hpp"
#include "rdcp/session/state.hpp"
#include "rdcp/wire/daemon.hpp"

namespace rdcp::cli {

using session::NodeState;
using session::State;

// Every entry was dealt with, if not successfully.
inline bool ran_to_the_end(Status status) {
  return status == Status::ok || status == Status::partial || status == Status::vanished ||
         status == Status::delete_limit;
}

// Shows a transfer to a person or to a script. Text from a peer or a file name comes to it raw.
class View : Pinned {
 public:
  virtual ~View() = default;

  // `node` is empty unless there is a list of hosts.
  virtual void change(const wire::Change& change, const std::string& node) = 0;
  // `host` is empty for this one. A problem with Status::ok is a warning.
  virtual void problem(const std::string& host, const Error& problem) = 0;
  virtual void offer(const wire::Exports::Export& offered) = 0;
  virtual void shell_message(const std::string& line) = 0;
  virtual void node_over(const NodeState& node) = 0;
  // Called several times a second.
  virtual void progress(const State& state) = 0;
  virtual void summary(const State& state, Status status) = 0;
};

std::unique_ptr<View> make_text_view(Display display, Printer& printer);
std::unique_ptr<View> make_json_view(Display display, Printer& printer);

}  // namespace rdcp::cli
