// Files of patterns and of paths, as people save them.
#include <fcntl.h>
#include <unistd.h>

#include "rdcp/base/fd.hpp"
#include "table.hpp"

namespace rdcp::cli {
namespace {

using namespace std::string_view_literals;

Error bad_list(const std::string& path, std::string cause) {
  return Error(Status::usage, "cannot use the list").on(path).because(std::move(cause));
}

std::string read_whole(const std::string& path, Status if_unreadable) {
  const Fd file(path == "-" ? ::dup(STDIN_FILENO) : ::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text;
  std::array<char, 64 * kKiB> buffer{};
  for (PollSet set; text.size() <= wire::kMaxOperandBytes;) {
    const ssize_t got = file ? ::read(file.get(), buffer.data(), buffer.size()) : -1;
    if (got == 0) return text;
    if (got > 0) {
      text.append(buffer.data(), static_cast<std::size_t>(got));
    } else if (errno == EAGAIN) {
      set.add(file.get());
      set.wait();
    } else if (errno != EINTR) {
      throw system_error(if_unreadable, "cannot read the list").on(path);
    }
  }
  throw bad_list(path, "it is longer than 128 MiB");
}

// Without blank lines and comments.
std::vector<std::string> read_lines(const std::string& path, bool from0, Status if_unreadable) {
  const std::string whole = read_whole(path, if_unreadable);
  std::string_view text = whole;
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    throw bad_list(path, "it is in UTF-16").hint("save it as UTF-8");
  }
  if (!from0 && text.find('\0') != std::string_view::npos) {
    throw bad_list(path, "it has NUL bytes")
        .hint("add --from0; or, if it is in UTF-16, save it as UTF-8");
  }
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);

  std::vector<std::string> lines;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find_first_of(from0 ? "\0"sv : "\r\n"sv));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.size() > wire::kMaxPathBytes) throw bad_list(path, "a line is longer than 4096 bytes");
    if (line.empty()) continue;
    // What find -print0 wrote is all names. A person's blank line may have spaces in it.
    if (from0 || (line.front() != '#' && line.front() != ';' &&
                  line.find_first_not_of(" \t") != std::string_view::npos)) {
      lines.emplace_back(line);
    }
  }
  return lines;
}

// A listed path cannot lead out of the source directory.
std::string confined(std::string_view path) {
  std::vector<std::string_view> parts;
  const bool slash = path.ends_with('/') || path.ends_with("/.");
  while (!path.empty()) {
    const std::string_view part = path.substr(0, path.find('/'));
    path.remove_prefix(std::min(part.size() + 1, path.size()));
    if (part != "..") {
      // A dot before the end says where the copy's own path starts.
      if (!part.empty() && (part != "." || !path.empty())) parts.push_back(part);
      continue;
    }
    while (!parts.empty() && parts.back() == ".") parts.pop_back();
    if (!parts.empty()) parts.pop_back();
  }
  std::string joined;
  for (const std::string_view part : parts) (joined += joined.empty() ? "" : "/") += part;
  return joined.empty() ? "." : slash ? joined + '/' : joined;
}

void check_size(const Command& command) {
  if (command.operands.bytes() <= wire::kMaxOperandBytes) return;
  throw Error(Status::usage, "too many sources and patterns")
      .because("together they are over 128 MiB")
      .hint("split the list");
}

}  // namespace

void read_patterns(Draft& draft) {
  std::vector<std::string>& rules = draft.operands.rules;
  for (const Draft::Patterns& given : draft.patterns) {
    if (!given.file && given.text.size() > wire::kMaxPathBytes) {
      throw Error(Status::usage, "a pattern is longer than 4096 bytes");
    }
    for (const std::string& line : given.file ? read_lines(given.text, draft.from0, Status::storage)
                                              : std::vector{given.text}) {
      if (given.file && line.ends_with(' ')) {
        draft.notices.push_back(
            Error(Status::ok, "the space at its end counts in the pattern").on(line));
      }
      if (line == "!") {
        rules.clear();
      } else if (!line.empty()) {
        const bool signed_already = line.starts_with("+ ") || line.starts_with("- ");
        rules.push_back(signed_already ? line : given.sign + (' ' + line));
      }
    }
  }
  // What rsync left there is neither copied nor deleted.
  if (!draft.partial_directory.empty() && !draft.partial_directory.starts_with('/')) {
    rules.push_back("- " + draft.partial_directory +
                    (draft.partial_directory.ends_with('/') ? "" : "/"));
  }
  check_size(draft);
}

void read_file_list(const std::string& path, Command& command) {
  command.operands.paths.clear();
  for (const std::string& line : read_lines(path, command.from0, Status::usage)) {
    command.operands.paths.push_back(confined(line));
  }
  check_size(command);
}

}  // namespace rdcp::cli
