/** The turns that show a model what to do with a problem. */

import { calculate, calculator } from "../agents/tools/calculator.js";
import type { Problem } from "../data/problem.js";
import { column } from "../data/row.js";
import type { Message, ToolSpec } from "../engine/text/message.js";
import type { Demonstration } from "../engine/text/sequences.js";
import { CALCULATOR_NOTE, notedSolution } from "./maths/worked-solution.js";

function resultOf(expression: string): string | undefined {
  try {
    return calculate(expression);
  } catch {
    return undefined;
  }
}

/** A turn for each of GSM8K's `<<48/2=24>>` notes. The result is the calculator's own, as it will be in an episode. */
function calculatorTurns(noted: string): Message[] {
  const turns: Message[] = [];
  let [said, done] = ["", 0];
  for (const { 0: note, index } of noted.matchAll(CALCULATOR_NOTE)) {
    said += noted.slice(done, index);
    done = index + note.length;
    const expression = note.slice(2, -2).split("=")[0]!.trim();
    const result = resultOf(expression);
    // A note such as <<5=5>> works nothing out.
    if (result === undefined || !/\d\D*[-+*/^%]/.test(expression)) continue;
    const { name } = calculator;
    turns.push(
      { role: "assistant", content: said.trim(), tool_calls: [{ name, arguments: { expression } }] },
      { role: "tool", name, content: result },
    );
    said = "";
  }
  return [...turns, { role: "assistant", content: (said + noted.slice(done)).trim() }];
}

/** A problem's solution with its notes as calls, if it has any and a calculator is among `tools`. */
function calculated(problem: Problem, tools: readonly ToolSpec[]): Message[] | undefined {
  const hasCalculator = tools.some(
    ({ name, parameters }) => name === calculator.name && "expression" in Object(parameters.properties),
  );
  const noted = hasCalculator ? notedSolution(problem, column(problem, "solution")) : undefined;
  const turns = noted === undefined ? [] : calculatorTurns(noted);
  return turns.length > 1 ? turns : undefined;
}

/** Each unbroken run of wanted turns, after all that comes before it. */
function wantedRuns(prompt: readonly Message[], turns: readonly Message[], isWanted: (turn: Message) => boolean) {
  const runs: { prompt: Message[]; turns: Message[] }[] = [];
  let isInRun = false;
  for (const [i, turn] of turns.entries()) {
    if (turn.role === "assistant" && isWanted(turn) && !isInRun)
      runs.push({ prompt: [...prompt, ...turns.slice(0, i)], turns: [] });
    if (turn.role === "assistant") isInRun = isWanted(turn);
    if (isInRun) runs.at(-1)!.turns.push(turn);
  }
  return runs;
}

/** What SFT trains on of one problem, if anything. `prompt` is its messages, and `tools` are those that it can run. */
export function demonstrationsOf(
  problem: Problem,
  prompt: readonly Message[],
  tools: readonly ToolSpec[],
  trainOn: "all" | "last",
): Demonstration[] {
  const { turns, unwanted, call, isVerbatim } = problem;
  if (turns && isVerbatim) return [{ prompt, turns, isVerbatim }];
  if (turns) {
    const wanted = turns.filter((turn) => turn.role === "assistant" && !unwanted?.has(turn));
    return wantedRuns(prompt, turns, (turn) => (trainOn === "all" ? wanted.includes(turn) : turn === wanted.at(-1)));
  }
  // A bare answer is no worked solution, but it does end a conversation.
  const content =
    problem.solution ?? (problem.isReply && (problem.since || problem.earlier) ? problem.writtenAnswer : null);
  if (content === null || problem.isUnasked) return [];
  return [{ prompt, turns: calculated(problem, tools) ?? [call ?? { role: "assistant", content }], isVerbatim }];
}
