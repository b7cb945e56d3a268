#include "rdcp/transfer/request.hpp"

#include <fnmatch.h>

#include <algorithm>
#include "rdcp/wire/files.hpp"

namespace rdcp::transfer {

Operand::Operand(std::string_view path, bool relative) {
  const std::size_t last = path.rfind('/') + 1;  // 0 if there is no slash
  const std::string_view end = path.substr(last);
  contents = end.empty() || end == "." || end == "..";

  std::size_t cut = contents ? path.size() : last;
  if (relative) {
    const std::size_t mark = path.find("/./");
    cut = mark != std::string_view::npos ? mark + 1 : path.starts_with('/') ? 1 : 0;
  }
  directory = cut == 0 ? "." : path.substr(0, cut);
  std::string_view rest = path.substr(cut);
  if (relative && cut > 0 && rest.starts_with("./")) rest.remove_prefix(2);
  names_top = rest.starts_with("./");
  while (!rest.empty()) {
    const std::string_view name = rest.substr(0, rest.find('/'));
    if (!name.empty() && name != ".") names.emplace_back(name);
    rest.remove_prefix(std::min(name.size() + 1, rest.size()));
  }
  names_top = names_top || names.empty();
}

Request::Request(const Strings& sources, bool expanded_by_sender, const wire::CopyOptions& options)
    : recursive_(options.recursive), root_(sources.get_allocator().resource()) {
  for (const std::string_view source : sources) {
    if (source.size() > wire::kMaxPathBytes) continue;  // the Sender will not find it
    Operand operand(source, options.relative);
    names_top_ = names_top_ || operand.names_top;
    // Only the sender knows what a home directory is called.
    const bool home = expanded_by_sender && source.starts_with('~') && operand.directory == ".";
    if (home && options.relative) operand.names.assign(32, "**");
    if (home && !options.relative) operand.names = {"**"};

    Branch* branch = &root_;
    for (const std::string& name : operand.names) {
      const auto [named, fresh] =
          branch->names.try_emplace(std::pmr::string(name), sources.get_allocator().resource());
      if (fresh && expanded_by_sender && name.find_first_of("*?[\\") != std::string::npos) {
        branch->patterns.push_back(named->first.c_str());
      }
      branch = &named->second;
      branch->whole = branch->whole || (home && options.relative);
    }
    branch->whole = branch->whole || (operand.contents ? options.copies_directories() : recursive_);
  }
}

std::optional<Request::Scope> Request::enter(const Scope& scope, const std::string& name) const {
  Scope inner{scope.whole && recursive_, {}};
  const auto add = [&](const Branch& branch) {
    inner.whole = inner.whole || branch.whole;
    inner.branches.push_back(&branch);
  };
  for (const Branch* branch : scope.branches) {
    const auto found = branch->names.find(std::string_view(name));
    if (found != branch->names.end()) add(found->second);
    for (const std::string_view pattern : branch->patterns) {
      if (pattern != name &&
          ::fnmatch(pattern.data(), name.c_str(), pattern == "**" ? 0 : FNM_PERIOD) == 0) {
        add(branch->names.find(pattern)->second);
      }
    }
  }
  if (!scope.whole && inner.branches.empty()) return std::nullopt;
  return inner;
}

bool Request::is_implied(const Scope& scope) {
  return std::ranges::any_of(scope.branches,
                             [](const Branch* branch) { return !branch->names.empty(); });
}

}  // namespace rdcp::transfer
