// sample from `logits [T, V]`, a block per row. The warps split a range of tokens and each sums its part; the part that
// holds the draw becomes the next range. With 152,000 tokens that is one pass over the row and three short ones.
//
// Within a part, a lane sums in order in fp32 and a butterfly joins the lanes. Sums over parts, and the threshold, are
// fp64. If rounding leaves the threshold past a range's end, its last possible part is taken, so a token of probability
// 0 is never drawn. A steered row is drawn from twice: as it comes, for its sums, and then as it was changed.
#include "cuda/steer.cuh"

namespace rl::gpu {
namespace {

struct SampleShared {
  float tops[kLanes], masses[kLanes];
  // −1 if the logits give no distribution.
  int chosen;
};

struct SteeredShared : SampleShared {
  double slots[2][kLanes];
  int listed, list[Steering::kMaxTop];
};

struct SampleFaults {
  Fault state, temperature, logits, steering;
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

// The token, or −1 if the logits give no distribution. The first warp's `draw` is left with the row's sums.
RL_DEVICE int draw_token(Draw& draw, const float* logits, int64_t vocab, float temperature) {
  SampleShared& shared = *shared_memory<SampleShared>();
  const int parts = blockDim.x / kLanes;
  int64_t begin = 0, end = vocab;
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
    if (shared.chosen < 0) return -1;
    begin += shared.chosen * size;
    end = min(begin + size, end);
  }
  return int(begin);
}

// The likeliest tokens are listed in any order, and a lane then finds its token's place among them.
RL_DEVICE void list_top(const Steering& steering, int64_t t, SteeredRow& row, const SoftmaxSums& sums) {
  SteeredShared& shared = *shared_memory<SteeredShared>();
  const int count = steering.rules_of(t).top_count, bits = row.id_bits();
  if (count == 0) return;
  if (threadIdx.x == 0) shared.listed = 0;
  const uint64_t least = row.least_rank_of(count, bits);
  for (int i = threadIdx.x; i < row.size; i += blockDim.x)
    if (row.rank(i, bits) >= least) shared.list[atomicAdd(&shared.listed, 1)] = i;
  __syncthreads();
  if (int(threadIdx.x) < count) {
    const int token = shared.list[threadIdx.x];
    int place = 0;
    for (int i = 0; i < count; i++) place += row.rank(shared.list[i], bits) > row.rank(token, bits);
    steering.top_tokens.row<int32_t>(t)[place] = token;
    steering.top_log_probs.row<float>(t)[place] = sums.log_prob(row.logits[token]);
  }
  __syncthreads();
}

RL_DEVICE void steer(const Steering& steering, int64_t t, SteeredRow& row, float asked, const SampleFaults& faults) {
  const Rules& rules = steering.rules_of(t);
  const Shares& shares = steering.shares_of(t);
  for (int i = threadIdx.x; i < rules.edit_count; i += blockDim.x) {
    Edit& edit = steering.edits_of(t)[i];
    if (!edit.is_within(row.size)) {
      report(faults.steering);
      continue;
    }
    edit.apply(row.logits);
    if (!(row.logits[int32_t(edit.token)] < INFINITY)) report(faults.logits);
  }
  __syncthreads();
  if (rules.mask >= 0) row.keep_where([&](int i) { return is_allowed(steering.masks.row<uint32_t>(rules.mask), i); });
  if (asked > 0 && rules.top_k > 0 && rules.top_k < row.size) row.keep_top_k(rules.top_k);
  if (asked > 0 && (shares.top_p < 1 || shares.min_p > 0)) row.keep_shares(shares, asked);
  __syncthreads();
}

// For the first warp.
RL_DEVICE float unedited(const Steering& steering, int64_t t, int token, float logit) {
  float found = -INFINITY;
  for (int i = lane_index(); i < steering.rules_of(t).edit_count; i += kLanes)
    if (const Edit& edit = steering.edits_of(t)[i]; edit.token == float(token)) found = edit.bias;
  found = warp_reduce<Max>(found);
  return found > -INFINITY ? found : logit;
}

template <bool kSteered>
__global__ void __launch_bounds__(kMaxThreads, 1) sample_rows(const Sample op, SampleFaults faults) {
  take_turn();
  const int64_t row = blockIdx.x;
  const RowState state = op.state(row);
  const int32_t position = *state.position;
  if (position == -1) return;
  if (position < 0 || *state.count < 0 || *state.count >= op.sampled.cols) return report(faults.state);
  const float asked = *op.temperatures.row<float>(row), temperature = asked == 0 ? 1 : asked;
  if (!(asked >= 0 && is_finite(asked))) return report(faults.temperature);

  float* logits = op.logits.row<float>(row);
  const uint32_t* key = op.keys.row<uint32_t>(row);
  const Draw fresh{SoftmaxSums(temperature), asked == 0, uniform(key[0], key[1], position)};
  Draw own = fresh;
  int token = draw_token(own, logits, op.logits.cols, temperature);
  if (kSteered && token >= 0) {
    if (!op.steering.is_sound(row)) return report(faults.steering);
    SteeredRow steered{logits, int(op.logits.cols), shared_memory<SteeredShared>()->slots};
    list_top(op.steering, row, steered, own.row);
    if (op.steering.changes_logits(row)) {
      steer(op.steering, row, steered, asked, faults);
      Draw changed = fresh;
      token = draw_token(changed, logits, op.logits.cols, temperature);
    }
  }
  if (token < 0) return report(faults.logits);
  if (warp_index() > 0) return;
  const float logit = kSteered ? unedited(op.steering, row, token, logits[token]) : logits[token];
  if (threadIdx.x == 0)
    advance_row(state, token, own.row.log_prob(logit), *op.last_positions.row<int32_t>(row),
                op.stop_tokens.row<int32_t>(), op.stop_tokens.rows);
}

}  // namespace

void add_steps(Plan& plan, const Sample& op) {
  const SampleFaults faults{
      plan.fault("a position or count is out of range"), plan.fault("a temperature must be finite and not negative"),
      plan.fault("the logits are not finite", kNotFinite), plan.fault("a row's steering is out of range")};
  const int threads = std::max(4 * kLanes, threads_for(op.logits.cols / 32, kMaxThreads));
  const dim3 grid = grid_of(op.logits.rows);
  if (op.steering.rules)
    plan.launch(sample_rows<true>, {grid, threads, sizeof(SteeredShared)}, op, faults);
  else
    plan.launch(sample_rows<false>, {grid, threads, sizeof(SampleShared)}, op, faults);
}

}  // namespace rl::gpu
