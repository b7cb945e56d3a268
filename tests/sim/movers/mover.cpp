// The part of the Farm that does what a mover is told, and checks that the time for it has come.
#include <algorithm>

#include "farm.hpp"

namespace rdcp::sim {

using Fate = wire::EntryReport::Fate;
using CopyStage = wire::CopyNames::Stage;
using wire::Outcome;

void Farm::take(session::EndId end, const wire::Frame& frame) {
  using wire::Type;
  const GroupId group = end.group;
  auto& operations = movers_[group].operations;
  if (frame.type == Type::start_walk) {
    if (!end.sends)
      return at(now_, [=, this] { tell(end, wire::encode(wire::TopFound{.run = group + 1})); });
    if (!wire::decode<wire::StartWalk>(frame).sources)
      tell(end, wire::encode(wire::SourcesFound{}));
  } else if (frame.type == Type::finished) {
    at(now_ + kLatencySeconds, [=, this] { topology_->finished(group); });
  } else if (frame.type == Type::list_names) {
    list(group, wire::decode<wire::ListNames>(frame));
  } else if (frame.type == Type::copy_names && !end.sends) {
    auto assignment = wire::decode<wire::CopyNames>(frame);
    const double seconds = kSecondsToExamine * static_cast<double>(assignment.names.size());
    operations.emplace_back(
        seconds, [this, group, assignment = std::move(assignment)] { examine(group, assignment); });
  } else if (frame.type == Type::split_over) {
    end_split(group, wire::decode<wire::SplitOver>(frame));
  } else if (frame.type == Type::purge_directory) {
    operations.emplace_back(kSecondsToExamine,
                            [=, this] { purge(group, wire::decode<wire::PurgeDirectory>(frame)); });
  } else if (frame.type == Type::finish_directory) {
    operations.emplace_back(
        kSecondsToStore, [=, this] { finish(group, wire::decode<wire::FinishDirectory>(frame)); });
  }
}

void Farm::list(GroupId group, const wire::ListNames& assignment) {
  Mover& mover = movers_[group];
  const std::uint64_t directory = SyntheticTree::number_in(assignment.directory);
  const Range files = tree_.files_in(directory);
  const Range directories = tree_.directories_in(directory);
  std::uint64_t& next = mover.listed[assignment.serial];
  const std::uint64_t all = directories.length + files.length;
  wire::Names names{.serial = assignment.serial, .whole = true};
  for (const std::uint64_t end = std::min(all, next + (next == 0 ? 256 : 4000)); next < end;
       ++next) {
    names.names.push_back({next < directories.length
                               ? 'd' + std::to_string(directories.offset + next)
                               : 'f' + std::to_string(files.offset + next - directories.length),
                           next >= directories.length});
  }
  names.more = next < all;
  if (!names.more) mover.listed.erase(assignment.serial);
  names_read_ += names.names.size();
  mover.operations.emplace_back(kSecondsToList * static_cast<double>(names.names.size()),
                                [this, group, frame = wire::encode(names)] {
                                  tell({group, true}, frame);
                                });
}

void Farm::examine(GroupId group, const wire::CopyNames& assignment) {
  movers_[group].open_names[assignment.serial] = assignment.names.size();
  require(!finished_[SyntheticTree::number_in(assignment.directory)],
          "a name is copied into a finished directory");
  if (assignment.part) return write_part(group, assignment);
  for (std::uint32_t index = 0; index < assignment.names.size(); ++index) {
    wire::EntryReport report{assignment.serial, index, Fate::over, Outcome::created};
    if (assignment.names[index].text.starts_with('f')) {
      examine_file(group, assignment, std::move(report));
    } else {
      report.outcome = Outcome::attributes;  // so that it is purged
      report.entry = {.kind = wire::Kind::directory};
      end_name(group, std::move(report));
    }
  }
}

void Farm::examine_file(GroupId group, const wire::CopyNames& assignment,
                        wire::EntryReport report) {
  Mover& mover = movers_[group];
  const std::uint64_t file = SyntheticTree::number_in(assignment.names[report.index].text);
  const auto leader = std::ranges::find(assignment.leaders, report.index, &wire::LinkTarget::index);
  if (tree_.is_linked(file) && assignment.stage == CopyStage::listed) {
    report.fate = Fate::has_links;
    report.entry = {.inode = wire::Inode{0, tree_.inode_of(file), 2}};
    return end_name(group, std::move(report));
  }
  if (leader != assignment.leaders.end()) {
    const std::uint64_t other = SyntheticTree::number_in(leader->name);
    require(other == tree_.files - 1 - file && stored_[other],
            "a name is linked to the wrong file");
    report.outcome = Outcome::linked;
    report.tally.linked = 1;
  } else {
    require(!tree_.is_linked(file) || !stored_[tree_.files - 1 - file],
            "a hard link is copied apart");
    report.bytes = tree_.size_of(file);
    report.tally = {.needed = 1, .copied = 1};
  }
  if (assignment.stage != CopyStage::data_assigned && report.bytes > 0 &&
      mover.backlog_bytes + report.bytes > assignment.allowance_bytes) {
    return end_name(
        group, {report.assignment, report.index, Fate::has_data, Outcome::needed, report.bytes});
  }
  if (assignment.splits) {
    require(splits_[file].writers.empty(), "a file starts again while it is being written");
    splits_[file] = {};
    mover.offered[assignment.serial] = file;
    return tell({group}, wire::encode(wire::SplitOffer{
                             assignment.serial, {.size = report.bytes, .stripe_bytes = 4 * kMiB}}));
  }
  mover.backlog_bytes += report.bytes;
  mover.data.push_back(
      {static_cast<double>(report.bytes) + kSecondsToStore * kBytesPerSecond, [=, this] {
         movers_[group].backlog_bytes -= report.bytes;
         store(group, file, report);
       }});
}

void Farm::write_part(GroupId group, const wire::CopyNames& assignment) {
  const Range range = assignment.part.value().range;
  const std::uint64_t file = SyntheticTree::number_in(assignment.names.at(0).text);
  require(range.offset % (4 * kMiB) == 0, "a part starts within a stripe");
  require(splits_.at(file).writers.emplace(range.offset, group).second, "a part is assigned twice");
  ++result_.parts;
  movers_[group].backlog_bytes += range.length;
  movers_[group].data.push_back(
      {static_cast<double>(range.length) + kSecondsToStore * kBytesPerSecond,
       [=, this, serial = assignment.serial] {
         movers_[group].backlog_bytes -= range.length;
         splits_.at(file).writers.erase(range.offset);
         splits_.at(file).bytes_stored += range.length;
         end_name(group, {serial, 0, Fate::over, Outcome::created});
       }});
}

void Farm::end_split(GroupId group, const wire::SplitOver& over) {
  const std::uint64_t file = movers_[group].offered.extract(over.assignment).mapped();
  const Split split = splits_.extract(file).mapped();
  require(split.writers.empty(), "a split file is over while a mover writes it");
  if (!over.filled)
    return end_name(group,
                    {over.assignment, 0, Fate::has_data, Outcome::needed, tree_.size_of(file)});
  require(!split.has_lost_writer, "a file is published that a lost mover has open");
  require(split.bytes_stored == tree_.size_of(file), "a file is published with parts missing");
  store(group, file,
        {over.assignment,
         0,
         Fate::over,
         Outcome::created,
         split.bytes_stored,
         {.needed = 1, .copied = 1}});
}

void Farm::store(GroupId group, std::uint64_t file, wire::EntryReport report) {
  require(!finished_[tree_.directory_of(file)], "a file is stored in a finished directory");
  stored_[file] = true;
  report.may_lead = true;
  end_name(group, std::move(report));
}

void Farm::end_name(GroupId group, wire::EntryReport report) {
  Mover& mover = movers_[group];
  const std::uint64_t serial = report.assignment;
  mover.unsent.entries.push_back(std::move(report));
  if (--mover.open_names.at(serial) > 0) return;
  mover.open_names.erase(serial);
  mover.unsent.assignments.push_back({serial});
}

void Farm::purge(GroupId group, const wire::PurgeDirectory& assignment) {
  Mover& mover = movers_[group];
  mover.unsent.assignments.push_back({assignment.serial});
  mover.kept_names[assignment.serial] += assignment.kept.size();
  if (assignment.more) return;
  const std::uint64_t directory = SyntheticTree::number_in(assignment.directory);
  require(mover.kept_names.extract(assignment.serial).mapped() ==
              tree_.files_in(directory).length + tree_.directories_in(directory).length,
          "a purge does not know every name once");
  purged_[directory] = true;
}

void Farm::finish(GroupId group, const wire::FinishDirectory& assignment) {
  const std::uint64_t directory = SyntheticTree::number_in(assignment.directory);
  const auto all_in = [](const std::vector<bool>& done, Range range) {
    for (std::uint64_t index = range.offset; index < range.end(); ++index) {
      if (!done[index]) return false;
    }
    return true;
  };
  require(purged_[directory] && all_in(stored_, tree_.files_in(directory)) &&
              all_in(finished_, tree_.directories_in(directory)),
          "a directory is finished before all that is in it");
  finished_[directory] = true;
  movers_[group].unsent.assignments.push_back({assignment.serial});
}

}  // namespace rdcp::sim
