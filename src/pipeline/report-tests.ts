/** The part of a report that comes from the test evaluations and their analysis. */
import { type Comparison, compareSamples, formatDifference, formatP, isShare } from "../eval/analysis/compare.js";
import type { Diagnosis } from "../eval/analysis/diagnose.js";
import { levelOf } from "../eval/analysis/groups.js";
import { pairProblems } from "../eval/analysis/pairing.js";
import type { Sample } from "../eval/sample.js";
import type { Summary } from "../eval/summary.js";
import { clipped, leadingWithin } from "../report/clip.js";
import { comparisonFindings, type Finding } from "../report/health.js";
import type { Tested, TestProblem, TestReply, Tests } from "../report/page/data.js";
import { scoreRows } from "../report/scores.js";
import { turnsOf } from "../report/turns.js";
import type { AnalyzedEvaluation } from "./analyze.js";
import { formatScore, POLICY_NAMES, type Policy, type Results } from "./results.js";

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

function scoreDetail({ metric, accuracy_interval }: Summary): string {
  const range = metric === "accuracy" && accuracy_interval?.map((end) => formatScore(metric, end)).join(" to ");
  return range ? `${metric}, 95% interval ${range}` : metric;
}

function replyOf(
  { completion, episode, predicted, correct, reward, tokens }: Sample,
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

/** `evaluations` are those of a run's tested policies, from the earliest. The findings are those that need samples. */
export function reviewOf(
  results: Results,
  evaluations: readonly AnalyzedEvaluation[],
): { tests: Tests; findings: Finding[] } {
  const findings: Finding[] = [];
  const policies = evaluations.map((evaluation, i): Tested => {
    const policy = evaluation.stage!;
    const summary = results.test[policy]!;
    const { diagnoses, ...analysis } = evaluation.analysis;
    const changes = evaluations.slice(0, i).map((earlier) => {
      const comparison = compareSamples([scoresOf(earlier)], [scoresOf(evaluation)], { metric: summary.metric });
      if (policy === "sft") findings.push(...comparisonFindings(comparison, results.sampling ? "self" : "data"));
      return changeOf(earlier.stage!, comparison);
    });
    const [score, detail] = [formatScore(summary.metric, summary.score), scoreDetail(summary)];
    return { policy, name: POLICY_NAMES[policy], score, detail, changes: changes.reverse(), analysis };
  });
  const problems = problemsOf(evaluations);
  const table = scoreRows(policies.map(({ name, policy }) => [name, results.test[policy]!]));
  const shown = leadingWithin(problems, MAX_PROBLEM_CHARACTERS);
  return { tests: { policies, table, problems: shown, total: problems.length }, findings };
}
