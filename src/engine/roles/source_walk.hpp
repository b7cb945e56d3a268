#pragma once

#include "../context.hpp"
#include "rdcp/fs/walker.hpp"
#include "rdcp/transfer/sender.hpp"

namespace rdcp::engine {

// Finds and lists the sources for a Sender, in the file pool.
class SourceWalk : NonCopyable {
 public:
  // `report` runs on the control thread.
  SourceWalk(Context& context, std::function<void(Error)> report);

  // Answered by Sender::start(). A mover takes the sources for what `given` says, if another mover
  // has looked first. Otherwise it tells the Coordinator what it has found.
  void start(transfer::Sender& sender, std::optional<wire::SourcesFound> given = {});
  fs::Walker& walker() { return walker_; }
  // Answered by Sender::listed().
  void list(transfer::Sender& sender, wire::Number directory, transfer::CursorPtr cursor);
  // `reply` runs on the control thread.
  void answer(const transfer::Sender& sender, wire::SourceQuery query,
              std::function<void(const wire::SourceAnswer&)> reply);

 private:
  struct Round;
  using Sources = std::vector<fs::Walker::Source>;

  void start_round(transfer::Sender& sender, std::shared_ptr<fs::Walker::Top> top,
                   std::size_t first);
  Sources look_for(std::size_t first, std::size_t end);
  void agree_on(fs::Walker::Source& source);
  void end_round(transfer::Sender& sender, Round& round);

  Context& context_;
  std::function<void(Error)> report_;
  fs::Walker walker_;
  std::size_t unanswered_ = 0;
  std::optional<wire::SourcesFound> given_;
  wire::SourcesFound found_;
};

}  // namespace rdcp::engine
