#include <fmt/format.h>

#include <algorithm>

#include "bootstrap.hpp"
#include "rdcp/config/site.hpp"
#include "rdcp/wire/session.hpp"

namespace rdcp::launch {
namespace {

// The user's login shell reads this within single quotes, and may be csh or fish. So it holds no
// single quote, backslash or exclamation mark, and its lines are joined into one. The last line
// skips what the client had sent for rdcp, and evaluates install.sh, which the client sends next.
constexpr const char* kScript = R"sh(
fits() {{ case $("$1" --version 2>/dev/null </dev/null) in *", protocol {protocol}") ;; *) false;; esac; }};
is_own() {{ if [ -h "$1" ]; then false; else [ -O "$1" ]; fi; }};
fits rdcp && exec rdcp --server;
own=rdcp-$(id -u);
set -- "$HOME/.cache/rdcp" "${{TMPDIR:-/tmp}}/$own" "/var/tmp/$own" "/dev/shm/$own";
grep -qs "^[^#]*bootstrap[^#]*false" {site} && set --;
for top; do copy=$top/{sum};
is_own "$top" && is_own "$copy" && fits "$copy/bin/rdcp" &&
{{ touch -c "$copy" 2>/dev/null; exec "$copy/bin/rdcp" --server; }}; done;
echo; echo {mark} none;
while read -r word size; do [ "$word" = {mark} ] && eval "$(head -c "$size")";
done; exit 1)sh";

}  // namespace

std::vector<std::string> bootstrap_command() {
  std::string script = fmt::format(
      kScript, fmt::arg("protocol", wire::kProtocolVersion), fmt::arg("site", config::kSiteFile),
      fmt::arg("sum", own_files().front().sum), fmt::arg("mark", kBootstrapMark));
  std::ranges::replace(script, '\n', ' ');
  // ssh joins these words for a shell, which removes the quotes: sh then runs "s=:; SCRIPT", and
  // ignores the rest. A wrapper that runs the words as they are has sh set s, and evaluate it.
  return {"/bin/sh", "-c", fmt::format(R"(s=':;{}' eval 'eval "$s"')", script)};
}

}  // namespace rdcp::launch
