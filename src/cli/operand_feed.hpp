#pragma once

#include "rdcp/cli/command.hpp"
#include "rdcp/wire/channel.hpp"

namespace rdcp::cli {

// Sends one end the sources and the filter rules, no faster than it takes them.
class OperandFeed {
 public:
  // True once all are queued. Until then call it again whenever the channel has been flushed.
  bool feed(const Command& command, wire::Channel& channel);
  std::size_t count() const { return paths_ + listed_ + rules_; }

 private:
  std::size_t paths_ = 0;
  std::size_t listed_ = 0;
  std::size_t rules_ = 0;
};

}  // namespace rdcp::cli
