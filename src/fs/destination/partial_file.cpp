#include "rdcp/fs/partial_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "rdcp/fs/data_time.hpp"
#include "rdcp/fs/durability.hpp"
#include "rdcp/fs/reach.hpp"

namespace rdcp::fs {
namespace {

// Past this many pieces, the rest of a partial file counts as one.
constexpr std::size_t kMostKeptRanges = 1024;

std::vector<Range> ranges_with_data(int fd, std::uint64_t size) {
  std::vector<Range> ranges;
  for (std::uint64_t next = 0; next < size;) {
    const off_t data = ::lseek(fd, static_cast<off_t>(next), SEEK_DATA);
    const std::uint64_t start =
        std::max(next, round_down(static_cast<std::uint64_t>(data), kBlockBytes));
    if (data < 0 || start >= size) break;
    const off_t hole = ::lseek(fd, data, SEEK_HOLE);
    next = hole <= data || ranges.size() == kMostKeptRanges
               ? size
               : std::min(size, round_up(static_cast<std::uint64_t>(hole), kBlockBytes));
    ranges.push_back({start, next - start});
  }
  return ranges;
}

}  // namespace

Error unless_fatal(Error error, std::string path) {
  error.path = std::move(path);
  if (error.number == ENOSPC || error.number == EDQUOT) {
    error.remedy = "free some space there; " + std::string(kRunAgain);
    error.status = Status::storage;
  }
  if (error.number == EIO) error.status = Status::storage;
  if (error.status == Status::storage) throw std::move(error);
  return error;
}

// This follows a failure, which is reported whether or not the time can be set.
void make_out_of_date(int directory, const std::string& name) {
  (void)::utimensat(directory, name.c_str(), nullptr, AT_SYMLINK_NOFOLLOW);
}

PartialFile::PartialFile(DirectoryFd directory, transfer::Incoming file, Metadata& metadata,
                         HiddenNames& hidden)
    : directory_(std::move(directory)),
      file_(std::move(file)),
      metadata_(metadata),
      hidden_(hidden) {
  const std::string& name = file_.entry.name;
  if (file_.prior.device) {
    fd_ = Fd(::openat(directory_->get(), name.c_str(), O_WRONLY | O_NOCTTY | O_CLOEXEC));
    if (!fd_) throw system_error(Status::partial, "cannot open");
    return;
  }
  settings_ = metadata.settings_for(file_.entry.attributes, wire::Kind::file);
  if (!settings_.mode && file_.prior.mode) {
    settings_.mode = allowed_mode(*file_.prior.mode, wire::Kind::file);
  }
  // With no mode to set later, the umask or a default ACL must have its say now. Otherwise the file
  // is private until it has its owner.
  const mode_t mode =
      settings_.mode ? S_IRUSR | S_IWUSR : file_.entry.attributes.mode & ACCESSPERMS;
  if (file_.prior.old_directory) {
    leftovers_ = hidden.leftovers_of(directory_->get(), {file_.directory, name});
  }
  if (metadata.options().inplace && open_in_place(mode)) return;
  std::string hidden_name = hidden.of(name);
  const auto create = [&] {
    fd_ = Fd(::openat(directory_->get(), hidden_name.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC,
                      mode));
  };
  create();
  // It can only be from a dead process that had this one's number.
  if (!fd_ && errno == EEXIST && ::unlinkat(directory_->get(), hidden_name.c_str(), 0) == 0)
    create();
  if (!fd_) throw system_error(Status::partial, "cannot create");
  hidden_name_ = std::move(hidden_name);
}

PartialFile::~PartialFile() {
  if (hidden_name_.empty()) return;
  // The copy has failed already, and says why. If this fails too, a later run finds the file.
  kept_ ? hidden_.give_up(directory(), file_.entry.name)
        : void(::unlinkat(directory(), hidden_name_.c_str(), 0));
}

// It is not emptied first, as it may be the source itself.
bool PartialFile::open_in_place(mode_t mode) {
  const char* name = file_.entry.name.c_str();
  const std::optional<Stat> old = look_up(directory(), name);
  if (old && !may_change_in_place(*old)) return false;
  holds_old_data_ = old && S_ISREG(old->st_mode);
  if (old && !holds_old_data_ && ::unlinkat(directory(), name, 0) != 0) {
    throw system_error(Status::partial, "cannot replace");
  }
  const auto open = [&] {
    fd_ = Fd(::openat(
        directory(), name,
        O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC | (holds_old_data_ ? 0 : O_CREAT | O_EXCL),
        mode));
  };
  open();
  // As in rsync, the user's own read-only file is made writable for the moment.
  if (!fd_ && errno == EACCES && holds_old_data_ && old->st_uid == ::geteuid()) {
    const mode_t kept = allowed_mode(old->st_mode & ALLPERMS, wire::Kind::file);
    apply({.mode = kept | S_IWUSR}, {directory(), name});
    open();
    if (fd_) apply({.mode = kept}, {fd()});
  }
  if (!fd_ || ::fcntl(fd(), F_SETFL, 0) != 0) throw system_error(Status::partial, "cannot open");
  if (is_confined() && !may_change_in_place(cached_status_of(fd()))) {
    throw Error(Status::partial, "cannot write").because("another file has just taken its name");
  }
  return true;
}

Zeros PartialFile::zeros() const {
  if (!metadata_.options().sparse || file_.prior.device) return Zeros::written;
  return holds_old_data_ ? Zeros::punched : Zeros::skipped;
}

void PartialFile::append(ByteView data) {
  const DataTime time;
  const std::uint64_t offset = std::exchange(*appended_, *appended_ + data.size());
  file_.prior.device ? write_in_order(fd(), data) : write_at(fd(), offset, data, zeros());
}

void PartialFile::start_sync() {
  const DataTime time;
  start_write_back(fd(), {});
}

std::vector<Range> PartialFile::adopt() {
  if (hidden_name_.empty()) return {};
  const bool adopted = std::any_of(leftovers_.begin(), leftovers_.end(),
                                   [&](const std::string& name) { return take_over(name); });
  (void)::flock(fd(), LOCK_EX | LOCK_NB);  // tells other hosts that it is in use, where it can
  return adopted ? ranges_with_data(fd(), file_.entry.size) : std::vector<Range>();
}

bool PartialFile::take_over(const std::string& leftover) {
  const std::optional<Stat> seen = look_up(directory(), leftover.c_str());
  if (!seen || !S_ISREG(seen->st_mode) || seen->st_uid != ::geteuid() || seen->st_nlink != 1) {
    return false;
  }
  Fd old(::openat(directory(), leftover.c_str(), O_RDWR | O_NOFOLLOW | O_CLOEXEC));
  const std::optional<Stat> opened = old ? look_up(old.get(), "") : std::nullopt;
  const std::optional<Stat> fresh = look_up(fd(), "");
  if (!opened || !fresh || !same_inode(*seen, *opened) ||
      ::renameat(directory(), leftover.c_str(), directory(), hidden_name_.c_str()) != 0) {
    return false;
  }
  if (!settings_.mode) settings_.mode = fresh->st_mode & ALLPERMS;
  fd_ = std::move(old);
  holds_old_data_ = true;
  keep();
  return true;
}

void PartialFile::set_length(std::uint64_t length) {
  if (::ftruncate(fd(), static_cast<off_t>(length)) != 0) {
    throw system_error(Status::storage, "cannot make room for");
  }
}

bool PartialFile::reserve(bool allocate) {
  appended_.reset();
  if (file_.prior.device) return false;
  const std::uint64_t size = file_.entry.size;
  const bool dense = allocate && zeros() == Zeros::written;
  const bool reserved = dense && ::fallocate(fd(), 0, 0, static_cast<off_t>(size)) == 0;
  if (dense && !reserved && !is_unsupported(errno)) {
    throw system_error(Status::storage, "cannot make room for");
  }
  if (!reserved || holds_old_data_) set_length(size);
  return reserved;
}

std::optional<Error> PartialFile::finish(bool sync) {
  if (appended_ && !file_.prior.device && (holds_old_data_ || zeros() != Zeros::written)) {
    set_length(*appended_);
  }
  std::optional<Error> attribute_problem;
  try {
    if (!file_.prior.device) {
      Settings settings = metadata_.lacking(settings_, cached_status_of(fd()), {fd()});
      settings.mtime = settings_.mtime;  // even if it is close to now
      apply(settings, {fd()});
    }
  } catch (Error& error) {
    // NFS writes the data out before it sets an attribute, and reports a failure of that here.
    attribute_problem = unless_fatal(std::move(error), path());
  }
  try {
    if (const DataTime time; sync) sync_file(fd());
    if (const int error = fd_.close(); error != 0) {
      throw Error(Status::storage, "cannot write").because(error);
    }
  } catch (const Error&) {
    if (!is_hidden() && !file_.prior.device) make_out_of_date(directory(), file_.entry.name);
    throw;
  }
  for (const std::string& name : leftovers_) remove_hidden(directory(), name.c_str());
  return attribute_problem;
}

void PartialFile::publish() {
  if (is_hidden()) hidden_.publish(directory(), file_);
  hidden_name_.clear();
}

void PartialFile::hand_over() {
  hidden_.hold(file_);
  hidden_name_.clear();
}

void PartialFile::remove() {
  if (!hidden_name_.empty()) remove_hidden(directory(), std::exchange(hidden_name_, {}).c_str());
}

}  // namespace rdcp::fs
