#include "rdcp/daemon/program.hpp"

#include <fmt/format.h>
#include <sys/mman.h>

#include <iostream>

#include "rdcp/base/host.hpp"
#include "rdcp/base/text.hpp"
#include "rdcp/config/key_file.hpp"
#include "rdcp/crypto/seal.hpp"
#include "rdcp/fs/expand.hpp"
#include "server.hpp"

namespace rdcp::daemon {
namespace {

// The schedule is in memory that every connection's process shares, and is never unmapped.
engine::Schedule& make_shared_rate() {
  void* memory = ::mmap(nullptr, sizeof(engine::Schedule), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw system_error(Status::start, "cannot map memory");
  return *new (memory) engine::Schedule();
}

Settings load_something_to_serve(const Options& options, CheckLevel level) {
  Settings settings = load_settings(options, level);
  if (settings.exports.empty()) {
    throw Error(Status::usage, "there is no export in")
        .on(options.config)
        .hint("rdcpd.toml(5) has an example; or use --export");
  }
  return settings;
}

void serve(const Options& options) {
  engine::Schedule& shared_rate = make_shared_rate();
  std::optional<Server::Errand> errand =
      Server(options, load_something_to_serve(options, CheckLevel::host), shared_rate).run();
  if (!errand) return;
  if (const auto* question = std::get_if<UserQuestion>(&*errand)) return answer_question(*question);
  run_session(std::get<Session>(std::move(*errand)), shared_rate);
}

void perform(const Options& options) {
  switch (options.task) {
    case Options::Task::serve:
      return serve(options);
    case Options::Task::check: {
      const Settings settings = load_something_to_serve(options, CheckLevel::as_each_user);
      for (const auto& [name, served] : settings.exports) {
        if (served.readers.empty() && served.reading_users.empty())
          std::cout << "nobody may use the export " << name << '\n';
        for (const std::string& entry : served.reading_users) {
          if (entry != "*" && !entry.starts_with('@')) continue;
          std::cout << printable(fmt::format("the export {} was not tried as the users of {}", name,
                                             entry))
                    << '\n';
        }
      }
      std::cout << fmt::format("no mistakes; keys: {}, exports: {}\n", settings.keys.size(),
                               settings.exports.size());
      return;
    }
    case Options::Task::new_key:
      return config::create_key_file(fs::expand_home(options.key_file));
    case Options::Task::help:
      std::cout << help_text();
      return;
    case Options::Task::version:
      std::cout << "rdcpd " RDCP_VERSION ", protocol " << wire::kProtocolVersion << '\n';
      return;
  }
}

}  // namespace

int run_program(const std::vector<std::string>& arguments) {
  prepare_process();
  try {
    crypto::prepare_openssl();
    Options options = parse_options(arguments);
    resolve_exports(options);
    perform(options);
    return 0;
  } catch (...) {
    const Error error = current_error();
    const std::string remedy = error.remedy.empty() ? "" : " (" + error.remedy + ')';
    std::cerr << "rdcpd: " + printable(error.message() + remedy) + '\n';
    return 1;
  }
}

}  // namespace rdcp::daemon
