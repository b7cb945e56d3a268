#include "rdcp/fs/destination.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "rdcp/crypto/keys.hpp"
#include "rdcp/transfer/rules.hpp"

namespace rdcp::fs {
namespace {

using transfer::Finding;
using Outcome = Finding::Outcome;
using wire::Kind;

bool links_to(int directory, const char* name, const std::string& target) {
  std::string current(target.size() + 1, '\0');
  const ssize_t length = ::readlinkat(directory, name, current.data(), current.size());
  return length == static_cast<ssize_t>(target.size()) && current.starts_with(target);
}

bool is_device(int directory, const char* name) {
  Stat status{};
  return ::fstatat(directory, name, &status, 0) == 0 &&
         (S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode));
}

// As in rsync, only an empty directory gives way.
void remove_directory(int parent, const char* name) {
  if (::unlinkat(parent, name, AT_REMOVEDIR) != 0) {
    throw system_error(Status::partial, "cannot replace directory");
  }
}

}  // namespace

// An entry, and what has its name now.
struct Destination::Spot {
  int directory;
  const char* name;
  const wire::Entry& entry;
  bool by_user;
  std::optional<Stat> old;

  bool holds(Kind kind) const { return old && kind_of(*old) == kind; }
};

Destination::Destination(DirectoryCache& directories, Metadata& metadata, std::size_t sync_batch)
    : directories_(directories), metadata_(metadata), sync_batch_(sync_batch) {
  crypto::fill_random({reinterpret_cast<std::uint8_t*>(&run_), sizeof run_});
}

transfer::Prepared Destination::prepare(const std::string& path, const wire::Begin& begin) {
  using Shape = wire::Begin::Shape;
  const transfer::Operand operand(path);
  transfer::Prepared prepared{transfer::make_place(nullptr, path)};
  Stat status{};
  const bool exists = ::stat(path.c_str(), &status) == 0;
  if (!exists && errno != ENOENT) {
    throw system_error(Status::selection, "cannot examine destination").on(path);
  }

  try {
    if (exists && S_ISDIR(status.st_mode)) {
      prepared.finding = enter(AT_FDCWD, (path + "/.").c_str(), status, begin.top);
    } else if (exists &&
               (begin.shape == Shape::many || begin.shape == Shape::one_empty_directory)) {
      throw Error(Status::selection, "cannot copy a directory, or several files, onto")
          .because("it is not a directory");
    } else if (begin.shape == Shape::many || operand.name.empty()) {
      prepared.finding =
          make_directory(AT_FDCWD, path.c_str(), begin.top ? begin.top->mode : mode_t{ACCESSPERMS});
    } else {
      prepared.top = transfer::make_place(nullptr, operand.directory);
      prepared.rename = operand.name;
    }
    const DirectoryFd top = directories_.open(prepared.top);
    if (prepared.rename.empty()) prepared.identity = identity_of(top->get(), "");
    return prepared;
  } catch (Error& error) {
    // The statuses are rsync's: 11 if the directory cannot be made, 3 if it cannot be entered.
    const bool making = error.path.empty() && !exists;
    error.status = making ? Status::storage : Status::selection;
    if (error.path.empty()) error.path = path;
    if (error.number == ENOENT) error.remedy = "create the directories above it first";
    throw;
  }
}

Finding Destination::examine(const transfer::Examination& page, const wire::Entry& entry) {
  const auto path = [&] { return full_path(*page.directory, entry.name); };
  const bool device = entry.kind == Kind::char_device || entry.kind == Kind::block_device;
  if (!transfer::is_copied(entry.kind, metadata_.options()) || (device && !metadata_.is_root())) {
    return {Outcome::ignored, {}, Error(Status::ok, "skipping non-regular file").on(path())};
  }
  if (page.empty && entry.kind == Kind::file) return {Outcome::needed};
  try {
    const DirectoryFd directory = directories_.open(page.directory);
    Spot spot{directory->get(), entry.name.c_str(), entry, page.by_user, {}};
    if (!page.empty) {
      Stat status{};
      if (::fstatat(spot.directory, spot.name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
        spot.old = status;
      } else if (errno != ENOENT) {
        throw system_error(Status::partial, "cannot examine");
      }
    }
    if (entry.kind == Kind::file) return examine_file(spot);
    return entry.kind == Kind::directory ? examine_directory(spot) : examine_other(spot);
  } catch (Error& error) {
    return {Outcome::failed, {}, unless_fatal(std::move(error), path())};
  }
}

Finding Destination::examine_file(const Spot& spot) {
  if (!spot.old) return {Outcome::needed};
  if (spot.holds(Kind::file)) {
    if (static_cast<std::uint64_t>(spot.old->st_size) == spot.entry.size &&
        transfer::same_time(mtime_of(*spot.old), spot.entry.attributes.mtime)) {
      return update(spot);
    }
    return {Outcome::needed, {.exists = true, .mode = spot.old->st_mode & ALLPERMS}};
  }
  if (spot.holds(Kind::directory)) remove_directory(spot.directory, spot.name);
  return {Outcome::needed,
          {.exists = true, .device = spot.by_user && is_device(spot.directory, spot.name)}};
}

Finding Destination::update(const Spot& spot) {
  const Settings missing =
      metadata_.settings_for(spot.entry.attributes, spot.entry.kind).missing_from(*spot.old);
  if (missing.empty()) return {Outcome::unchanged};
  apply(missing, spot.directory, spot.name);
  return {Outcome::attributes};
}

Finding Destination::examine_directory(const Spot& spot) {
  if (spot.holds(Kind::directory)) {
    return enter(spot.directory, spot.name, *spot.old, spot.entry.attributes);
  }
  if (spot.old && ::unlinkat(spot.directory, spot.name, 0) != 0 && errno != ENOENT) {
    throw system_error(Status::partial, "cannot make way for directory");
  }
  return make_directory(spot.directory, spot.name, spot.entry.attributes.mode);
}

// A directory that is part of the copy is kept writable until it is finished.
Finding Destination::enter(int parent, const char* name, const Stat& status,
                           const std::optional<wire::Attributes>& attributes) {
  Finding finding;
  if (!attributes) return finding;
  if (!metadata_.settings_for(*attributes, Kind::directory).missing_from(status).empty()) {
    finding.outcome = Outcome::attributes;
  }
  const mode_t mode = status.st_mode & ALLPERMS;
  if (!metadata_.is_root() && (mode & S_IRWXU) != S_IRWXU && status.st_uid == ::geteuid()) {
    apply({.mode = mode | S_IRWXU}, parent, name);
    finding.prior.mode = mode;
  }
  return finding;
}

Finding Destination::make_directory(int parent, const char* name, mode_t mode) {
  Finding finding{Outcome::created};
  const bool made = ::mkdirat(parent, name, (mode & ACCESSPERMS) | S_IRWXU) == 0;
  if (made && (mode & S_IRWXU) == S_IRWXU) return finding;

  Error refusal = system_error(Status::partial, "cannot create directory");
  Stat status{};
  if (::fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISDIR(status.st_mode)) {
    throw std::move(refusal);
  }
  if (!made) finding.outcome = Outcome::attributes;  // another run got there first
  if (made) finding.prior.mode = status.st_mode & ALLPERMS & (mode | ~mode_t{S_IRWXU});
  return finding;
}

// Links, devices, FIFOs and sockets. Like a file, each is made under a hidden name.
Finding Destination::examine_other(const Spot& spot) {
  const wire::Entry& entry = spot.entry;
  if (spot.holds(entry.kind) &&
      (entry.kind == Kind::link ? links_to(spot.directory, spot.name, entry.target)
                                : device_number_of(*spot.old) == entry.device)) {
    return update(spot);
  }
  if (spot.by_user && spot.old && !spot.holds(Kind::link) && is_device(spot.directory, spot.name)) {
    throw Error(Status::partial, "cannot replace device").because("the source is no regular file");
  }
  const std::string hidden = transfer::partial_name(entry.name, run_);
  const mode_t mode = type_bits_of(entry.kind) | (entry.attributes.mode & ACCESSPERMS);
  if ((entry.kind == Kind::link ? ::symlinkat(entry.target.c_str(), spot.directory, hidden.c_str())
                                : ::mknodat(spot.directory, hidden.c_str(), mode,
                                            native_device_number(entry.device))) != 0) {
    throw system_error(Status::partial, "cannot create");
  }
  try {
    if (spot.holds(Kind::directory)) remove_directory(spot.directory, spot.name);
    if (::renameat(spot.directory, hidden.c_str(), spot.directory, spot.name) != 0) {
      throw system_error(Status::partial, "cannot rename the finished copy to");
    }
  } catch (const Error&) {
    (void)::unlinkat(spot.directory, hidden.c_str(), 0);
    throw;
  }
  apply(metadata_.settings_for(entry.attributes, entry.kind), spot.directory, spot.name);
  return {Outcome::created};
}

std::unique_ptr<PartialFile> Destination::create(const transfer::IncomingFile& file) {
  return std::make_unique<PartialFile>(directories_.open(file.directory), file, metadata_, run_);
}

std::vector<transfer::Stored> Destination::store(const std::vector<transfer::PackedFile>& files,
                                                 const Progress& progress) {
  std::vector<transfer::Stored> results;
  const auto attempt = [&](const transfer::IncomingFile& file, const auto& step) {
    progress(file.directory, file.entry.name);
    try {
      if (step()) results.push_back({file.number, {}});
    } catch (Error& error) {
      const std::string path = full_path(*file.directory, file.entry.name);
      results.push_back({file.number, unless_fatal(std::move(error), path)});
    }
  };

  // A file that replaces another must be on the disk before its name is. Several are written out
  // together, so that they share the wait.
  std::vector<std::unique_ptr<PartialFile>> replacing;
  const auto commit_replacing = [&] {
    for (const auto& partial : std::exchange(replacing, {})) {
      attempt(partial->file(), [&] { return partial->commit(true), true; });
    }
  };
  for (const transfer::PackedFile& packed : files) {
    attempt(packed.file, [&] {
      std::unique_ptr<PartialFile> partial = create(packed.file);
      partial->write(packed.data);
      if (!packed.file.prior.exists) return partial->commit(false), true;
      partial->start_sync();
      replacing.push_back(std::move(partial));
      return false;
    });
    if (replacing.size() >= sync_batch_) commit_replacing();
  }
  commit_replacing();
  return results;
}

transfer::Stored Destination::finish(const transfer::FinishedDirectory& directory) {
  try {
    Settings settings;
    if (directory.attributes) {
      settings = metadata_.settings_for(*directory.attributes, Kind::directory);
    }
    if (!settings.mode) settings.mode = directory.mode;
    const DirectoryFd fd = directories_.open(directory.place);
    Stat status{};
    if (::fstat(fd->get(), &status) != 0) throw system_error(Status::partial, "cannot examine");
    Settings missing = settings.missing_from(status);
    if (settings.mtime != mtime_of(status)) missing.mtime = settings.mtime;
    apply(missing, fd->get(), ".");
    return {directory.number, {}};
  } catch (Error& error) {
    return {directory.number, unless_fatal(std::move(error), full_path(*directory.place))};
  }
}

}  // namespace rdcp::fs
