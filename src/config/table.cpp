#include "rdcp/config/table.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/stat.h>
#include <toml++/toml.h>

#include <algorithm>

#include "rdcp/base/basics.hpp"
#include "rdcp/base/values.hpp"
#include "small_file.hpp"

namespace rdcp::config {
namespace {

constexpr std::size_t kMaxFileBytes = 4 * kMiB;

Error on_line(const std::string& path, const toml::source_region& where, std::string cause) {
  return Error(Status::usage, fmt::format("{}, line {}", path, where.begin.line))
      .because(std::move(cause));
}

}  // namespace

struct Table::Parsed {
  std::shared_ptr<const toml::table> document;
  const toml::table& table;
  std::string path;
  std::string prefix;  // as in "keys.alice."

  Error mistake(const toml::node& at, Name name, const std::string& cause) const {
    const std::string setting =
        name.empty() ? prefix.substr(0, prefix.size() - 1) : prefix + std::string(name);
    return on_line(path, at.source(), setting + ": " + cause);
  }

  std::string text_of(const toml::node& value, Name name) const {
    const auto* text = value.as_string();
    if (text == nullptr) throw mistake(value, name, "it must be a string, in quotes");
    if (text->get().find('\0') != std::string::npos) throw mistake(value, name, "it has a NUL");
    return text->get();
  }
};

Table Table::read(const std::string& path) {
  try {
    const SmallFile file = read_small_file(path, kMaxFileBytes);
    if ((file.mode & S_IWOTH) != 0) throw bad_value("anyone may write to it").hint("chmod o-w");
    const auto document = std::make_shared<const toml::table>(toml::parse(file.text));
    return Table(std::make_shared<const Parsed>(Parsed{document, *document, path, ""}));
  } catch (const toml::parse_error& error) {
    throw on_line(path, error.source(), std::string(error.description()));
  } catch (Error& error) {
    error.operation = "cannot use the configuration";
    throw std::move(error).on(path);
  }
}

void Table::allow_only(const std::vector<Name>& names) const {
  for (const auto& [name, value] : node_->table) {
    if (std::ranges::count(names, name.str()) > 0) continue;
    throw mistake(name.str(), "there is no such setting")
        .hint(fmt::format("here there may be {}", fmt::join(names, ", ")));
  }
}

std::optional<bool> Table::flag(Name name) const {
  const std::optional<bool> value = node_->table[name].value_exact<bool>();
  if (!value && has(name)) throw mistake(name, "it must be true or false, without quotes");
  return value;
}

std::optional<std::uint32_t> Table::count(Name name, std::uint32_t least,
                                          std::uint32_t most) const {
  if (!has(name)) return std::nullopt;
  const std::optional<std::int64_t> value = node_->table[name].value_exact<std::int64_t>();
  if (!value || *value < least || *value > most) {
    throw mistake(name, fmt::format("it must be a whole number from {} to {}{}", least, most,
                                    node_->table[name].is_string() ? ", without quotes" : ""));
  }
  return static_cast<std::uint32_t>(*value);
}

std::optional<std::string> Table::text(Name name) const {
  if (!has(name)) return std::nullopt;
  return node_->text_of(*node_->table.get(name), name);
}

std::optional<std::string> Table::text_or_number(Name name) const {
  const std::optional<std::int64_t> number = node_->table[name].value_exact<std::int64_t>();
  return number ? std::to_string(*number) : text(name);
}

void Table::each_text(Name name, const std::function<void(const std::string&)>& take) const {
  const auto take_one = [&](const toml::node& item) {
    const std::string value = node_->text_of(item, name);
    try {
      take(value);
    } catch (const Error& error) {
      throw node_->mistake(item, name, error.as_cause()).hint(error.remedy);
    }
  };
  if (const toml::array* list = node_->table[name].as_array()) {
    for (const toml::node& item : *list) take_one(item);
  } else if (has(name)) {
    take_one(*node_->table.get(name));
  }
}

std::vector<std::pair<std::string, Table>> Table::tables(Name name) const {
  std::vector<std::pair<std::string, Table>> found;
  if (!has(name)) return found;
  const std::string form = fmt::format("each must have a heading of the form [{}.NAME]", name);
  const toml::table* all = node_->table[name].as_table();
  if (all == nullptr) throw mistake(name, form);
  for (const auto& [key, value] : *all) {
    if (!value.is_table()) throw node_->mistake(value, name, form);
    Parsed inner{node_->document, *value.as_table(), node_->path,
                 fmt::format("{}{}.{}.", node_->prefix, name, key.str())};
    found.emplace_back(key.str(), Table(std::make_shared<const Parsed>(std::move(inner))));
  }
  return found;
}

bool Table::has(Name name) const { return node_->table.contains(name); }

Error Table::mistake(Name name, const std::string& cause) const {
  const toml::node* value = node_->table.get(name);
  return node_->mistake(value != nullptr ? *value : node_->table, name, cause);
}

}  // namespace rdcp::config
