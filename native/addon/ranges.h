// A set of addresses.
#pragma once

#include <algorithm>
#include <map>

namespace rl {

class Ranges {
 public:
  bool overlaps(const char* begin, const char* end) const {
    const auto next = begin_of_end_.upper_bound(begin);
    return next != begin_of_end_.end() && next->second < end;
  }

  void add(const char* begin, const char* end) {
    auto next = begin_of_end_.upper_bound(begin);
    for (; next != begin_of_end_.end() && next->second < end; next = begin_of_end_.erase(next)) {
      begin = std::min(begin, next->second);
      end = std::max(end, next->first);
    }
    begin_of_end_.emplace_hint(next, end, begin);
  }

 private:
  // No two overlap.
  std::map<const char*, const char*> begin_of_end_;
};

}  // namespace rl
