#include "rdcp/transfer/hard_links.hpp"

#include "rdcp/transfer/rules.hpp"

namespace rdcp::transfer {

std::uint64_t version_of(const wire::Entry& entry) {
  if (!entry.inode) return 0;
  Bytes bytes;
  wire::Encoder{bytes}(entry.inode->number, entry.size, entry.attributes.mtime);
  return hash_of_name(as_text(bytes));
}

HardLinks::Key HardLinks::key_of(const wire::Entry& entry) {
  const wire::Timestamp& mtime = entry.attributes.mtime;
  return {entry.inode->device, entry.inode->number, entry.size, mtime.seconds, mtime.nanoseconds};
}

void HardLinks::note(Incoming& item) {
  if (!item.entry.inode || item.entry.kind == wire::Kind::directory) return;
  const Key key = key_of(item.entry);
  // A follower may show only one link by now, if the copy has removed the source's other names.
  if (const auto found = groups_.find(key); found != groups_.end()) {
    item.follower = true;
    found->second.unseen -= std::min<std::uint64_t>(found->second.unseen, 1);
    ++found->second.on_the_way;
  } else if (item.entry.inode->links > 1) {
    groups_.emplace(key,
                    Group{.leading = item.number,
                          .name = std::pmr::string(groups_.get_allocator()),
                          .unseen = follows_links_ ? UINT64_MAX : item.entry.inode->links - 1});
    leaders_[item.number] = key;
  }
}

std::vector<Incoming> HardLinks::follow(Incoming follower) {
  const Key key = key_of(follower.entry);
  Group& group = groups_.at(key);
  --group.on_the_way;
  group.waiting.push_back(std::move(follower));
  return dispatch(key);
}

std::vector<Incoming> HardLinks::ended(const Incoming& item, std::optional<Leader> copy) {
  if (item.follower && !item.leader) {  // a follower that ended before it reached follow()
    --groups_.at(key_of(item.entry)).on_the_way;
    return dispatch(key_of(item.entry));
  }
  const auto led = leaders_.extract(item.number);
  if (!led) return {};
  Group& group = groups_.at(led.mapped());
  group.leading = 0;
  if (copy) {
    group.directory = copy->location.directory;
    group.name = copy->location.name;
    group.rewritten = copy->rewritten;
    group.run = copy->run;
  }
  return dispatch(led.mapped());
}

std::vector<Incoming> HardLinks::dispatch(Key key) {
  Group& group = groups_.at(key);
  std::vector<Incoming> ready;
  if (group.directory) {
    const Leader leader{{group.directory, std::string(group.name)}, group.rewritten, group.run};
    ready = std::exchange(group.waiting, {});
    for (Incoming& follower : ready) follower.leader = leader;
  } else if (group.leading == 0 && !group.waiting.empty()) {
    Incoming& next = ready.emplace_back(std::move(group.waiting.back()));
    group.waiting.pop_back();
    next.follower = false;
    group.leading = next.number;
    leaders_[next.number] = key;
  }
  if (group.leading == 0 && group.unseen == 0 && group.on_the_way == 0) groups_.erase(key);
  return ready;
}

}  // namespace rdcp::transfer
