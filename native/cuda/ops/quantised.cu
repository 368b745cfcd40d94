// quantise and expand. A quantised weight [N, K] is its rows of codes, each padded to whole blocks, and then its rows
// of scales. The source and the expanded values are rounded to bf16.
#include "cuda/kernel.cuh"

namespace rl::gpu {
namespace {

// One row of a quantised weight.
template <int Bits> struct CodedRow {
  static constexpr int kBlockWords = kBlockValues / kWordCodes<Bits>;
  uint32_t* words;
  bf16* scales;

  RL_DEVICE CodedRow(const Tensor& weight, int64_t row) {
    const int64_t blocks = ceil_div(weight.cols, kBlockValues);
    uint32_t* start = static_cast<uint32_t*>(weight.data);
    words = start + row * blocks * kBlockWords;
    scales = reinterpret_cast<bf16*>(start + weight.rows * blocks * kBlockWords) + row * blocks;
  }
};

// A thread takes a block.
template <int Bits, class Source> __global__ void quantise_rows(const Quantise op) {
  take_turn();
  const Source* from = op.source.row<Source>(blockIdx.x);
  const CodedRow<Bits> to(op.weight, op.first_row + blockIdx.x);
  for_columns<kBlockValues>(op.source.cols, [&](int64_t first) {
    const auto value_at = [&](int i) {
      bf16 value{};
      if (first + i < op.source.cols) store_as(&value, to_float(from[first + i]));
      return value;
    };
    // Compared as integers, NaN is the largest, so it spoils its block and does not vanish.
    int largest = 0;
    for (int i = 0; i < kBlockValues; i++) largest = max(largest, value_at(i).bits & 0x7fff);
    const bf16 scale{uint16_t(largest)};
    to.scales[first / kBlockValues] = scale;
    for (int at = 0; at < kBlockValues; at += kWordCodes<Bits>) {
      uint32_t word = 0;
      for (int i = 0; i < kWordCodes<Bits>; i++) {
        const float code = nearest_code<Bits>(to_float(value_at(at + i)), to_float(scale));
        uint32_t bits;
        memcpy(&bits, &code, sizeof bits);
        word |= (bits & ((1 << Bits) - 1)) << Bits * i;
      }
      to.words[(first + at) / kWordCodes<Bits>] = word;
    }
  });
}

// It writes a row's padding too, as `y` may have held a weight of another shape.
template <int Bits> __global__ void expand_rows(const Expand op) {
  take_turn();
  const CodedRow<Bits> from(op.weight, blockIdx.x);
  bf16* to = op.y.row<bf16>() + blockIdx.x * packed_stride(op.y);
  for_columns<8>(packed_stride(op.y), [&](int64_t column) {
    const float unit = level_unit<Bits>(to_float(from.scales[column / kBlockValues]));
    const uint32_t* words = from.words + column / kWordCodes<Bits>;
    Floats<8> values;
#pragma unroll
    for (int i = 0; i < 8; i++) {
      const uint32_t code = words[i / kWordCodes<Bits>] >> i % kWordCodes<Bits> * Bits;
      values[i] = (Bits == 8 ? float(int8_t(code)) : nf4_levels()[code & 15]) * unit;
    }
    store(to + column, values);
  });
}

}  // namespace

void add_steps(Plan& plan, const Quantise& op) {
  with_code_bits(op.weight.code_bits, [&](auto bits) {
    constexpr int kBits = decltype(bits)::value;
    plan.launch(op.source.type == DType::bf16 ? quantise_rows<kBits, bf16> : quantise_rows<kBits, float>,
                over_columns(op.source.rows, ceil_div(op.source.cols, kBlockValues)), op);
  });
}

void add_steps(Plan& plan, const Expand& op) {
  plan.launch(op.weight.code_bits == 8 ? expand_rows<8> : expand_rows<4>,
              over_columns(op.y.rows, packed_stride(op.y) / 8), op);
}

}  // namespace rl::gpu
