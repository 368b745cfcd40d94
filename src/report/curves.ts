/** Turns the steps of a run into charts, in bounded memory. */
import type { Step } from "./health.js";
import type { Curve, Point, Series } from "./page/data.js";

/** More points than a chart has pixels for would show nothing more. */
const MAX_POINTS = 400;

interface Bucket {
  count: number;
  first: number;
  last: number;
  total: number;
  low: number;
  high: number;
}

/** A series in buckets of equally many steps. When there are too many, neighbours merge. */
export class Trace {
  #buckets = new Map<number, Bucket>();
  #width = 1;

  add(step: number, value: number): void {
    const single = { count: 1, first: step, last: step, total: value, low: value, high: value };
    this.#merge(Math.floor((step - 1) / this.#width), single);
    while (this.#buckets.size > MAX_POINTS) {
      const narrow = this.#buckets;
      this.#buckets = new Map();
      this.#width *= 2;
      for (const [index, bucket] of narrow) this.#merge(Math.floor(index / 2), bucket);
    }
  }

  /** Each bucket's mean, with its range, so that a spike still shows. */
  points(): Point[] {
    return [...this.#buckets.values()].map(({ count, first, last, total, low, high }) => {
      const middle = { x: (first + last) / 2, y: total / count };
      return this.#width === 1 ? middle : { ...middle, steps: [first, last], low, high };
    });
  }

  #merge(index: number, added: Bucket): void {
    const old = this.#buckets.get(index);
    this.#buckets.set(
      index,
      old
        ? {
            count: old.count + added.count,
            first: old.first,
            last: added.last,
            total: old.total + added.total,
            low: Math.min(old.low, added.low),
            high: Math.max(old.high, added.high),
          }
        : added,
    );
  }
}

type Stage = Curve["stage"];
type Plan = Omit<Curve, "series" | "stage"> & { figures(step: Step): Record<string, number | null | undefined> };

const SHARED: Plan[] = [
  { title: "Gradient norm", note: "before clipping", figures: (step) => ({ "gradient norm": step.grad_norm }) },
  { title: "Speed", note: "trained tokens a second", figures: (step) => ({ speed: step.tokens / step.seconds }) },
];

const PLANS: Record<Stage, Plan[]> = {
  grpo: [
    { title: "Reward", note: "mean of the sampled completions", figures: ({ reward }) => ({ reward }) },
    { title: "Accuracy", note: "share right", isShare: true, figures: ({ accuracy }) => ({ sampled: accuracy }) },
    { title: "KL", note: "from the reference, per token", figures: ({ kl }) => ({ KL: kl }) },
    { title: "Teacher", note: "KL to it, per token", figures: ({ teacher_kl }) => ({ KL: teacher_kl }) },
    { title: "Length", note: "tokens in a completion", figures: ({ mean_length }) => ({ length: mean_length }) },
    {
      title: "Turns",
      note: "and tool calls in an episode",
      figures: ({ mean_turns, mean_tool_calls }) => ({ turns: mean_turns, calls: mean_tool_calls }),
    },
    ...SHARED,
    {
      title: "Reward terms",
      note: "before their weights",
      figures: ({ reward_terms = {} }) => (Object.keys(reward_terms).length > 1 ? reward_terms : {}),
    },
    {
      title: "Wasted samples",
      note: "share of groups or completions",
      isShare: true,
      figures: ({ tied_share, cut_off_share, format_rate, tool_error_share }) => ({
        tied: tied_share,
        "cut off": cut_off_share,
        "no answer": typeof format_rate === "number" ? 1 - format_rate : null,
        "failed calls": tool_error_share,
      }),
    },
    { title: "Entropy", note: "per token", figures: ({ entropy }) => ({ entropy }) },
  ],
  dpo: [
    { title: "Loss", note: "per pair", figures: ({ loss }) => ({ training: loss }) },
    {
      title: "Preference accuracy",
      note: "share of pairs with a margin above 0",
      isShare: true,
      figures: ({ preference_accuracy }) => ({ training: preference_accuracy }),
    },
    { title: "Margin", note: "chosen reward less rejected reward", figures: ({ margin }) => ({ training: margin }) },
    {
      title: "Rewards",
      note: "beta times the log-probability gained on the reference",
      figures: ({ chosen_reward, rejected_reward }) => ({ chosen: chosen_reward, rejected: rejected_reward }),
    },
    ...SHARED,
  ],
  sft: [{ title: "Loss", note: "per trained token", figures: ({ loss }) => ({ training: loss }) }, ...SHARED],
};

/** A stage's validation checks, and the name of what they measure. */
export interface Validation {
  name: string;
  checks: readonly ({ step: number; value: number } & Pick<Step, keyof typeof ALSO_VALIDATED>)[];
}

/** The chart that each kind of validation is drawn on. Any other gets one of its own. */
const VALIDATED: Record<string, string> = { loss: "Loss", accuracy: "Accuracy", exact: "Accuracy", reward: "Reward" };

/** The further figures of DPO's checks, and their charts. */
const ALSO_VALIDATED = { preference_accuracy: "Preference accuracy", margin: "Margin" };

function seriesOf(checks: Validation["checks"], figure: keyof Validation["checks"][number]): Series {
  const trace = new Trace();
  for (const check of checks) if (Number.isFinite(check[figure])) trace.add(check.step, check[figure]!);
  return { label: "validation", points: trace.points(), isChecks: true };
}

/** The charts of one training stage. */
export class StageCurves {
  readonly #charts: { plan: Plan; traces: Map<string, Trace> }[];

  constructor(readonly stage: Stage) {
    this.#charts = PLANS[stage].map((plan) => ({ plan, traces: new Map() }));
  }

  add(step: Step): void {
    for (const { plan, traces } of this.#charts) {
      for (const [label, value] of Object.entries(plan.figures(step))) {
        if (!Number.isFinite(value)) continue;
        if (!traces.has(label)) traces.set(label, new Trace());
        traces.get(label)!.add(step.step, value!);
      }
    }
  }

  /** What was not measured gets no chart. */
  curves({ name, checks }: Validation): Curve[] {
    const { stage } = this;
    const curves = this.#charts.map(({ plan: { figures, ...chart }, traces }): Curve => {
      const series = [...traces].map(([label, trace]): Series => ({ label, points: trace.points() }));
      return { ...chart, stage, series };
    });
    if (checks.length > 0) {
      for (const [figure, chart] of Object.entries(ALSO_VALIDATED))
        curves
          .find(({ title }) => title === chart)
          ?.series.push(seriesOf(checks, figure as keyof typeof ALSO_VALIDATED));
      const series = seriesOf(checks, "value");
      const shared = curves.find(({ title }) => title === VALIDATED[name]);
      if (shared) shared.series.push(series);
      else curves.splice(1, 0, { stage, title: `Validation ${name}`, note: "of greedy replies", series: [series] });
    }
    return curves.filter(({ series }) => series.length > 0);
  }
}
