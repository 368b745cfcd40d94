// Finds a row's past, among segments or in a slot.
#pragma once

#include "team.h"

namespace rl::team {

struct Tree {
  const Segment* all;
  int count;

  RL_SHARED explicit Tree(const Pasts& pasts) : all(pasts.spans.row<Segment>()), count(int(pasts.spans.rows)) {}

  RL_SHARED int parent(int s) const { return s < 0 ? -1 : all[s].parent; }
  RL_SHARED int length(int s) const { return s < 0 ? 0 : all[s].length; }
  RL_SHARED int start(int s) const { return all[s].start; }
  RL_SHARED int end(int s) const { return all[s].start + all[s].length; }
  RL_SHARED int depth(int s) const { return (parent(s) >= 0) + (parent(parent(s)) >= 0); }
  // Of the segment's first token.
  RL_SHARED int position(int s) const { return length(parent(s)) + length(parent(parent(s))); }
  // Whether every row before the segment is its past.
  RL_SHARED bool is_stem(int s) const { return position(s) == start(s); }
  RL_SHARED bool descends(int s, int from) const {
    return s < count && (parent(s) == from || parent(parent(s)) == from);
  }

  RL_SHARED int segment_of(int row) const {
    int low = 0;
    for (int high = count - 1; low < high;) {
      const int middle = (low + high + 1) / 2;
      if (start(middle) <= row)
        low = middle;
      else
        high = middle - 1;
    }
    return low;
  }

  // The row `distance` tokens before one of segment `s`, or −1.
  RL_SHARED int before(int s, int row, int distance) const {
    int offset = row - start(s) - distance;
    while (offset < 0 && s >= 0) offset += length(s = parent(s));
    return s < 0 ? -1 : start(s) + offset;
  }
};

// A sequence's rows and slots.
struct Visit {
  int start, length, position, slot, source;

  RL_SHARED Visit(const Pasts& pasts, int s) {
    const Sequence sequence = pasts.spans.row<Sequence>()[s];
    const int32_t* slots = pasts.slots.row<int32_t>(s);
    start = sequence.start, length = sequence.length, position = *pasts.positions.row<int32_t>(start);
    slot = slots[0], source = position > 0 && position == slots[2] ? slots[1] : slot;
  }

  RL_SHARED bool is_masked() const { return position < 0; }
};

constexpr const char* kBadPasts =
    "the rows must be covered in order, by segments that follow their parents and agree with the skipped rows, or by "
    "sequences with consecutive positions and slots in range";

// Whether segment or sequence `s` keeps the contract. `is_cut` asks that of `deltaRuleBackward` for skipped rows too.
RL_SHARED bool is_sound(const Pasts& pasts, int s, bool is_cut) {
  const Tree tree(pasts);
  const int64_t start = tree.start(s), end = start + tree.length(s);
  const bool follows = start == (s == 0 ? 0 : int64_t{tree.start(s - 1)} + tree.length(s - 1));
  if (!follows || start < 0 || end <= start || (s + 1 == tree.count ? end != pasts.rows : end >= pasts.rows))
    return false;
  if (pasts.states) {
    const Visit visit(pasts, s);
    if (visit.is_masked()) return visit.position == -1 && visit.length == 1;
    bool sound = least(visit.slot, visit.source) >= 0 && most(visit.slot, visit.source) < pasts.states.rows &&
                 visit.position <= INT32_MAX - visit.length;
    for (int i = 1; sound && i < visit.length; i++)
      sound = *pasts.positions.row<int32_t>(start + i) == visit.position + i;
    return sound;
  }
  // The chain up from the segment before must pass this one's parent, and no chain has more than three links.
  const int parent = tree.parent(s);
  bool is_met = parent == -1;
  for (int link = s - 1, links = 0; link != -1; link = tree.parent(link)) {
    if (++links > 3 || tree.parent(link) < -1 || tree.parent(link) >= link) return false;
    is_met |= link == parent;
  }
  if (!is_met || tree.parent(tree.parent(parent)) != -1) return false;
  if (!is_cut) return true;
  if (start < most(pasts.skipped, pasts.inherited) && !tree.is_stem(s)) return false;
  return start < pasts.skipped || parent < 0 || tree.end(parent) >= pasts.skipped;
}

}  // namespace rl::team
