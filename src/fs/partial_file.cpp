#include "rdcp/fs/partial_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "rdcp/transfer/rules.hpp"

namespace rdcp::fs {

Error unless_fatal(Error error, std::string path) {
  error.path = std::move(path);
  if (error.number == ENOSPC || error.number == EDQUOT) {
    error.remedy = "free some space there, then run the same command again";
    error.status = Status::storage;
  }
  if (error.number == EIO) error.status = Status::storage;
  if (error.status == Status::storage) throw std::move(error);
  return error;
}

PartialFile::PartialFile(DirectoryFd directory, transfer::IncomingFile file, Metadata& metadata,
                         std::uint32_t run)
    : directory_(std::move(directory)), file_(std::move(file)) {
  if (file_.prior.device) {
    fd_ =
        Fd(::openat(directory_->get(), file_.entry.name.c_str(), O_WRONLY | O_NOCTTY | O_CLOEXEC));
    if (!fd_) throw system_error(Status::partial, "cannot open");
    return;
  }
  settings_ = metadata.settings_for(file_.entry.attributes, wire::Kind::file);
  if (!settings_.mode) settings_.mode = file_.prior.mode;
  // With no mode to set later, the umask or a default ACL must have its say now. Otherwise the file
  // is private until it has its owner.
  const mode_t mode =
      settings_.mode ? S_IRUSR | S_IWUSR : file_.entry.attributes.mode & ACCESSPERMS;
  std::string name = transfer::partial_name(file_.entry.name, run);
  fd_ = Fd(::openat(directory_->get(), name.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  if (!fd_) throw system_error(Status::partial, "cannot create");
  hidden_name_ = std::move(name);
}

void PartialFile::write(ByteView data) {
  while (!data.empty()) {
    const ssize_t wrote = ::write(fd(), data.data(), data.size());
    if (wrote < 0 && errno == EINTR) continue;
    if (wrote < 0) throw system_error(Status::storage, "cannot write");
    data = data.subspan(static_cast<std::size_t>(wrote));
  }
}

bool PartialFile::reserve() {
  if (file_.prior.device) return false;
  const auto size = static_cast<off_t>(file_.entry.size);
  if (::fallocate(fd(), 0, 0, size) == 0) return true;
  if (errno == ENOSPC || errno == EDQUOT || errno == EFBIG || ::ftruncate(fd(), size) != 0) {
    throw system_error(Status::storage, "cannot make room for");
  }
  return false;
}

void PartialFile::start_sync() { (void)::sync_file_range(fd(), 0, 0, SYNC_FILE_RANGE_WRITE); }

void PartialFile::commit(bool sync) {
  std::optional<Error> attribute_problem;
  try {
    Stat status{};
    if (::fstat(fd(), &status) != 0) throw system_error(Status::storage, "cannot examine");
    Settings settings = settings_.missing_from(status);
    settings.mtime = settings_.mtime;  // even if it is close to now
    apply(settings, fd());
  } catch (Error& error) {
    // NFS writes the data out before it sets an attribute, and reports a failure of that here.
    attribute_problem = unless_fatal(std::move(error), path());
  }
  // EINVAL: this file system, or device, has no such thing as a sync.
  if (sync && ::fsync(fd()) != 0 && errno != EINVAL) {
    throw system_error(Status::storage, "cannot sync");
  }
  if (const int error = fd_.close(); error != 0) {
    throw Error(Status::storage, "cannot write").because(error);
  }
  if (!hidden_name_.empty() &&
      ::renameat(directory(), hidden_name_.c_str(), directory(), file_.entry.name.c_str()) != 0) {
    throw system_error(Status::partial, "cannot rename the finished copy to");
  }
  hidden_name_.clear();
  if (attribute_problem) throw std::move(*attribute_problem);
}

void PartialFile::remove() {
  if (!hidden_name_.empty()) (void)::unlinkat(directory(), hidden_name_.c_str(), 0);
  hidden_name_.clear();
}

}  // namespace rdcp::fs
