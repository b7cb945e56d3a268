#pragma once

#include <deque>

#include "rdcp/wire/channel.hpp"
#include "rdcp/wire/session.hpp"

namespace rdcp::engine {

// Sends reports to the Coordinator in batches, no faster than it prints them.
class Reporter : NonCopyable {
 public:
  explicit Reporter(wire::Channel& channel) : channel_(channel) {}

  void add(Error problem);
  void add(wire::Change change);
  void add(wire::FileSum sum);
  void add(wire::EntryReport report);
  void add(wire::AssignmentReport report);
  void taken(const wire::ReportsTaken& message);
  void flush();

  // Returns the first problem that was more than a notice.
  const std::optional<Error>& first_problem() const { return first_problem_; }
  // Once frames_taken() has reached an earlier result of frames_made(), the Coordinator has all
  // that had been added by then.
  std::uint64_t frames_made() const { return taken_ + untaken_ + batches_.size(); }
  std::uint64_t frames_taken() const { return taken_; }
  bool empty() const { return batches_.empty(); }
  // While the Reporter is behind, the end should start no new work.
  bool behind() const { return batches_.size() > wire::kReportWindow; }

 private:
  wire::Reports& batch_for(std::size_t text_bytes);

  wire::Channel& channel_;
  std::deque<wire::Reports> batches_;
  std::size_t last_batch_bytes_ = 0;
  std::uint32_t untaken_ = 0;
  std::uint64_t taken_ = 0;
  std::optional<Error> first_problem_;
};

}  // namespace rdcp::engine
