// sample from `logits [T, V]`, a block per row. The warps split a range of tokens and each sums its part; the part that
// holds the draw becomes the next range. With 152,000 tokens that is one pass over the row and three short ones.
//
// Within a part, a lane sums in order in fp32 and a butterfly joins the lanes. Sums over parts, and the threshold, are
// fp64. If rounding leaves the threshold past a range's end, its last possible part is taken, so a token of probability
// 0 is never drawn.
#include "cuda/softmax.cuh"

namespace rl::gpu {
namespace {

struct SampleShared {
  float tops[kLanes], masses[kLanes];
  // −1 if the logits give no distribution.
  int chosen;
};

struct SampleFaults {
  Fault state, temperature, logits;
};

template <int N> RL_DEVICE SoftmaxSums sum_part(const float* logits, int64_t begin, int64_t end, float temperature) {
  SoftmaxSums sums(temperature);
#pragma unroll 4
  for (int64_t i = begin + lane_index() * N; i < end; i += kLanes * N) sums.add(load<N>(logits + i));
  sums.raise_top(warp_reduce<Max>(sums.top));
  sums.mass = warp_reduce<Sum>(sums.mass);
  return sums;
}

// The first warp's running account of the draw. In each round, a lane stands for a part.
struct Draw {
  SoftmaxSums row;
  bool greedy;
  // The uniform number at first, and then the mass still to pass within the current range.
  double threshold;

  RL_DEVICE int choose(const SampleShared& shared, int parts, bool whole_row) {
    const int lane = lane_index();
    const float top = lane < parts ? shared.tops[lane] : Max::kNothing;
    if (whole_row) row.top = warp_reduce<Max>(top);
    const double mass = lane < parts ? shared.masses[lane] * fast_exp2(row.power(top)) : 0;
    double through = mass;
    for (int distance = 1; distance < parts; distance *= 2) {
      const double earlier = __shfl_up_sync(kAllLanes, through, distance);
      if (lane >= distance) through += earlier;
    }
    if (whole_row) {
      const double total = __shfl_sync(kAllLanes, through, parts - 1);
      if (!(total > 0)) return -1;
      row.mass = float(total);
      threshold *= total;
    }
    const unsigned possible = __ballot_sync(kAllLanes, mass > 0);
    const unsigned hits = possible & __ballot_sync(kAllLanes, greedy ? top == row.top : through > threshold);
    const int chosen = hits ? __ffs(hits) - 1 : kLanes - 1 - __clz(possible);
    threshold -= __shfl_sync(kAllLanes, through - mass, chosen);
    return chosen;
  }
};

__global__ void __launch_bounds__(kMaxThreads, 1) sample_rows(const Sample op, SampleFaults faults) {
  take_turn();
  const int64_t row = blockIdx.x;
  const RowState state = op.state(row);
  const int32_t position = *state.position;
  if (position == -1) return;
  if (position < 0 || *state.count < 0 || *state.count >= op.sampled.cols) return report(faults.state);
  const float asked = *op.temperatures.row<float>(row), temperature = asked == 0 ? 1 : asked;
  if (!(asked >= 0 && is_finite(asked))) return report(faults.temperature);

  SampleShared& shared = *shared_memory<SampleShared>();
  const float* logits = op.logits.row<float>(row);
  const uint32_t* key = op.keys.row<uint32_t>(row);
  const int parts = blockDim.x / kLanes;
  Draw draw{SoftmaxSums(temperature), asked == 0, uniform(key[0], key[1], position)};
  int64_t begin = 0, end = op.logits.cols;
  for (bool whole_row = true; whole_row || end - begin > 1; whole_row = false) {
    const bool vectors = whole_row && end % 8 == 0;
    const int64_t size = round_up(ceil_div(end - begin, parts), vectors ? 8 : 1);
    const int64_t first = begin + warp_index() * size, last = min(first + size, end);
    const SoftmaxSums part =
        vectors ? sum_part<8>(logits, first, last, temperature) : sum_part<1>(logits, first, last, temperature);
    if (lane_index() == 0) {
      shared.tops[warp_index()] = part.top;
      shared.masses[warp_index()] = part.mass;
    }
    __syncthreads();
    if (warp_index() == 0) {
      const int chosen = draw.choose(shared, parts, whole_row);
      if (threadIdx.x == 0) shared.chosen = chosen;
    }
    __syncthreads();
    if (shared.chosen < 0) return report(faults.logits);
    begin += shared.chosen * size;
    end = min(begin + size, end);
  }
  if (threadIdx.x == 0)
    advance_row(state, int32_t(begin), draw.row.log_prob(logits[begin]), *op.last_positions.row<int32_t>(row),
                op.stop_tokens.row<int32_t>(), op.stop_tokens.rows);
}

}  // namespace

void add_steps(Plan& plan, const Sample& op) {
  const SampleFaults faults{plan.fault("a position or count is out of range"),
                            plan.fault("a temperature must be finite and not negative"),
                            plan.fault("the logits are not finite", kNotFinite)};
  const int threads = std::max(4 * kLanes, threads_for(op.logits.cols / 32, kMaxThreads));
  plan.launch(sample_rows, {grid_of(op.logits.rows), threads, sizeof(SampleShared)}, op, faults);
}

}  // namespace rl::gpu
