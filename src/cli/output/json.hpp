#pragma once

#include <nlohmann/json.hpp>

namespace rdcp::cli {

using Json = nlohmann::ordered_json;

inline Json text_or_null(std::string_view text) { return text.empty() ? Json() : Json(text); }

// The line is pure ASCII, so that no control character in a name reaches a terminal.
inline std::string line_of(const Json& event) {
  return event.dump(-1, ' ', true, Json::error_handler_t::replace) + '\n';
}

}  // namespace rdcp::cli
