// Each op's shapes, as `src/engine/device/ops.ts` states them. No kernel sees an op that did not pass here.
#include <utility>

#include "fields.h"
#include "recurrent_checks.h"

namespace rl {
namespace {

constexpr DType f32 = DType::f32, i32 = DType::i32;

Want any_weight() { return any_float(kAny, kAny).packed(); }

template <class Filling> Op fill_weight(const Fields& f, Want weight) {
  Filling op;
  op.weight = f.tensor("weight", weight.written());
  op.source = f.tensor("source", any_float(kAny, op.weight.cols));
  require(op.source.rows <= op.weight.rows, "source has more rows than weight");
  op.first_row = f.integer("firstRow", 0, op.weight.rows - op.source.rows);
  return op;
}

Op pack(const Fields& f) { return fill_weight<Pack>(f, any_weight()); }
Op quantise(const Fields& f) { return fill_weight<Quantise>(f, any_weight().quantised()); }

Op expand(const Fields& f) {
  const Tensor w = f.tensor("weight", any_weight().quantised());
  return Expand{w, f.tensor("y", Want(w.type, w.rows, w.cols).packed().written())};
}

Op embed(const Fields& f) {
  Embed op;
  op.weight = f.tensor("weight", any_weight());
  op.tokens = f.tensor("tokens", {i32, kAny, 1});
  op.y = f.tensor("y", Want(f32, op.tokens.rows, op.weight.cols).written());
  return op;
}

Op gather(const Fields& f) {
  Gather op;
  op.x = f.tensor("x", any_float(kAny, kAny));
  op.index = f.tensor("index", {i32, kAny, 1});
  op.scales = f.tensor("scales", Want(f32, op.x.rows, 1).optional());
  op.y = f.tensor("y", any_float(op.index.rows, op.x.cols).written());
  op.accumulate = f.has("accumulate") && f.flag("accumulate");
  return op;
}

Op copy(const Fields& f) {
  Copy op;
  const Tensor& x = op.x = f.tensor("x", any_float(kAny, kAny));
  const Tensor& y = op.y = f.tensor("y", any_float(x.rows, kAny).written().may_be(x));
  op.from = f.has("from") ? f.integer("from", 0, x.cols) : 0;
  op.to = f.has("to") ? f.integer("to", 0, y.cols) : 0;
  op.width = f.has("width") ? f.integer("width", 0, x.cols) : x.cols;
  op.count = f.has("count") ? f.integer("count", 1, x.cols) : 1;
  op.from_step = f.has("fromStep") ? f.integer("fromStep", op.width, x.cols) : op.width;
  op.to_step = f.has("toStep") ? f.integer("toStep", op.width, y.cols) : op.width;
  require(op.from + (op.count - 1) * op.from_step + op.width <= x.cols &&
              op.to + (op.count - 1) * op.to_step + op.width <= y.cols,
          "the columns run past the end of a row");
  const bool stays = x.type == y.type && x.cols == y.cols && op.from == op.to && op.from_step == op.to_step;
  require(x.data != y.data || x.rows == 0 || stays, "a copy in place must leave its columns where they are");
  op.scale = f.has("scale") ? f.number("scale") : 1;
  op.accumulate = f.has("accumulate") && f.flag("accumulate");
  return op;
}

StoredRows stored_rows_of(const Fields& f, bool stashes) {
  StoredRows op;
  op.store = f.tensor("store", Want(f32, kAny, kAny).written(stashes));
  op.slots = f.tensor("slots", {i32, kAny, 1});
  int64_t end = 0;
  for (const Fields& part : f.objects("parts")) {
    const Tensor rows = part.tensor("rows", any_float(op.slots.rows, kAny).written(!stashes));
    const int64_t bytes = rows.cols * element_bytes(rows.type), offset = round_up(end, StoredRows::kAlignment);
    op.parts.push_back({static_cast<char*>(rows.data), bytes, offset});
    end = offset + bytes;
  }
  require(end <= op.store.cols * 4, "the parts do not fit in a row of store");
  return op;
}

Op stash(const Fields& f) { return Stash{stored_rows_of(f, true)}; }
Op fetch(const Fields& f) { return Fetch{stored_rows_of(f, false)}; }

Lora lora_of(const Fields& op, const Tensor& weight, int64_t tokens, bool backward) {
  Lora lora;
  for (const Fields& f : op.objects("lora")) {
    const std::vector<Fields> parts = f.objects("parts");
    require(lora.part_count == 0 && !parts.empty() && parts.size() <= Lora::kMaxParts, "lora needs 1 to 4 parts");
    int64_t end = 0;
    for (const Fields& fields : parts) {
      Lora::Part& part = lora.parts[lora.part_count++];
      part.up = fields.tensor("up", {f32, lora.rank > 0 ? lora.rank : kAny, kAny});
      lora.rank = part.up.rows;
      require(lora.rank >= 1 && lora.rank <= Lora::kMaxRank, "the rank must be from 1 to 256");
      part.column = fields.integer("column", end, weight.rows - part.up.cols);
      end = part.column + part.up.cols;
      if (backward) part.d_up = fields.tensor("dUp", Want(f32, lora.rank, part.up.cols).written());
    }
    const int64_t width = lora.rank * lora.part_count;
    lora.scale = f.number("scale");
    lora.down = f.tensor("down", {f32, weight.cols, width});
    lora.hidden = f.tensor("hidden", Want(f32, tokens, width).written(!backward));
    if (backward) lora.d_down = f.tensor("dDown", Want(f32, weight.cols, width).written());
  }
  return lora;
}

Op linear(const Fields& f) {
  Linear op;
  const Tensor& w = op.weight = f.tensor("weight", any_weight().or_quantised());
  op.x = f.tensor("x", {w.type, kAny, w.cols});
  op.bias = f.tensor("bias", Want(f32, 1, w.rows).optional());
  op.y = f.tensor("y", Want(w.type, op.x.rows, w.rows).or_type(f32).written());
  op.lora = lora_of(f, w, op.x.rows, false);
  op.forward_only = f.has("forwardOnly") && f.flag("forwardOnly");
  return op;
}

Op linear_backward(const Fields& f) {
  LinearBackward op;
  const Tensor& w = op.weight = f.tensor("weight", any_weight().or_quantised());
  op.dy = f.tensor("dy", {w.type, kAny, w.rows});
  op.lora = lora_of(f, w, op.dy.rows, true);
  op.x = f.tensor("x", Want(w.type, op.dy.rows, w.cols).optional(op.lora.part_count == 0));
  op.dx = f.tensor("dx", Want(w.type, op.dy.rows, w.cols).optional().written());
  return op;
}

Op rms_norm(const Fields& f) {
  RmsNorm op;
  const Tensor& x = op.x = f.tensor("x", {f32, kAny, kAny});
  op.gain = f.tensor("gain", {f32, 1, x.cols});
  op.y = f.tensor("y", any_float(x.rows, x.cols).written());
  op.add = f.tensor("add", Want(op.y.type, x.rows, x.cols).optional());
  op.sum = f.tensor("sum", Want(f32, x.rows, x.cols).optional().written().may_be(x));
  require(bool(op.add) == bool(op.sum), "add and sum must come together");
  op.eps = f.number("eps");
  return op;
}

Op rms_norm_backward(const Fields& f) {
  RmsNormBackward op;
  const Tensor& x = op.x = f.tensor("x", {f32, kAny, kAny});
  op.gain = f.tensor("gain", {f32, 1, x.cols});
  op.dy = f.tensor("dy", any_float(x.rows, x.cols));
  op.dx = f.tensor("dx", Want(f32, x.rows, x.cols).written());
  op.rounded = f.tensor("rounded", Want(op.dy.type, x.rows, x.cols).written());
  op.eps = f.number("eps");
  op.accumulate = f.flag("accumulate");
  return op;
}

Heads heads_of(const Fields& f, int least_kv = 1) {
  const Heads heads{int(f.integer("heads", 1, 1024)), int(f.integer("kvHeads", least_kv, 1024)),
                    int(f.integer("headDim", 16, Heads::kMaxDim))};
  require(heads.kv == 0 || heads.query % heads.kv == 0, "heads must be a multiple of kvHeads");
  require(heads.dim % 16 == 0, "headDim must be a multiple of 16");
  return heads;
}

Rotation rotation_of(const Fields& f) {
  Rotation op;
  op.heads = heads_of(f, 0);
  op.qkv = f.tensor("qkv", any_float(kAny, op.heads.width()));
  op.positions = f.tensor("positions", {i32, op.qkv.rows, 1});
  op.table = f.tensor("table", {f32, kAny, kAny});
  require(op.table.cols > 0 && op.table.cols % 16 == 0 && op.table.cols <= op.heads.dim,
          "table's width must be a multiple of 16, up to headDim");
  op.gains = f.tensor("gains", Want(f32, op.heads.kv > 0 ? 2 : 1, op.heads.dim).optional());
  op.value_norm = f.has("valueNorm") && f.flag("valueNorm");
  op.eps = f.number("eps");
  return op;
}

Want written_like(const Tensor& tensor) { return Want(tensor.type, tensor.rows, tensor.cols).written(); }

Op rope(const Fields& f) {
  const Rotation op = rotation_of(f);
  return Rope{op, f.tensor("y", written_like(op.qkv).may_be(op.qkv))};
}

Op rope_backward(const Fields& f) {
  const Rotation op = rotation_of(f);
  return RopeBackward{op, f.tensor("grad", written_like(op.qkv))};
}

Attending attending_of(const Fields& f, bool forward, bool paged) {
  Attending op;
  const Heads& heads = op.heads = heads_of(f);
  const bool borrows = f.has("queries");
  require(!(paged && borrows && f.has("qkv")), "qkv and queries must not come together");
  op.queries = op.qkv = f.tensor("qkv", any_float(kAny, heads.width()).optional(paged && borrows));
  if (borrows)
    op.queries = f.tensor(
        "queries", paged ? any_float(kAny, heads.key_column(0)) : Want(op.qkv.type, op.qkv.rows, heads.key_column(0)));
  op.y = f.tensor("y", Want(op.queries.type, op.queries.rows, heads.key_column(0)).written(forward));
  op.log_sums = f.tensor("logSums", Want(f32, op.y.rows, heads.query).written(forward).optional(paged));
  op.scale = f.has("scale") ? f.number("scale") : 1 / sqrtf(float(heads.dim));
  require(op.scale > 0, "scale must be above 0");
  op.window = f.has("window") ? int32_t(f.integer("window", 1, INT32_MAX)) : Attending::kNoWindow;
  return op;
}

FlatAttention flat_attention_of(const Fields& f, bool forward) {
  const Attending op = attending_of(f, forward, false);
  return {op, f.tensor("segments", {i32, kAny, 3}),
          std::min(op.y.rows, f.tensor("skipped", Want(i32, kAny, 1).optional()).rows)};
}

Op attention(const Fields& f) { return Attention{flat_attention_of(f, true)}; }

Op attention_backward(const Fields& f) {
  const FlatAttention op = flat_attention_of(f, false);
  require(f.has("queries") == f.has("dQueries"), "queries and dQueries must come together");
  const Tensor dy = f.tensor("dy", {op.y.type, op.y.rows, op.y.cols}), d_qkv = f.tensor("dQkv", written_like(op.qkv));
  return AttentionBackward{op, dy, d_qkv, f.has("queries") ? f.tensor("dQueries", written_like(op.queries)) : d_qkv,
                           f.has("accumulate") && f.flag("accumulate")};
}

Op paged_attention(const Fields& f) {
  const Attending op = attending_of(f, true, true);
  const Tensor sequences = f.tensor("sequences", {i32, kAny, 3});
  const int64_t page = int64_t{2} * op.heads.kv * op.heads.dim * kPageTokens;
  return PagedAttention{op, f.tensor("positions", {i32, op.y.rows, 1}), sequences,
                        f.tensor("pageTable", {i32, sequences.rows, kAny}),
                        f.tensor("cache", Want(op.y.type, kAny, page).written(f.has("qkv")))};
}

Op swiglu_forward(const Fields& f) {
  Swiglu op;
  op.gelu = f.has("gelu") && f.flag("gelu");
  op.y = f.tensor("y", any_float(kAny, kAny).written());
  op.gate_up = f.tensor("gateUp", {op.y.type, op.y.rows, 2 * op.y.cols});
  return op;
}

Op swiglu_backward(const Fields& f) {
  SwigluBackward op;
  op.gelu = f.has("gelu") && f.flag("gelu");
  op.dy = f.tensor("dy", any_float(kAny, kAny));
  op.gate_up = f.tensor("gateUp", {op.dy.type, op.dy.rows, 2 * op.dy.cols});
  op.d_gate_up = f.tensor("dGateUp", written_like(op.gate_up));
  return op;
}

float cap_of(const Fields& f) {
  require(f.number("cap") > 0, "cap must be above 0");
  return f.number("cap");
}

Op soft_cap(const Fields& f) { return SoftCap{f.tensor("logits", Want(f32, kAny, kAny).written()), cap_of(f)}; }

Op log_probs(const Fields& f) {
  LogProbs op;
  op.cap = f.has("cap") ? cap_of(f) : 0;
  const Tensor& w = op.weight = f.tensor("weight", any_weight());
  op.hidden = f.tensor("hidden", Want(w.type, kAny, w.cols).optional());
  op.targets = f.tensor("targets", {i32, op.hidden ? op.hidden.rows : kAny, 1});
  const int64_t n = op.targets.rows;
  op.temperature = f.tensor("temperature", {f32, 1, 1});
  op.logits = f.tensor("logits", Want(f32, kAny, w.rows).written());
  require(op.logits.rows > 0, "logits needs at least one row");
  require(op.hidden || op.logits.rows >= n, "with no hidden, logits needs a row for each target");
  op.log_probs = f.tensor("logProbs", Want(f32, n, 1).written());
  op.entropies = f.tensor("entropies", Want(f32, n, 1).written());
  op.d_hidden = f.tensor("dHidden", Want(f32, n, w.cols).optional().written());
  return op;
}

Op sample(const Fields& f) {
  Sample op;
  op.logits = f.tensor("logits", Want(f32, kAny, kAny).written());
  const int64_t n = op.logits.rows;
  op.temperatures = f.tensor("temperatures", {f32, n, 1});
  op.keys = f.tensor("keys", {i32, n, 2});
  op.last_positions = f.tensor("lastPositions", {i32, n, 1});
  op.stop_tokens = f.tensor("stopTokens", {i32, kAny, 1});
  op.tokens = f.tensor("tokens", Want(i32, n, 1).written());
  op.positions = f.tensor("positions", Want(i32, n, 1).written());
  op.counts = f.tensor("counts", Want(i32, n, 1).written());
  op.sampled = f.tensor("sampled", Want(i32, n, kAny).written());
  op.log_probs = f.tensor("logProbs", Want(f32, n, op.sampled.cols).written());
  for (const Fields& fields : f.objects("steering")) {
    Steering& steering = op.steering;
    steering.rules = fields.tensor("rules", {i32, n, 5});
    steering.shares = fields.tensor("shares", {f32, n, 2});
    steering.edits = fields.tensor("edits", Want(f32, kAny, 4).written());
    steering.masks = fields.tensor("masks", {i32, kAny, ceil_div(op.logits.cols, 32)});
    steering.top_tokens = fields.tensor("topTokens", Want(i32, n, kAny).written());
    const int64_t top = steering.top_tokens.cols;
    steering.top_log_probs = fields.tensor("topLogProbs", Want(f32, n, top).written());
    require(top <= Steering::kMaxTop && top <= op.logits.cols, "topTokens has too many columns");
    require(op.logits.cols <= 1 << 24, "steering takes at most 2^24 logits in a row");
  }
  return op;
}

Op advantage(const Fields& f) {
  const Tensor rewards = f.tensor("rewards", {f32, kAny, kAny});
  return GroupAdvantage{rewards, f.tensor("advantages", written_like(rewards)), f.flag("scale")};
}

Op grad_norm(const Fields& f) {
  return GradNorm{f.tensor("grad", {f32, 1, kAny}), f.tensor("norm", Want(f32, 1, 1).written())};
}

Op adamw(const Fields& f) {
  AdamW op;
  op.params = f.tensor("params", Want(f32, 1, kAny).written());
  op.grad = f.tensor("grad", written_like(op.params));
  op.mean = f.tensor("mean", written_like(op.params));
  op.variance = f.tensor("variance", written_like(op.params));
  op.norm = f.tensor("norm", {f32, 1, 1});
  op.settings = f.tensor("settings", {f32, 1, 8});
  return op;
}

constexpr std::pair<const char*, Op (*)(const Fields&)> kReaders[] = {
    {Pack::name, pack},
    {Quantise::name, quantise},
    {Expand::name, expand},
    {Embed::name, embed},
    {Gather::name, gather},
    {Copy::name, copy},
    {Stash::name, stash},
    {Fetch::name, fetch},
    {Linear::name, linear},
    {LinearBackward::name, linear_backward},
    {RmsNorm::name, rms_norm},
    {RmsNormBackward::name, rms_norm_backward},
    {Rope::name, rope},
    {RopeBackward::name, rope_backward},
    {Attention::name, attention},
    {AttentionBackward::name, attention_backward},
    {PagedAttention::name, paged_attention},
    {Swiglu::name, swiglu_forward},
    {SwigluBackward::name, swiglu_backward},
    {SoftCap::name, soft_cap},
    {LogProbs::name, log_probs},
    {Sample::name, sample},
    {GroupAdvantage::name, advantage},
    {GradNorm::name, grad_norm},
    {AdamW::name, adamw},
    {Convolve::name, recurrent::convolve},
    {ConvolveBackward::name, recurrent::convolve_backward},
    {DeltaRule::name, recurrent::delta_rule},
    {DeltaRuleBackward::name, recurrent::delta_rule_backward},
    {Gate::name, recurrent::gate},
    {GateBackward::name, recurrent::gate_backward},
};

}  // namespace

Op checked_op(const Spec& spec, const std::vector<int64_t>* extents, Ranges& written) {
  std::vector<Fields::Use> uses;
  const Fields fields(spec, extents, written, uses);
  const std::string& name = fields.text("op");
  try {
    for (const auto& [known, read] : kReaders) {
      if (name != known) continue;
      const Op op = read(fields);
      for (const Fields::Use& use : uses)
        if (use.written) written.add(use.begin, use.end);
      return op;
    }
    throw Error("there is no such op");
  } catch (const Error& error) {
    throw Error(name + ": " + error.what());
  }
}

}  // namespace rl
