// What to copy, and what a peer may list.
#pragma once

#include <string>
#include <unordered_set>
#include <vector>

#include "rdcp/wire/files.hpp"
#include "rdcp/wire/options.hpp"

namespace rdcp::transfer {

// Equal to the precision that both sides keep. A zero fraction means whole seconds.
bool same_time(wire::Timestamp a, wire::Timestamp b);

bool is_copied(wire::Kind kind, const wire::CopyOptions& options);

// The hidden name under which a file is written. Its length is fixed, so it fits wherever the
// file's own name does.
std::string partial_name(std::string_view name, std::uint32_t run);
bool is_partial_name(std::string_view name);

// A path cut before its last component, by rsync's trailing-slash rule.
struct Operand {
  explicit Operand(std::string_view path);

  std::string directory;
  std::string name;  // empty if the path stands for the contents of `directory`
};

// The names that may appear in the top directory, given the sources that the user asked for.
class Request {
 public:
  Request(const std::vector<std::string>& sources, bool expanded_by_sender);

  bool allows(const std::string& name) const;
  bool includes_contents() const { return contents_; }

 private:
  bool contents_ = false;
  std::unordered_set<std::string> names_;
  std::vector<std::string> patterns_;
};

// These throw a protocol error for what no honest Sender lists.
void check_entry(const wire::Entry& entry, const wire::CopyOptions& options);
void check_attributes(const wire::Attributes& attributes);

}  // namespace rdcp::transfer
