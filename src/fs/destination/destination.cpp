#include "rdcp/fs/destination.hpp"

#include <fcntl.h>
#include <unistd.h>

namespace rdcp::fs {
namespace {

// The disk is given such a file at once, so that it works during the copy and not after it. Smaller
// ones are cheaper to leave to the kernel, which merges their writes.
constexpr std::size_t kEarlyWriteBackBytes = 32 * kKiB;

}  // namespace

Destination::Destination(DirectoryCache& directories, Metadata& metadata,
                         const transfer::Filter& filter, Witness witness, std::size_t sync_batch,
                         std::pmr::memory_resource* tables)
    : directories_(directories),
      metadata_(metadata),
      witness_(std::move(witness)),
      sync_batch_(sync_batch),
      hidden_(directories, metadata.options(), tables),
      remover_(directories, metadata.options(), filter, hidden_, witness_),
      examiner_(directories, metadata, hidden_, remover_) {}

std::unique_ptr<PartialFile> Destination::create(const transfer::Incoming& file) {
  return std::make_unique<PartialFile>(directories_.open(file.directory), file, metadata_, hidden_);
}

std::vector<transfer::Stored> Destination::store(const std::vector<transfer::PackedFile>& files) {
  std::vector<transfer::Stored> results;
  const auto attempt = [&](const transfer::Incoming& file, const auto& step) {
    witness_.progress(file.directory, file.entry.name);
    try {
      if (step()) results.push_back({file.number, {}});
    } catch (Error& error) {
      const std::string path = full_path(*file.directory, file.entry.name);
      results.push_back({file.number, unless_fatal(std::move(error), path)});
    }
  };

  // A file that replaces another must be on the disk before its name is. Several are written out
  // together, so that they share the wait.
  const wire::CopyOptions& options = metadata_.options();
  std::vector<std::unique_ptr<PartialFile>> syncing;
  const auto commit_syncing = [&] {
    for (const auto& partial : std::exchange(syncing, {})) {
      attempt(partial->file(), [&] { return partial->commit(true), true; });
    }
  };
  for (const transfer::PackedFile& packed : files) {
    attempt(packed.file, [&] {
      std::unique_ptr<PartialFile> partial = create(packed.file);
      partial->append(packed.data);
      // A sparse file has its length before it has its data, so a rerun would not notice a loss.
      const bool holes = options.sparse && has_zero_block(packed.data);
      if (!packed.file.prior.exists && !options.syncs() && !options.verify && !holes) {
        if (packed.data.size() >= kEarlyWriteBackBytes) partial->start_sync();
        return partial->commit(false), true;
      }
      partial->start_sync();
      syncing.push_back(std::move(partial));
      return false;
    });
    if (syncing.size() >= sync_batch_) commit_syncing();
  }
  commit_syncing();
  return results;
}

transfer::Stored Destination::finish(const transfer::FinishedDirectory& directory) {
  if (metadata_.options().dry_run) return {directory.number, {}};
  try {
    const DirectoryFd fd = directories_.open(directory.place);
    // Other shards may still be writing in it, or have partial files there to take up.
    const bool shared = metadata_.options().shard.has_value();
    if (directory.sweep && !shared) hidden_.sweep(fd->get(), directory.place);
    if (metadata_.options().fsync) sync_directory(fd->get());
    if (shared) return {directory.number, {}};

    const Node node{fd->get(), "."};
    const Stat status = status_of(fd->get());
    Settings settings{.mode = directory.mode};
    if (directory.attributes) {
      Settings wanted = metadata_.settings_for(*directory.attributes, wire::Kind::directory);
      if (!wanted.mode) wanted.mode = directory.mode;
      settings = metadata_.lacking(wanted, status, node);
      if (wanted.mtime != mtime_of(status)) settings.mtime = wanted.mtime;
    }
    apply(settings, node);
    return {directory.number, {}};
  } catch (Error& error) {
    return {directory.number, unless_fatal(std::move(error), full_path(*directory.place))};
  }
}

std::string Destination::secure(const transfer::PlacePtr& directory,
                                std::optional<wire::Number> marker) {
  for (transfer::PlacePtr place = directory; place; place = place->parent) {
    witness_.progress(place, {});
    sync_directory(directories_.open(place)->get());
  }
  if (!marker) return {};
  // No file's name has a slash, so this is the hidden name of none.
  std::string name = hidden_.of('/' + std::to_string(*marker));
  if (!Fd(::openat(directories_.open(directory)->get(), name.c_str(),
                   O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0))) {
    throw system_error(Status::partial, "keeping the sources, as nothing can be written in");
  }
  return name;
}

void Destination::unmark(const transfer::Location& marker) {
  remove_hidden(directories_.open(marker.directory)->get(), marker.name.c_str());
}

bool Destination::conclude(bool may_delete) {
  const std::vector<Error> problems = hidden_.publish_delayed(witness_.progress);
  for (const Error& problem : problems) witness_.problem(problem);
  if (may_delete) remover_.delete_postponed();
  return problems.empty();
}

}  // namespace rdcp::fs
