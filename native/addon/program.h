// A checked list of ops, and its executables at the row counts that were last used.
#pragma once

#include <algorithm>
#include <list>

#include "common/backend.h"
#include "spec.h"

namespace rl {

struct Program {
  std::vector<Spec> ops;
  std::vector<std::shared_ptr<Buffer>> buffers;
  std::list<std::pair<std::vector<int64_t>, std::unique_ptr<Executable>>> recent;

  void run(Backend& backend, const std::vector<int64_t>& extents, int repeat, double* seconds) {
    for (const auto& buffer : buffers) require(buffer->data, "run: the program uses a buffer that was freed");
    const auto found = std::find_if(recent.begin(), recent.end(), [&](auto& each) { return each.first == extents; });
    if (found != recent.end()) {
      recent.splice(recent.begin(), recent, found);
    } else {
      std::vector<Op> bound;
      bound.reserve(ops.size());
      Ranges written;
      for (const Spec& op : ops) bound.push_back(checked_op(op, &extents, written));
      recent.emplace_front(extents, backend.prepare(std::move(bound)));
      if (recent.size() > backend.kept_executables()) recent.pop_back();
    }
    recent.front().second->run(repeat, seconds);
  }
};

}  // namespace rl
