#include "options.hpp"

// Paths may hold commas, and std::regex recurses on long arguments.
#define CXXOPTS_VECTOR_DELIMITER '\0'
#define CXXOPTS_NO_REGEX
#include <cxxopts.hpp>

#include "rdcp/base/error.hpp"

namespace rdcp::daemon {
namespace {

Error misuse(std::string what) {
  return Error(Status::usage, std::move(what)).hint("rdcpd --help says more");
}

cxxopts::ParseResult split_arguments(const std::vector<std::string>& arguments) {
  cxxopts::Options parser("rdcpd");
  for (const char* name : {"config", "export", "key-file", "user", "listen", "new-key"}) {
    parser.add_options()(name, "", cxxopts::value<std::string>());
  }
  for (const char* name : {"writable", "check", "h,help", "V,version"}) {
    parser.add_options()(name, "");
  }
  parser.allow_unrecognised_options();
  std::vector<const char*> argv{"rdcpd"};
  for (const std::string& argument : arguments) argv.push_back(argument.c_str());
  try {
    return parser.parse(static_cast<int>(argv.size()), argv.data());
  } catch (const std::exception& error) {
    throw misuse(error.what());
  }
}

Options::Export parse_export(const std::string& value) {
  const std::size_t equals = value.find('=');
  if (equals == std::string::npos) {
    throw Error(Status::usage, "cannot use --export=" + value)
        .because("it must have the form NAME=DIR");
  }
  return {value.substr(0, equals), value.substr(equals + 1)};
}

void check_combination(const cxxopts::ParseResult& given) {
  const auto has = [&](const std::string& name) { return given.count(name) > 0; };
  for (const std::string name : {"config", "key-file", "user", "new-key"}) {
    if (given.count(name) > 1) throw misuse("--" + name + " may be given only once");
  }
  if (has("new-key") && given.arguments().size() > 1) throw misuse("--new-key must stand alone");
  if (has("export") && has("config")) throw misuse("--export and --config exclude each other");
  if (has("export") && !has("key-file")) {
    throw Error(Status::usage, "--export needs --key-file")
        .because("there is no anonymous access")
        .hint("rdcpd --new-key FILE makes a key");
  }
  for (const std::string name : {"key-file", "writable", "user"}) {
    if (has(name) && !has("export")) throw misuse("--" + name + " needs --export");
  }
}

}  // namespace

Options parse_options(const std::vector<std::string>& arguments) {
  using Task = Options::Task;
  const cxxopts::ParseResult given = split_arguments(arguments);
  if (!given.unmatched().empty()) {
    const std::string& word = given.unmatched().front();
    throw misuse((word.starts_with('-') ? "unknown option " : "unexpected operand ") + word);
  }
  if (given.count("help") > 0) return {Task::help};
  if (given.count("version") > 0) return {Task::version};
  check_combination(given);

  Options options{.writable = given["writable"].as<bool>()};
  for (const cxxopts::KeyValue& option : given.arguments()) {
    const std::string& name = option.key();
    const std::string& value = option.value();
    if (value.empty() || value.starts_with("--")) throw misuse("--" + name + " needs a value");
    if (name == "config") options.config = value;
    if (name == "export") options.exports.push_back(parse_export(value));
    if (name == "key-file" || name == "new-key") options.key_file = value;
    if (name == "user") options.user = value;
    if (name == "listen") options.listen.push_back(value);
    if (name == "check") options.task = Task::check;
    if (name == "new-key") options.task = Task::new_key;
  }
  return options;
}

const char* help_text() {
  return R"(Usage: rdcpd [--config=FILE] [--check]
       rdcpd --export=NAME=DIR --key-file=FILE [--writable]
       rdcpd --new-key=FILE
Serve directories to rdcp, as rdcp://HOST/NAME/, with no ssh. It stays in the
foreground, and logs to standard error.

      --new-key=FILE       make a key; give a copy of it to each client
      --export=NAME=DIR    serve DIR, with no configuration file; may be repeated
      --key-file=FILE      the key for those exports
      --writable           let it write to them too
      --user=NAME          the user to serve them as, if rdcpd is run as root
      --listen=ADDR:PORT   where to listen (default: every address, port 7873)
      --config=FILE        the configuration (default: /etc/rdcp/rdcpd.toml)
      --check              look for mistakes, and serve nothing
  -h, --help               print this help
  -V, --version            print the version

SIGHUP reloads the configuration and keys. SIGTERM lets transfers end, and
SIGINT stops them. The manual is rdcpd(8) and rdcpd.toml(5).
)";
}

}  // namespace rdcp::daemon
