// The segments of flat attention, cut into the pieces that tasks take.
#pragma once

#include "attend.h"

namespace rl::attend {

// Some consecutive tokens of a segment, and all that comes before them.
struct Piece {
  // The segments that its positions lie in, outermost first: an index, the positions and the first token of each. An
  // ancestor that is absent has no positions.
  struct Stretch {
    int64_t segment;
    Range positions;
    int64_t start;

    int64_t token(int64_t position) const { return start + position - positions.begin; }
  } line[3];
  Range own;

  int64_t token(int64_t position) const { return line[2].token(position); }

  // Lists where one head of some positions lies.
  template <class T> void find(const T** rows, const Tensor& tensor, int64_t column, Range positions) const {
    for (const Stretch& stretch : line) {
      const Range part = stretch.positions.within(positions);
      for (int64_t p = part.begin; p < part.end; p++) *rows++ = tensor.row<T>(stretch.token(p)) + column;
    }
  }
};

// Checks the segments. `most_tokens(positions)` limits the pieces of a segment that ends after so many positions.
// The last piece comes first: it sees the most keys, and the longest tasks should not be left to the end.
template <class Most> std::vector<Piece> pieces_of(const FlatAttention& op, const Most& most_tokens) {
  require_cover<Segment>(op.segments, op.qkv.rows);
  const Segment* all = static_cast<const Segment*>(op.segments.data);
  std::vector<Piece> pieces;
  // The latest root, and its latest child, are the only segments that may be a parent.
  for (int64_t i = 0, root = -1, child = -1; i < op.segments.rows; i++) {
    const int64_t parent = all[i].parent;
    require(parent == -1 || parent == root || parent == child, "a segment does not follow its parent, or is too deep");
    if (parent == -1)
      root = i, child = -1;
    else if (parent == root)
      child = i;
    Piece piece;
    int64_t depth = 0, end = 0;
    for (const int64_t index : {parent < 0 ? -1 : int64_t{all[parent].parent}, parent, i}) {
      const Segment segment = index < 0 ? Segment{} : all[index];
      piece.line[depth++] = {index, {end, end + segment.length}, segment.start};
      end += segment.length;
    }
    const int64_t begin = end - all[i].length + std::max<int64_t>(0, op.skipped - all[i].start);
    for_pieces({begin, end}, most_tokens(end), [&](Range own) { piece.own = own, pieces.push_back(piece); });
  }
  std::reverse(pieces.begin(), pieces.end());
  return pieces;
}

}  // namespace rl::attend
