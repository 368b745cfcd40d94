// Scalar formulas that the CPU and CUDA kernels share. Templates also take the CPU's vector type.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#define RL_SHARED __host__ __device__ inline
#else
#define RL_SHARED inline
#endif

namespace rl {

struct bf16 {
  uint16_t bits;
};

RL_SHARED float to_float(float value) { return value; }

RL_SHARED float to_float(bf16 value) {
  const uint32_t word = uint32_t{value.bits} << 16;
  float result;
  memcpy(&result, &word, 4);
  return result;
}

RL_SHARED void store_as(float* to, float value) { *to = value; }

// Rounds to nearest, ties to even. NaN stays NaN.
RL_SHARED void store_as(bf16* to, float value) {
  uint32_t word;
  memcpy(&word, &value, 4);
  to->bits = value != value ? 0x7fc0 : uint16_t((word + 0x7fff + ((word >> 16) & 1)) >> 16);
}

RL_SHARED bool is_finite(float value) { return value - value == 0; }

template <class T> RL_SHARED T ceil_div(T value, int64_t divisor) { return T((value + divisor - 1) / divisor); }
template <class T> RL_SHARED T round_up(T value, int64_t multiple) { return T(ceil_div(value, multiple) * multiple); }

// A number in (0, 1) that depends only on a stream's key and a position: SplitMix64's output function.
RL_SHARED double uniform(uint32_t key_low, uint32_t key_high, int32_t position) {
  uint64_t z = ((uint64_t{key_high} << 32) | key_low) + (uint64_t(position) + 1) * 0x9e3779b97f4a7c15ull;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9ull;
  z = (z ^ (z >> 27)) * 0x94d049bb133111ebull;
  return (double((z ^ (z >> 31)) >> 12) + 0.5) / 4503599627370496.0;
}

constexpr int kPageTokens = 32;

// Where a position lies in its sequence's pages: what follows the prefix starts on a fresh page.
RL_SHARED int64_t cache_cell(int64_t position, int64_t prefix_length) {
  return position < prefix_length ? position : position - prefix_length + round_up(prefix_length, kPageTokens);
}

template <class T> RL_SHARED T position_of_cell(T cell, T prefix_length) {
  return cell < prefix_length ? cell : cell - (-prefix_length & (kPageTokens - 1));
}

// One row's state between decode steps. The `sample` op's contract says what a step does to it.
struct RowState {
  int32_t *token, *position, *count, *sampled;
  float* log_probs;
};

RL_SHARED void advance_row(const RowState& row, int32_t token, float log_prob, int32_t last_position,
                           const int32_t* stop_tokens, int64_t stop_count) {
  bool done = *row.position >= last_position;
  for (int64_t i = 0; i < stop_count; i++) done |= token == stop_tokens[i];
  row.sampled[*row.count] = token;
  row.log_probs[*row.count] = log_prob;
  *row.count += 1;
  *row.token = token;
  *row.position = done ? -1 : *row.position + 1;
}

RL_SHARED float inverse_rms(float sum_of_squares, int64_t count, float eps) {
  return 1.0f / sqrtf(sum_of_squares / float(count) + eps);
}

// `scaled` is gain · dy, and `mean_dot` is the mean of scaled · x over the row.
template <class V> RL_SHARED V rms_norm_gradient(V scaled, V x, float inverse, float mean_dot) {
  return (scaled - x * (inverse * inverse * mean_dot)) * inverse;
}

// Pass the negated sine for the gradient.
template <class V> RL_SHARED void rotate_pair(V& first, V& second, V cosine, V sine) {
  const V rotated = first * cosine - second * sine;
  second = second * cosine + first * sine;
  first = rotated;
}

// SiLU and GELU's tanh form are both `gate · sigmoid(argument)`.
constexpr float kGeluLinear = 1.5957691216057308f, kGeluCubic = 0.044715f * kGeluLinear;
template <class V> RL_SHARED V gate_argument(V gate, bool gelu) {
  return gelu ? gate * (kGeluLinear + kGeluCubic * gate * gate) : gate;
}

template <class V> RL_SHARED V swiglu(V gate, V up, V sigmoid) { return gate * sigmoid * up; }

template <class V> RL_SHARED void swiglu_gradient(V gate, V up, V sigmoid, bool gelu, V dy, V& d_gate, V& d_up) {
  const V stretched = gelu ? gate * (kGeluLinear + 3 * kGeluCubic * gate * gate) : gate;
  d_gate = dy * up * sigmoid * (1.0f + stretched * (1.0f - sigmoid));
  d_up = dy * gate * sigmoid;
}

// The slope of the soft cap, from its result. A cap of 0 is none.
template <class V> RL_SHARED V cap_slope(V capped, float cap) {
  const V share = capped * (cap > 0 ? 1 / cap : 0);
  return (1.0f - share) * (1.0f + share);
}

// Sums are in fp64 and in order, so equal rewards give exact zeros.
RL_SHARED void group_advantage(const float* rewards, int64_t size, bool scale, float* advantages) {
  double total = 0, squares = 0;
  int64_t count = 0;
  for (int64_t i = 0; i < size; i++) {
    if (rewards[i] != rewards[i]) continue;
    total += rewards[i];
    count++;
  }
  const double mean = count > 0 ? total / double(count) : 0;
  for (int64_t i = 0; i < size; i++)
    if (rewards[i] == rewards[i]) squares += (rewards[i] - mean) * (rewards[i] - mean);
  const double divisor = scale && count > 1 ? sqrt(squares / double(count - 1)) + 1e-4 : 1;
  for (int64_t i = 0; i < size; i++)
    advantages[i] = rewards[i] == rewards[i] ? float((rewards[i] - mean) / divisor) : 0.0f;
}

struct AdamWSettings {
  float rate, beta1, beta2, eps, weight_decay, correction1, correction2, max_norm;
};

RL_SHARED float square_root(float value) { return sqrtf(value); }

template <class V> RL_SHARED V square_root(V lanes) {
  for (size_t i = 0; i < sizeof(V) / sizeof(float); i++) lanes[i] = sqrtf(lanes[i]);
  return lanes;
}

template <class V>
RL_SHARED void adamw_update(const AdamWSettings& s, float norm, V& param, V& grad, V& mean, V& variance) {
  if (is_finite(norm)) {
    const float clip = s.max_norm / (norm + 1e-6f);
    const V g = clip < 1 ? grad * clip : grad;
    mean = s.beta1 * mean + (1 - s.beta1) * g;
    variance = s.beta2 * variance + (1 - s.beta2) * g * g;
    param = param * (1 - s.rate * s.weight_decay) -
            s.rate / s.correction1 * mean / (square_root(variance / s.correction2) + s.eps);
  }
  grad = V{};
}

}  // namespace rl
