#include "small_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "rdcp/base/fd.hpp"
#include "rdcp/base/text.hpp"
#include "rdcp/base/values.hpp"

namespace rdcp::config {

SmallFile read_small_file(const std::string& path, std::size_t most_bytes) {
  const Fd fd(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  struct stat status {};
  if (!fd || ::fstat(fd.get(), &status) != 0) throw system_error(Status::usage, "");
  if (!S_ISREG(status.st_mode)) throw bad_value("it is not a regular file");
  const auto size = static_cast<std::size_t>(status.st_size);
  if (size > most_bytes) throw bad_value("it is longer than " + format_bytes(most_bytes));

  SmallFile file{std::string(size, '\0'), status.st_mode & ALLPERMS};
  const ssize_t got = ::read(fd.get(), file.text.data(), size);
  if (got < 0) throw system_error(Status::usage, "");
  if (got != status.st_size) throw bad_value("it changed while it was read");
  if (file.text.find('\0') != std::string::npos) {
    throw bad_value("it has NUL bytes").hint("if it is in UTF-16, save it as UTF-8");
  }
  if (file.text.starts_with("\xef\xbb\xbf")) file.text.erase(0, 3);
  return file;
}

}  // namespace rdcp::config
