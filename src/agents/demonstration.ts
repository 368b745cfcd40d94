/** The turns that show a model how to use its tools on a problem. */
import type { Problem } from "../data/problem.js";
import { column } from "../data/row.js";
import { isToolTurn, type Message, type ToolSpec } from "../engine/text/message.js";
import { CALCULATOR_NOTE, notedSolution } from "../tasks/maths/worked-solution.js";
import { calculate, calculator } from "./tools/calculator.js";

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

/** A row's own turns, or else its solution's notes as calls, where a calculator is among `tools`. */
function turnsOf(problem: Problem, tools: readonly ToolSpec[]): readonly Message[] | undefined {
  if (problem.turns) return problem.turns;
  const hasCalculator = tools.some(
    ({ name, parameters }) => name === calculator.name && "expression" in Object(parameters.properties),
  );
  const noted = hasCalculator ? notedSolution(problem, column(problem, "solution")) : undefined;
  const turns = noted === undefined ? [] : calculatorTurns(noted);
  return turns.length > 1 ? turns : undefined;
}

export interface Demonstration {
  prompt: readonly Message[];
  /** They begin with the assistant's, and each of those is trained. */
  turns: readonly Message[];
}

/** Undefined for a problem that has at most a solution in one reply. `asked` is its messages up to the question. */
export function demonstrationOf(
  problem: Problem,
  asked: readonly Message[],
  tools: readonly ToolSpec[],
): Demonstration | undefined {
  const turns = turnsOf(problem, tools);
  if (!asked.some(isToolTurn)) return turns && { prompt: asked, turns };
  // Calls made for an earlier question teach as much as those for the last.
  const content = problem.solution ?? problem.writtenAnswer;
  const ending: readonly Message[] = turns ?? (content === null ? [] : [{ role: "assistant", content }]);
  const first = asked.findIndex(({ tool_calls }) => tool_calls);
  return { prompt: asked.slice(0, first), turns: [...asked.slice(first), ...ending] };
}
