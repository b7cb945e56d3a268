// Settings from the command line.
#include <filesystem>
#include <functional>

#include "../privileges.hpp"
#include "rdcp/base/values.hpp"
#include "rdcp/fs/expand.hpp"
#include "rdcp/wire/daemon.hpp"
#include "sources.hpp"

namespace rdcp::daemon {
namespace {

void blame_option(const std::string& option, const std::function<void()>& step) {
  try {
    step();
  } catch (const Error& error) {
    throw Error(Status::usage, "cannot use " + option).because(error.cause).hint(error.remedy);
  }
}

Export export_of(const std::string& path, bool writable, const Key& key) {
  Export served{.readers = {key.name}};
  for (const char letter : path) served.path.append(letter == '%' ? 2 : 1, letter);
  if (writable) served.writers = served.readers;
  return served;
}

}  // namespace

void resolve_exports(Options& options) {
  for (Options::Export& given : options.exports) {
    blame_option(given.option(), [&] {
      // A shell leaves the ~ in NAME=~/data.
      std::error_code failure;
      given.path = std::filesystem::canonical(fs::expand_home(given.path), failure);
      if (failure) throw bad_value("").because(failure.value());
      check_export_directory(given.path);
    });
  }
}

void read_command_line(const Options& options, CheckLevel level, Settings& settings) {
  if (options.user.empty() && running_as_root()) {
    throw Error(Status::usage, "will not serve as root").hint("name the user with --user");
  }
  std::optional<Account> account;
  if (level != CheckLevel::text) {
    blame_option("--user=" + options.user, [&] { account = find_account(options.user); });
  }
  settings.user = options.user;
  const std::filesystem::path file = fs::expand_home(options.key_file);
  auto key = std::make_unique<Key>(file.filename(), file);
  for (const Options::Export& given : options.exports) {
    blame_option(given.option(), [&] {
      check_name(given.name);
      if (settings.exports.contains(given.name)) throw bad_value("the name is given twice");
      if (settings.exports.size() == wire::kMaxListItems) throw bad_value("4096 are the most");
      if (account && !can_enter(*account, given.path)) throw bad_value("its user may not enter it");
      settings.exports[given.name] = export_of(given.path, options.writable, *key);
    });
  }
  settings.keys[key->identity] = std::move(key);
}

void read_listen_options(const Options& options, Settings& settings) {
  if (!options.listen.empty()) settings.listen.clear();
  for (const std::string& text : options.listen) {
    blame_option("--listen=" + text, [&] { add_addresses(text, settings.listen); });
  }
}

}  // namespace rdcp::daemon
