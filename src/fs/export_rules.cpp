#include "rdcp/fs/export_rules.hpp"

namespace rdcp::fs {
namespace {

ExportRules imposed_rules;

}  // namespace

void impose(ExportRules rules) { imposed_rules = std::move(rules); }

const ExportRules& export_rules() { return imposed_rules; }

void note_alteration(Alteration alteration, int directory, std::string_view name) {
  if (imposed_rules.witness) imposed_rules.witness(alteration, directory, name);
}

void require_right_to_replace() {
  if (!imposed_rules.add_only) return;
  throw Error(Status::partial, "not changing")
      .because("it exists with other content or attributes, and this export only takes new files")
      .hint("use another name, or --ignore-existing");
}

}  // namespace rdcp::fs
