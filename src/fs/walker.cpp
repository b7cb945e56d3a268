#include "rdcp/fs/walker.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "rdcp/transfer/rules.hpp"

namespace rdcp::fs {
namespace {

using transfer::PlacePtr;
using Stream = Handle<DIR, closedir>;

// A failure to look at something that a listing had shown.
Error vanished_if_missing(Error error) {
  if (error.number != ENOENT) return error;
  return Error(Status::vanished, "file has vanished:").on(std::move(error.path));
}

Stream open_stream(int directory, const char* name) {
  Fd fd(::openat(directory, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  Stream stream(fd ? ::fdopendir(fd.get()) : nullptr);
  if (!stream) throw system_error(Status::partial, "cannot list");
  fd.release();
  return stream;
}

// Null at the end.
const char* next_name(DIR* stream) {
  for (;;) {
    errno = 0;
    const dirent* item = ::readdir(stream);
    if (item == nullptr && errno != 0) throw system_error(Status::partial, "cannot list");
    if (item == nullptr) return nullptr;
    const std::string_view name = item->d_name;
    if (name != "." && name != ".." && !transfer::is_partial_name(name)) return item->d_name;
  }
}

bool is_empty_directory(const std::string& path) {
  try {
    return next_name(open_stream(AT_FDCWD, path.c_str()).get()) == nullptr;
  } catch (const Error&) {
    return false;  // the walk will meet this again, and report it
  }
}

std::string read_link(int directory, const char* name) {
  std::array<char, wire::kMaxTargetBytes + 1> target{};
  const ssize_t length = ::readlinkat(directory, name, target.data(), target.size());
  if (length == static_cast<ssize_t>(target.size())) errno = ENAMETOOLONG;
  if (length < 0 || length == static_cast<ssize_t>(target.size())) {
    throw system_error(Status::partial, "cannot read link");
  }
  return {target.data(), static_cast<std::size_t>(length)};
}

}  // namespace

struct Walker::Name {
  std::string text;
  std::vector<PlacePtr> holders;  // the source directories that have it, in the user's order
};

// One directory is read as it is needed. A union must be read whole, to find the names in common.
class Walker::Listing final : public transfer::Cursor {
 public:
  explicit Listing(std::uint32_t depth) : depth_(depth) {}

  void add_contents(PlacePtr directory) { unread_.push_back(std::move(directory)); }
  void add_name(const std::string& name, PlacePtr directory) {
    // Directories that came earlier on the command line must be read first, to stay earlier.
    unread_.push_back(std::move(directory));
    only_.resize(unread_.size());
    only_.back() = name;
  }

  std::vector<Name> take(DirectoryCache& directories, const Progress& progress,
                         transfer::Page& page) {
    const std::lock_guard lock(mutex_);
    const bool streaming = unread_.size() == 1;
    while (next_ < unread_.size() && (!streaming || names_.size() < wire::kPageEntries)) {
      progress(unread_[next_], {});
      try {
        read_one(directories);
      } catch (Error& error) {
        page.problems.push_back(
            vanished_if_missing(std::move(error).on(full_path(*unread_[next_]))));
        finish_one();
      }
    }
    std::vector<Name> taken;
    while (!names_.empty() && taken.size() < wire::kPageEntries) {
      auto node = names_.extract(names_.begin());
      taken.push_back({std::move(node.key()), std::move(node.mapped())});
    }
    page.more = next_ < unread_.size() || !names_.empty();
    return taken;
  }

  std::uint32_t depth() const { return depth_; }
  bool names(const std::string& name) const {
    return std::find(only_.begin(), only_.end(), name) != only_.end();
  }

 private:
  void read_one(DirectoryCache& directories) {
    const PlacePtr& directory = unread_[next_];
    if (next_ < only_.size() && !only_[next_].empty()) {
      names_[only_[next_]].push_back(directory);
      return finish_one();
    }
    if (!stream_) stream_ = open_stream(directories.open(directory)->get(), ".");
    const char* name = next_name(stream_.get());
    if (name == nullptr) return finish_one();
    names_[name].push_back(directory);
  }

  void finish_one() {
    stream_.reset();
    ++next_;
  }

  const std::uint32_t depth_;
  std::mutex mutex_;
  std::vector<PlacePtr> unread_;
  std::vector<std::string> only_;  // for each of those, the one name that is meant, if not all
  std::size_t next_ = 0;
  Stream stream_;
  std::map<std::string, std::vector<PlacePtr>> names_;
};

Walker::Start Walker::start(const std::vector<std::string>& sources) {
  using Shape = wire::Begin::Shape;
  const auto top = std::make_shared<Listing>(0);
  Start start{{}, top, {}};
  std::map<std::string, PlacePtr> places;  // so that siblings share a descriptor
  std::size_t skipped = 0;

  for (const std::string& source : sources) {
    const transfer::Operand operand(source);
    PlacePtr& place = places[operand.directory];
    if (!place) place = transfer::make_place(nullptr, operand.directory);
    progress_(place, operand.name);
    Stat status{};
    if (::lstat(source.c_str(), &status) != 0) {
      start.problems.push_back(system_error(Status::partial, "cannot find source").on(source));
      continue;
    }
    const bool directory = S_ISDIR(status.st_mode);
    if (directory && !metadata_.options().recursive) {
      start.problems.push_back(Error(Status::ok, "skipping directory").on(source));
      ++skipped;
      continue;
    }
    if (operand.name.empty()) {
      top->add_contents(place);
      if (!start.begin.top) start.begin.top = metadata_.describe(status);
    } else {
      top->add_name(operand.name, place);
    }
    const bool alone = start.begin.shape == Shape::nothing && !operand.name.empty();
    start.begin.shape = !alone                       ? Shape::many
                        : !directory                 ? Shape::one_file
                        : is_empty_directory(source) ? Shape::one_empty_directory
                                                     : Shape::many;
  }
  if (skipped == sources.size()) {
    start.problems.push_back(Error(Status::partial, "nothing was copied")
                                 .because("every source is a directory")
                                 .hint("add -a, or -r, to copy directories"));
  }
  return start;
}

transfer::Page Walker::list(transfer::Cursor& cursor, const wire::Identity& destination) {
  auto& listing = static_cast<Listing&>(cursor);
  transfer::Page page;
  for (const Name& name : listing.take(directories_, progress_, page))
    look_at(name, listing, destination, page);
  return page;
}

void Walker::look_at(const Name& name, const Listing& listing, const wire::Identity& destination,
                     transfer::Page& page) {
  std::optional<transfer::Found> found;
  std::shared_ptr<Listing> contents;
  const char* text = name.text.c_str();
  for (const PlacePtr& holder : name.holders) {
    progress_(holder, name.text);
    try {
      const DirectoryFd directory = directories_.open(holder);
      Stat status{};
      if (::fstatat(directory->get(), text, &status, AT_SYMLINK_NOFOLLOW) != 0) {
        throw system_error(Status::partial, "cannot examine");
      }
      if (name.text.size() > wire::kMaxNameBytes) {
        throw Error(Status::partial, "cannot copy").because("its name is longer than 255 bytes");
      }
      const wire::Kind kind = kind_of(status);
      if (kind == wire::Kind::directory) {
        if (status.st_ino == destination.inode &&
            same_identity(identity_of(directory->get(), text), destination)) {
          // To leave out a directory that the user named is to fail.
          throw Error(listing.names(name.text) ? Status::partial : Status::ok, "leaving out")
              .because("it is the destination");
        }
        if (listing.depth() == wire::kMaxDepth) {
          throw Error(Status::partial, "cannot copy").because("it is over 4096 directories deep");
        }
        if (!contents) {
          contents = std::make_shared<Listing>(listing.depth() + 1);
          found.reset();
        }
        contents->add_contents(transfer::make_place(holder, name.text));
      }
      if (found) continue;
      wire::Entry entry{
          name.text, kind, 0, metadata_.describe(status), {}, device_number_of(status)};
      if (kind == wire::Kind::file) entry.size = static_cast<std::uint64_t>(status.st_size);
      if (kind == wire::Kind::link) entry.target = read_link(directory->get(), text);
      found = {std::move(entry), holder, stamp_of(status), contents};
    } catch (Error& error) {
      error.path = full_path(*holder, text);
      page.problems.push_back(vanished_if_missing(error));
    }
  }
  if (found) page.found.push_back(std::move(*found));
}

}  // namespace rdcp::fs
