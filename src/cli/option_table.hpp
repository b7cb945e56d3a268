#pragma once

#include <functional>
#include <string_view>

#include "rdcp/cli/command.hpp"

namespace rdcp::cli {

// The parser and --help are both made from these.
struct Option {
  char letter = 0;
  std::string name;
  std::string value;  // what the help calls its value; empty if it takes none
  std::string help;   // empty if it is listed only in the manual
  // Throws an Error whose cause says what is wrong with the value.
  std::function<void(Command&, const std::string& value)> apply;
  const char* variable = nullptr;  // in the environment, giving its default
};

struct OptionGroup {
  std::string title;
  std::vector<Option> options;
};

const std::vector<OptionGroup>& option_groups();

}  // namespace rdcp::cli
