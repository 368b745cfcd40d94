/** The part of a report that comes from the test evaluations and their analysis. */
import { type Comparison, compareSamples, formatDifference, formatP, isShare } from "../../eval/analysis/compare.js";
import type { Diagnosis } from "../../eval/analysis/diagnose.js";
import { levelOf } from "../../eval/analysis/groups.js";
import { pairProblems } from "../../eval/analysis/pairing.js";
import type { Summary } from "../../eval/summary.js";
import { clipped, leadingWithin } from "../../report/clip.js";
import { comparisonFindings, type Finding } from "../../report/health.js";
import { callsText, verdictsOf } from "../../report/judges.js";
import type { Tested, TestProblem, TestReply, Tests } from "../../report/page/data.js";
import { formatGainNotes, intervalText, scoreRows } from "../../report/scores.js";
import { turnsOf } from "../../report/turns.js";
import type { Sample } from "../../tasks/sample.js";
import type { AnalyzedEvaluation } from "../commands/analyze.js";
import { formatScore, POLICY_NAMES, type Policy, type Results } from "../folder/results.js";

/** All of GSM8K's test split for three policies is under half of this. */
const MAX_PROBLEM_CHARACTERS = 12e6;

function changeOf(from: Policy, comparison: Comparison): Tested["changes"][number] {
  const { metric, verdict, difference, interval, p_value, fixed, broken } = comparison;
  const change = `${formatDifference(metric, difference)}${isShare(metric) ? " points" : ""} vs ${POLICY_NAMES[from]}`;
  const detail = [
    isShare(metric) ? `${fixed} fixed, ${broken} broken` : `${fixed} higher, ${broken} lower`,
    interval?.map((end) => formatDifference(metric, end)).join(" to "),
    p_value !== null && `p = ${formatP(p_value)}`.replace("= <", "<"),
  ];
  return {
    verdict,
    headline: verdict === "noise" ? `${change}, which may be noise` : change,
    detail: detail.filter(Boolean).join(" · "),
  };
}

function scoreDetail({ metric, accuracy_interval, reward_interval }: Summary): string {
  const range = intervalText(metric, metric === "accuracy" ? accuracy_interval : reward_interval);
  return range ? `${metric}, 95% interval ${range}` : metric;
}

function replyOf(
  { completion, episode, predicted, correct, reward, tokens, judgements }: Sample,
  diagnosis: Diagnosis | undefined,
): TestReply {
  const equation = diagnosis?.false_equation;
  return {
    completion: clipped(completion),
    turns: turnsOf(episode),
    predicted: predicted && clipped(predicted),
    correct,
    reward,
    tokens,
    verdicts: verdictsOf(judgements),
    error: diagnosis && {
      category: diagnosis.category ?? "unclassified",
      evidence: clipped(diagnosis.evidence),
      falseStep: equation ? { start: equation.start, end: equation.end } : undefined,
    },
  };
}

function problemsOf(evaluations: readonly AnalyzedEvaluation[]): TestProblem[] {
  const diagnosisOf = new Map(
    evaluations.flatMap(({ samples, analysis }) =>
      samples.filter(({ correct }) => correct === false).map((sample, i) => [sample, analysis.diagnoses[i]!]),
    ),
  );
  return pairProblems(evaluations.map(({ samples }) => samples)).map((samples) => {
    const problem = samples[0]!;
    return {
      id: problem.id,
      question: clipped(problem.question),
      answer: problem.answer && clipped(problem.answer),
      solution: problem.solution ? clipped(problem.solution) : undefined,
      level: levelOf(problem),
      replies: samples.map((sample) => replyOf(sample, diagnosisOf.get(sample))),
    };
  });
}

/** Only the scores are compared here. Without the texts, no error is classed a second time. */
function scoresOf({ samples }: AnalyzedEvaluation): Sample[] {
  return samples.map((sample) => ({ ...sample, completion: "", episode: undefined, solution: null }));
}

/** Only hidden answers leave a summary with no score. */
export function testedOf(policy: Policy, name: string, summary: Summary, evaluation: AnalyzedEvaluation): Tested {
  const { diagnoses, ...analysis } = evaluation.analysis;
  const score = summary.score === null ? "-" : formatScore(summary.metric, summary.score);
  return { policy, name, score, detail: scoreDetail(summary), changes: [], analysis };
}

/** The three lists go together, item by item. */
export function testsOf(
  policies: Tested[],
  summaries: readonly Summary[],
  evaluations: readonly AnalyzedEvaluation[],
): Tests {
  const problems = problemsOf(evaluations);
  const named = policies.map(({ name }, i): [string, Summary] => [name, summaries[i]!]);
  const table = scoreRows(named);
  const calls = policies.flatMap(({ name }, i) => [
    ...callsText(name, summaries[i]!),
    ...new Set(Object.values(summaries[i]!.judges ?? {}).flatMap(({ warning }) => warning ?? [])),
  ]);
  calls.unshift(...formatGainNotes(named));
  return { policies, table, calls, problems: leadingWithin(problems, MAX_PROBLEM_CHARACTERS), total: problems.length };
}

/** `evaluations` are those of a run's tested policies, from the earliest. The findings are those that need samples. */
export function reviewOf(
  results: Results,
  evaluations: readonly AnalyzedEvaluation[],
): { tests: Tests; findings: Finding[] } {
  const findings: Finding[] = [];
  const policies = evaluations.map((evaluation, i): Tested => {
    const policy = evaluation.stage!;
    const summary = results.test[policy]!;
    const changes = evaluations.slice(0, i).map((earlier) => {
      const comparison = compareSamples([scoresOf(earlier)], [scoresOf(evaluation)], { metric: summary.metric });
      if (policy === "sft") findings.push(...comparisonFindings(comparison, results.sampling ? "self" : "data"));
      return changeOf(earlier.stage!, comparison);
    });
    return { ...testedOf(policy, POLICY_NAMES[policy], summary, evaluation), changes: changes.reverse() };
  });
  const summaries = policies.map(({ policy }) => results.test[policy]!);
  return { tests: testsOf(policies, summaries, evaluations), findings };
}
