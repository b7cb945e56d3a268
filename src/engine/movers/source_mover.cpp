#include "source_mover.hpp"

#include "view.hpp"

namespace rdcp::engine {

SourceMover::SourceMover(Context& context, SourceWalk& walk, std::function<void(Error)> report)
    : context_(context), walker_(walk.walker()), report_(std::move(report)) {
  send_view(context);
}

bool SourceMover::receive(const wire::Frame& frame, transfer::Sender& sender) {
  if (frame.type == wire::Type::look)
    return send_view(context_, wire::decode<wire::Look>(frame)), true;
  if (frame.type != wire::Type::list_names && frame.type != wire::Type::copy_names) return false;
  if (!sender.working()) throw wire::unexpected(frame);
  if (++under_way_ + listings_.size() > wire::kEntryWindow)
    throw protocol_error("it ignores its windows");
  frame.type == wire::Type::list_names ? list(wire::decode<wire::ListNames>(frame), sender)
                                       : copy(wire::decode<wire::CopyNames>(frame), sender);
  return true;
}

// The first batch is short, as many directories are started at once and any of them may be huge.
void SourceMover::list(wire::ListNames assignment, const transfer::Sender& sender) {
  struct Batch {
    transfer::CursorPtr cursor;
    wire::Names names;
    std::vector<Error> problems;
  };
  const std::uint64_t serial = assignment.serial;
  const auto paused = listings_.extract(serial);
  context_.in_pool(
      [this, directory = std::move(assignment.directory), destination = sender.destination(),
       cursor = paused ? paused.mapped() : nullptr] {
        Batch batch{cursor};
        const std::size_t enough =
            cursor ? wire::kMaxListItems - wire::kPageEntries : 2 * wire::kPageEntries;
        try {
          if (!cursor) batch.cursor = walker_.open(directory, destination);
          batch.names = walker_.read_names(*batch.cursor, enough, batch.problems);
        } catch (const Error& error) {
          batch.problems.push_back(error);
        }
        return batch;
      },
      [this, serial](Batch batch) {
        --under_way_;
        batch.names.serial = serial;
        if (batch.names.more) listings_[serial] = std::move(batch.cursor);
        for (Error& problem : batch.problems) {
          batch.names.faulty = batch.names.faulty ||
                               (problem.status != Status::ok && problem.status != Status::vanished);
          report_(std::move(problem));
        }
        context_.channel.send(wire::encode(batch.names));
      });
}

void SourceMover::copy(wire::CopyNames assignment, transfer::Sender& sender) {
  if (assignment.names.size() > wire::kPageEntries)
    throw protocol_error("an assignment is unsound");
  // A name that is too long is reported when it is examined, as in any walk.
  for (const wire::Name& name : assignment.names)
    transfer::check_name(name.text, wire::kMaxPathBytes);
  const std::uint64_t serial = assignment.serial;
  context_.in_pool(
      [this, assignment = std::move(assignment), destination = sender.destination()] {
        return walker_.examine(assignment, destination);
      },
      [this, serial, &sender](transfer::Page page) {
        --under_way_;
        sender.assign(serial, std::move(page));
      });
}

}  // namespace rdcp::engine
