#include "view.hpp"

#include "rdcp/fs/view.hpp"

namespace rdcp::engine {

void send_view(Context& context, std::function<std::vector<std::string>()> paths) {
  context.in_pool(
      [&context, paths = std::move(paths)] {
        wire::View view{.seconds = std::time(nullptr)};
        for (const std::string& path : paths()) {
          context.pool.working_on(transfer::make_place(nullptr, path), {});
          view.paths.push_back(fs::view_of(path));
        }
        return view;
      },
      [&context](const wire::View& view) { context.channel.send(wire::encode(view)); });
}

}  // namespace rdcp::engine
