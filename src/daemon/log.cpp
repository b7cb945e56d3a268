#include "log.hpp"

#include <fmt/chrono.h>
#include <unistd.h>

#include "rdcp/base/text.hpp"

namespace rdcp::daemon {
namespace {

// A pipe keeps a write whole up to 4096 bytes, and a line has at most two long values.
constexpr std::size_t kMaxValueBytes = 1500;

std::string escape(std::string_view value) {
  std::string text;
  for (const char letter : value) {
    if (letter == '"' || letter == '\\') text += '\\';
    text += letter;
  }
  return printable(text);
}

std::string quote(std::string_view value) {
  std::string text = escape(value.substr(0, kMaxValueBytes + 1));
  for (std::size_t kept = kMaxValueBytes / 2; text.size() > kMaxValueBytes; kept /= 2) {
    text = escape(value.substr(0, kept)) + "...";
  }
  return text.empty() || text.find_first_of(" =\\") != std::string::npos ? '"' + text + '"' : text;
}

}  // namespace

LogLine::LogLine(std::string_view event)
    : text_(fmt::format("{:%FT%TZ} {}", fmt::gmtime(std::time(nullptr)), event)) {}

LogLine& LogLine::add(std::string_view name, std::string_view value) {
  text_ += fmt::format(" {}={}", name, quote(value));
  return *this;
}

LogLine& LogLine::add(std::string_view name, std::uint64_t value) {
  return add(name, std::to_string(value));
}

void LogLine::write() {
  text_ += '\n';
  // A log that cannot be written has nowhere to say so.
  [[maybe_unused]] const ssize_t wrote = ::write(STDERR_FILENO, text_.data(), text_.size());
}

}  // namespace rdcp::daemon
