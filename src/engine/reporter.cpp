#include "reporter.hpp"

namespace rdcp::engine {

wire::Reports& Reporter::batch_for(std::size_t text_bytes) {
  constexpr std::size_t kBatchBytes = 64 * kKiB;
  constexpr std::size_t kItemBytes = kBatchBytes / wire::kMaxListItems * 4;
  if (batches_.empty() || last_batch_bytes_ >= kBatchBytes) {
    batches_.emplace_back();
    last_batch_bytes_ = 0;
  }
  last_batch_bytes_ += kItemBytes + text_bytes;
  return batches_.back();
}

void Reporter::add(Error problem) {
  if (problem.status != Status::ok && !first_problem_) first_problem_ = problem;
  batch_for(problem.path.size() + problem.cause.size()).problems.push_back(std::move(problem));
}

void Reporter::add(wire::Change change) {
  batch_for(change.path.size() + change.target.size() + change.linked_to.size())
      .changes.push_back(std::move(change));
}

void Reporter::add(wire::FileSum sum) { batch_for(sum.path.size()).sums.push_back(std::move(sum)); }

void Reporter::add(wire::EntryReport report) {
  const std::size_t text_bytes = (report.sum ? report.sum->path.size() : 0) +
                                 (report.entry ? report.entry->attributes.extended_bytes() : 0);
  batch_for(text_bytes).entries.push_back(std::move(report));
}

void Reporter::add(wire::AssignmentReport report) { batch_for(0).assignments.push_back(report); }

void Reporter::taken(const wire::ReportsTaken& message) {
  if (message.frames > untaken_) throw protocol_error("it took reports that were never sent");
  untaken_ -= message.frames;
  taken_ += message.frames;
}

void Reporter::flush() {
  for (; !batches_.empty() && untaken_ < wire::kReportWindow; ++untaken_) {
    channel_.send(wire::encode(batches_.front()));
    batches_.pop_front();
  }
}

}  // namespace rdcp::engine
