// gradNorm and adamW over flat fp32 parameters. Squares are summed in fp64, within fixed pieces and then across them.
#include "kernels.h"

namespace rl {
namespace {

constexpr int64_t kPiece = 1 << 16;

template <class Body> void for_pieces(Pool& pool, int64_t size, const Body& body) {
  pool.run(ceil_div(size, kPiece), 0,
           [&](int64_t piece, float*) { body(piece * kPiece, std::min(size, (piece + 1) * kPiece)); });
}

}  // namespace

void run(Pool& pool, const GradNorm& op) {
  const float* grad = op.grad.row<float>();
  std::vector<double> squares(ceil_div(op.grad.cols, kPiece));
  for_pieces(pool, op.grad.cols, [&](int64_t begin, int64_t end) {
    double sum = 0;
    for (int64_t i = begin; i < end; i++) sum += double{grad[i]} * grad[i];
    squares[begin / kPiece] = sum;
  });
  double total = 0;
  for (const double sum : squares) total += sum;
  *op.norm.row<float>() = float(std::sqrt(total));
}

void run(Pool& pool, const AdamW& op) {
  const AdamWSettings settings = load_bits<AdamWSettings>(op.settings.data);
  const float norm = *op.norm.row<float>();
  float *params = op.params.row<float>(), *grad = op.grad.row<float>();
  float *mean = op.mean.row<float>(), *variance = op.variance.row<float>();
  for_pieces(pool, op.params.cols, [&](int64_t begin, int64_t end) {
    for_lanes(end - begin, [&](int64_t lane, int n) {
      const int64_t i = begin + lane;
      Vec p = load(params + i, n), g = load(grad + i, n), m = load(mean + i, n), v = load(variance + i, n);
      adamw_update(settings, norm, p, g, m, v);
      store(params + i, p, n), store(grad + i, g, n), store(mean + i, m, n), store(variance + i, v, n);
    });
  });
}

}  // namespace rl
