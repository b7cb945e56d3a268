// The answer is lines: an empty one, the user's name, each group's, and a dot. Or it is a cause.
#include "user_lookup.hpp"

#include <unistd.h>

#include <array>
#include <sstream>

#include "privileges.hpp"
#include "rdcp/base/error.hpp"

namespace rdcp::daemon {

void answer_question(const UserQuestion& question) {
  constexpr unsigned kMostSeconds = 20;
  ::alarm(kMostSeconds);
  std::string text;
  try {
    const Account account = account_of(question.uid);
    text = '\n' + account.name + '\n';
    for (const std::string& group : groups_among(question.groups, account)) text += group + '\n';
    text += ".\n";
  } catch (const Error& error) {
    text = error.cause;
  }
  // The daemon takes an answer that is cut short for a failure.
  std::ignore = ::write(question.answer.get(), text.data(), text.size());
}

bool UserAnswer::read_more() {
  std::array<char, 4 * kKiB> buffer{};
  const ssize_t got = ::read(pipe_.get(), buffer.data(), buffer.size());
  if (got > 0) text_.append(buffer.data(), static_cast<std::size_t>(got));
  return got == 0 || (got < 0 && errno != EAGAIN);
}

User UserAnswer::user() const {
  if (!text_.starts_with('\n') || !text_.ends_with("\n.\n")) {
    throw Error(Status::start, "rdcpd cannot serve this user")
        .because(text_.empty() ? "its user database has not answered" : text_);
  }
  std::istringstream lines(text_.substr(1, text_.size() - 3));
  User user;
  std::getline(lines, user.name);
  for (std::string group; std::getline(lines, group);) user.groups.insert(group);
  return user;
}

}  // namespace rdcp::daemon
