#include "source_walk.hpp"

#include "rdcp/fs/expand.hpp"

namespace rdcp::engine {
namespace {

std::optional<std::string> base_of(const wire::Job& job) {
  return job.base && job.remote_source ? fs::expand_home(*job.base) : job.base;
}

using SourceKind = wire::SourcesFound::Kind;

Error other_sources() {
  return {Status::selection, "it finds other sources than the other movers"};
}

}  // namespace

// A list of sources can be long, and on a slow file system. So the sources are looked up in
// parallel, one round of batches at a time, and then added in order.
struct SourceWalk::Round {
  static constexpr std::size_t kMostBatches = wire::kMaxMetadataThreads;

  std::shared_ptr<fs::Walker::Top> top;
  std::vector<Sources> batches;
  std::atomic<std::size_t> unfinished = 0;
  std::size_t end = 0;  // the index of the first source after this round
};

SourceWalk::SourceWalk(Context& context, std::function<void(Error)> report)
    : context_(context),
      report_(std::move(report)),
      walker_(context.directories, context.metadata, context.filter, base_of(context.job),
              context.progress(), context.tables.memory()) {}

void SourceWalk::start(transfer::Sender& sender, std::optional<wire::SourcesFound> given) {
  given_ = std::move(given);
  found_ = {};
  context_.pool.submit([this, &sender] {
    context_.pool.working_on(transfer::make_place(nullptr, context_.job.base.value_or(".")), {});
    start_round(sender, std::make_shared<fs::Walker::Top>(walker_), 0);
  });
}

void SourceWalk::start_round(transfer::Sender& sender, std::shared_ptr<fs::Walker::Top> top,
                             std::size_t first) {
  const std::size_t left = context_.sources.size() - first;
  if (left == 0) {
    if (given_ && given_->fingerprint != found_.fingerprint) throw other_sources();
    return context_.post([this, &sender, start = top->finish()] {
      if (start.problem) report_(*start.problem);
      if (context_.job.copy.by_movers() && !given_) context_.channel.send(wire::encode(found_));
      sender.start(start.begin, start.top);
    });
  }
  const std::size_t count = std::min(left, Round::kMostBatches * wire::kPageEntries);
  const std::size_t batches = (count - 1) / wire::kPageEntries + 1;
  const auto round = std::make_shared<Round>();
  round->top = std::move(top);
  round->batches.resize(batches);
  round->unfinished = batches;
  round->end = first + count;
  for (std::size_t batch = 0; batch < batches; ++batch) {
    context_.pool.submit([this, &sender, round, batch, from = first + batch * wire::kPageEntries] {
      round->batches[batch] = look_for(from, std::min(from + wire::kPageEntries, round->end));
      if (--round->unfinished == 0) end_round(sender, *round);
    });
  }
}

SourceWalk::Sources SourceWalk::look_for(std::size_t first, std::size_t end) {
  Sources found;
  const bool expand = context_.job.remote_source && !context_.job.base;
  for (std::size_t index = first; index < end; ++index) {
    const std::string operand(context_.sources[index]);
    context_.pool.working_on(transfer::make_place(nullptr, operand), {});
    // Of a long list of files, each needs to be looked for only once, and not by every mover.
    if (!expand && given_ && given_->kind_of(index) != SourceKind::directory) {
      found.push_back({operand});
      continue;
    }
    for (std::string& path : expand ? fs::expand_pattern(operand) : std::vector{operand}) {
      found.push_back(walker_.look_for(std::move(path)));
    }
  }
  return found;
}

// A file may come or go between two movers' looks, and all must list the same names even then.
void SourceWalk::agree_on(fs::Walker::Source& source) {
  if (found_.count == wire::SourcesFound::kMostSources) {
    throw Error(Status::usage, "cannot use movers")
        .because("the patterns match over 12 million sources");
  }
  const SourceKind own = !source.usable     ? SourceKind::unusable
                         : source.directory ? SourceKind::directory
                                            : SourceKind::other;
  const SourceKind kind = given_ ? given_->kind_of(found_.count) : own;
  if (kind == SourceKind::directory && own != kind) throw other_sources();
  if (given_ && kind != SourceKind::directory)
    source = {.path = source.path, .usable = kind == SourceKind::other};
  found_.add(kind);
  found_.fingerprint += transfer::hash_of_name(source.path) * found_.count;
}

void SourceWalk::end_round(transfer::Sender& sender, Round& round) {
  for (Sources& batch : std::exchange(round.batches, {})) {
    for (fs::Walker::Source& source : batch) {
      if (context_.job.copy.by_movers()) agree_on(source);
      if (const std::optional<Error> problem = round.top->add(source)) {
        context_.wait_for_reader();
        context_.post([this, problem] { report_(*problem); });
      }
    }
  }
  start_round(sender, std::move(round.top), round.end);
}

void SourceWalk::answer(const transfer::Sender& sender, wire::SourceQuery query,
                        std::function<void(const wire::SourceAnswer&)> reply) {
  if (!sender.working() || ++unanswered_ > wire::SourceQuery::kMostUnanswered)
    throw protocol_error("it ignores its windows");
  context_.in_pool(
      [this, query = std::move(query), destination = sender.destination()] {
        return walker_.answer(query, destination);
      },
      [this, reply = std::move(reply)](const wire::SourceAnswer& given) {
        --unanswered_;
        reply(given);
      });
}

void SourceWalk::list(transfer::Sender& sender, wire::Number directory,
                      transfer::CursorPtr cursor) {
  context_.in_pool(
      [this, &sender, cursor = std::move(cursor)] {
        return walker_.list(*cursor, sender.destination());
      },
      [&sender, directory](transfer::Page page) { sender.listed(directory, std::move(page)); });
}

}  // namespace rdcp::engine
