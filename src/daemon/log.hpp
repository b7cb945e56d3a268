#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace rdcp::daemon {

// One line on standard error: the time, an event, and fields of the form name=value. No value can
// end the line or pass for another field. The daemon's processes may all write at once.
class LogLine {
 public:
  explicit LogLine(std::string_view event);

  LogLine& add(std::string_view name, std::string_view value);
  LogLine& add(std::string_view name, std::uint64_t value);
  void write();

 private:
  std::string text_;
};

}  // namespace rdcp::daemon
