#include "rdcp/transfer/chmod.hpp"

#include <sys/stat.h>

#include <charconv>

#include "rdcp/base/error.hpp"

namespace rdcp::transfer {
namespace {

// Removes and returns the longest prefix of `text` that consists of `letters`.
std::string_view take(std::string_view& text, std::string_view letters) {
  const std::string_view taken = text.substr(0, text.find_first_not_of(letters));
  text.remove_prefix(taken.size());
  return taken;
}

bool has(std::string_view text, char letter) { return text.find(letter) != std::string_view::npos; }

std::uint32_t classes_in(std::string_view letters) {
  return (has(letters, 'u') ? S_IRWXU : 0U) | (has(letters, 'g') ? S_IRWXG : 0U) |
         (has(letters, 'o') ? S_IRWXO : 0U) | (has(letters, 'a') ? ACCESSPERMS : 0U);
}

// Parses the part of a clause after any D or F. Returns false if it is malformed.
bool parse_symbolic(std::string_view text, std::uint32_t umask, wire::ModeEdit& edit) {
  const std::string_view who = take(text, "ugoa");
  const std::string_view operation = take(text, "+-=");
  const std::string_view from = take(text, "ugo");
  const std::string_view what = from.empty() ? take(text, "rwxXst") : "";
  if (!text.empty() || operation.size() != 1 || from.size() > 1) return false;

  const std::uint32_t classes = who.empty() ? ACCESSPERMS : classes_in(who);
  const std::uint32_t allowed = who.empty() ? classes & ~umask : classes;
  const std::uint32_t set_id = (has(who, 'u') || has(who, 'a') ? S_ISUID : 0U) |
                               (has(who, 'g') || has(who, 'a') ? S_ISGID : 0U);
  const std::uint32_t special =
      (has(what, 's') ? (set_id != 0 ? set_id : S_ISUID) : 0U) | (has(what, 't') ? S_ISVTX : 0U);
  const std::uint32_t execute = has(what, 'x') || has(what, 'X') ? allowed & 0111U : 0U;
  const std::uint32_t bits =
      (has(what, 'r') ? allowed & 0444U : 0U) | (has(what, 'w') ? allowed & 0222U : 0U) | special;
  edit.copy_from = classes_in(from);
  edit.copy_to = allowed;
  edit.copy_clears = operation == "-";
  if (operation == "-") {
    edit.clear = bits | execute;
    return true;
  }
  edit.set = bits;
  (has(what, 'X') ? edit.set_if_executable : edit.set) |= execute;
  if (operation == "=") {
    edit.clear = classes | (special != 0 || !from.empty() ? set_id : 0U);
    if (!from.empty() && (classes & S_IRWXO) != 0) edit.clear |= S_ISVTX;
  }
  return true;
}

}  // namespace

std::vector<wire::ModeEdit> parse_chmod(std::string_view text, std::uint32_t umask) {
  std::vector<wire::ModeEdit> edits;
  for (bool more = true; more;) {
    const std::string_view whole = text.substr(0, text.find(','));
    more = whole.size() < text.size();
    if (more) text.remove_prefix(whole.size() + 1);

    std::string_view clause = whole;
    const std::string_view kinds = take(clause, "DF");
    wire::ModeEdit& edit = edits.emplace_back(wire::ModeEdit{!has(kinds, 'D'), !has(kinds, 'F')});
    const auto [end, error] = std::from_chars(clause.begin(), clause.end(), edit.set, 8);
    const bool octal = error == std::errc() && end == clause.end() && edit.set <= ALLPERMS;
    if (octal) edit.clear = ALLPERMS;
    if (kinds.size() > 1 || (!octal && !parse_symbolic(clause, umask, edit))) {
      throw Error(Status::usage, "")
          .because('"' + std::string(whole) + "\" is not a mode such as Dg+s, o-rwx or F644");
    }
  }
  return edits;
}

std::uint32_t edit_mode(std::uint32_t mode, bool directory,
                        const std::vector<wire::ModeEdit>& edits) {
  const bool executable = directory || (mode & 0111U) != 0;
  for (const wire::ModeEdit& edit : edits) {
    if (!(directory ? edit.directories : edit.files)) continue;
    const std::uint32_t one_class = mode & edit.copy_from;
    const std::uint32_t copied =
        ((one_class | one_class >> 3U | one_class >> 6U) & 07U) * 0111U & edit.copy_to;
    mode = (mode & ~edit.clear) | edit.set | (executable ? edit.set_if_executable : 0U);
    mode = edit.copy_clears ? mode & ~copied : mode | copied;
  }
  return mode & ALLPERMS;
}

}  // namespace rdcp::transfer
