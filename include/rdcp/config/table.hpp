#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "rdcp/base/error.hpp"

namespace rdcp::config {

// One table of a TOML file. Every mistake is thrown as a usage error that names the file, the line
// and the setting.
class Table {
 public:
  using Name = std::string_view;

  static Table read(const std::string& path);

  // Throws if the table has any other setting, so that a misspelt one is not ignored.
  void allow_only(const std::vector<Name>& names) const;

  std::optional<bool> flag(Name name) const;
  std::optional<std::uint32_t> count(Name name, std::uint32_t least, std::uint32_t most) const;
  std::optional<std::string> text(Name name) const;
  // Reads a size or a range, which may be a string or a bare number.
  std::optional<std::string> text_or_number(Name name) const;
  // Takes a list of strings, or one alone. An Error from `take` becomes a mistake on its line.
  void each_text(Name name, const std::function<void(const std::string&)>& take) const;
  // Returns each table that is headed [name.X], together with its X.
  std::vector<std::pair<std::string, Table>> tables(Name name) const;

  bool has(Name name) const;
  // The error cites the setting's line, or the table's if the setting is absent or `name` is empty.
  Error mistake(Name name, const std::string& cause) const;
  // Returns the result of `step`. An Error from it is thrown as a mistake() in the setting.
  auto blame(Name name, const auto& step) const {
    try {
      return step();
    } catch (const Error& error) {
      throw mistake(name, error.as_cause()).hint(error.remedy);
    }
  }

 private:
  struct Parsed;

  explicit Table(std::shared_ptr<const Parsed> node) : node_(std::move(node)) {}

  std::shared_ptr<const Parsed> node_;
};

}  // namespace rdcp::config
