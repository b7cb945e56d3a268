#include "rdcp/config/key_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/crypto.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "rdcp/base/fd.hpp"
#include "rdcp/base/values.hpp"
#include "small_file.hpp"

namespace rdcp::config {
namespace {

crypto::Key decode_key(SmallFile file) {
  constexpr const char* kBlank = " \t\r\n";
  std::string& text = file.text;
  text.erase(0, text.find_first_not_of(kBlank));
  text.erase(text.find_last_not_of(kBlank) + 1);
  crypto::Key key{};
  std::size_t length = 0;
  const bool decoded = OPENSSL_hexstr2buf_ex(key.data(), key.size(), &length, text.c_str(), 0) == 1;
  OPENSSL_cleanse(text.data(), text.capacity());
  if (!decoded || length != key.size()) {
    throw bad_value("it does not hold 64 hexadecimal digits").hint("rdcpd --new-key makes one");
  }
  if ((file.mode & (S_IRWXG | S_IRWXO)) != 0) {
    throw bad_value(fmt::format("others have access to it, by its mode {:04o}", file.mode))
        .hint("chmod 600; if they may have read it, make a new key");
  }
  return key;
}

}  // namespace

crypto::Key read_key_file(const std::string& path) {
  try {
    return decode_key(read_small_file(path, kKiB));
  } catch (Error& error) {
    error.status = Status::start;
    error.operation = "cannot use the key";
    throw std::move(error).on(path);
  }
}

void create_key_file(const std::string& path) {
  std::error_code told_by_open;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), told_by_open);
  crypto::Key key{};
  crypto::fill_random(key);
  const std::string text = fmt::format("{:02x}\n", fmt::join(key, ""));

  const Fd fd(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (!fd) throw system_error(Status::storage, "cannot create the key").on(path);
  errno = ENOSPC;  // which is what a short write means
  if (::write(fd.get(), text.data(), text.size()) != std::ssize(text) || ::fsync(fd.get()) != 0) {
    Error error = system_error(Status::storage, "cannot write the key").on(path);
    (void)::unlink(path.c_str());
    throw std::move(error);
  }
}

}  // namespace rdcp::config
