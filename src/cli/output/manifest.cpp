#include "manifest.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <charconv>
#include <filesystem>

#include "rdcp/fs/reach.hpp"
#include "rdcp/transfer/request.hpp"

namespace rdcp::cli {
namespace {

// sha256sum marks a line whose name has escapes by a backslash in front.
std::string line_for(const wire::FileSum& file) {
  std::string name = file.path == "-" ? "./" : "";
  bool escaped = false;
  for (const char byte : file.path) {
    const std::size_t special = std::string_view("\\\n\r").find(byte);
    escaped = escaped || special != std::string_view::npos;
    name +=
        special == std::string_view::npos ? std::string{byte} : std::string{'\\', "\\nr"[special]};
  }
  return fmt::format("{}{:02x}  {}\n", escaped ? "\\" : "", fmt::join(file.sum, ""), name);
}

// The descriptor of this process that a path such as /dev/fd/3 stands for.
std::optional<int> descriptor_named(const std::filesystem::path& path) {
  if (path == "/dev/stdin") return STDIN_FILENO;
  if (path == "/dev/stdout") return STDOUT_FILENO;
  if (path == "/dev/stderr") return STDERR_FILENO;
  if (path.parent_path() != "/dev/fd" && path.parent_path() != "/proc/self/fd") return std::nullopt;
  const std::string name = path.filename();
  const char* end = name.data() + name.size();
  int fd = -1;
  return std::from_chars(name.data(), end, fd).ptr == end ? fd : -1;
}

}  // namespace

Manifest::Manifest(std::string path, const std::string& destination) : path_(std::move(path)) {
  // Its directory may be one that the copy has yet to make.
  const auto inside = std::filesystem::path(path_).lexically_relative(destination);
  if (destination.empty() || inside.empty() || *inside.begin() == "..") open();
}

void Manifest::open() {
  if (stream_ || file_) return;
  on_file([&] {
    // Opened again by name, a redirected stream would be written over from its start.
    if (const std::optional<int> fd = descriptor_named(path_)) {
      stream_ = Fd(::fcntl(*fd, F_DUPFD_CLOEXEC, 0));
      if (!stream_) throw Error().because(errno);
      return;
    }
    const transfer::Operand operand(path_);
    const std::optional<fs::Stat> found = fs::look_up_path(path_);
    const bool exists = found.has_value();
    const fs::Stat old = found.value_or(fs::Stat{});
    if (operand.names.empty() || (exists && S_ISDIR(old.st_mode))) throw Error().because(EISDIR);
    transfer::Incoming file{
        1, 0, transfer::make_place(nullptr, operand.directory), {operand.names.front()}};
    file.entry.attributes.mode = DEFFILEMODE;
    file.prior = {
        .exists = exists, .device = exists && !S_ISREG(old.st_mode), .old_directory = true};
    if (exists) file.prior.mode = old.st_mode & ALLPERMS;
    file_.emplace(directories_.open(file.directory), file, metadata_, hidden_);
  });
}

void Manifest::on_file(const std::function<void()>& step) const {
  try {
    step();
  } catch (const Error& error) {
    throw Error(Status::storage, "cannot write the manifest").on(path_).because(error.cause);
  }
}

void Manifest::add(const std::vector<wire::FileSum>& sums) {
  if (sums.empty()) return;
  open();
  std::string text;
  for (const wire::FileSum& sum : sums) text += line_for(sum);
  on_file([&] {
    file_ ? file_->append(as_bytes(text)) : fs::write_in_order(stream_.get(), as_bytes(text));
  });
}

void Manifest::commit() {
  open();
  if (!file_) return;
  on_file([&] {
    const std::optional<Error> attribute_problem = file_->finish(true);
    file_->publish();
    fs::sync_directory(file_->directory());
    if (attribute_problem) throw Error(*attribute_problem);
  });
}

}  // namespace rdcp::cli
