/**
 * All that the page knows, as a pure function of what has happened. Three rules keep each key on its own problem:
 *
 * - One request is under way at a time, and it is sent again until it is answered.
 * - The page leaves a problem only once all that was given for it is saved.
 * - From the moment that a move is asked for, inputs wait for the problem that it leads to.
 */
import {
  DIMENSIONS,
  isSameVerdict,
  MAX_COMMENT,
  NO_VERDICT,
  type Status,
  titleOf,
  type Verdict,
} from "../../../data/review-terms.js";
import { mergedVerdict } from "./merge.js";
import type { Filter, Move, View } from "./view.js";

/** What the person does. */
export type Input =
  | { kind: "score"; value: number; row?: number }
  | { kind: "mark"; step: number }
  /** `text` is all that the comment's box holds. */
  | { kind: "comment"; text: string }
  | { kind: "decide"; status: Status }
  | { kind: "undo" }
  | { kind: "move"; to: Move["to"]; number?: number }
  | { kind: "filter"; filter: Partial<Filter> };

export type Call =
  | { kind: "save"; key: string; seen: Verdict; verdict: Verdict }
  | { kind: "move" | "refresh"; move: Move; filter: Filter };

/** What becomes of a call. `failed` leaves it open. */
export type Outcome =
  | { kind: "viewed"; view: View }
  | { kind: "stored"; verdict: Verdict }
  | { kind: "gone" }
  | { kind: "failed"; message: string };

export type Happening = Input | Outcome | { kind: "stale" } | { kind: "dismiss"; notice: Notice };

/** Something that was given here and did not take effect as it was meant. It stays until it is dismissed. */
export interface Notice {
  number: number;
  text: string;
}

interface Decision {
  id: string;
  key: string;
  number: number;
  status: Status;
  /** What taking it back brings back. */
  earlier: Status | null;
}

/** `append` is a comment that was typed before its problem came, and `restore` the second half of an undo. */
type Waiting = Input | { kind: "append"; text: string } | { kind: "restore"; decision: Decision };

export interface State {
  view: View | null;
  filter: Filter;
  /** The shown problem's verdict, as the server last had it and as it is here. */
  saved: Verdict;
  draft: Verdict;
  /** The row that the next digit scores. */
  row: number;
  move: Move | null;
  waiting: readonly Waiting[];
  call: Call | null;
  /** Why the call has not been answered. */
  trouble: string | null;
  /** Whether the view is to be fetched again. */
  isStale: boolean;
  notices: readonly Notice[];
  /** Those that were made on this page, with the latest last. */
  decisions: readonly Decision[];
  /** Whether the person chose the shown problem, and was not led to it by a verdict or an undo. */
  isChosen: boolean;
}

/** At the problem of that number, or else at the first that is unreviewed. */
export function firstState(filter: Filter, number?: number): State {
  const move: Move = number ? { to: "here", number } : { to: "onward", number: 0 };
  const nothing = { view: null, call: null, trouble: null, isStale: false, waiting: [], notices: [], decisions: [] };
  return advanced({ ...nothing, filter, move, saved: NO_VERDICT, draft: NO_VERDICT, row: 0, isChosen: true });
}

export function isSaved({ draft, saved, call, waiting }: State): boolean {
  const isChange = ({ kind }: Waiting) => kind !== "move" && kind !== "filter" && kind !== "mark";
  return isSameVerdict(draft, saved) && call?.kind !== "save" && !waiting.some(isChange);
}

/** A page that cannot move takes no keys: whoever presses `a` again must not approve problems that never appeared. */
export const isStalled = ({ move, trouble }: State): boolean => move !== null && trouble !== null;

/** During a move, the box holds only what is being typed for the problem to come. */
export function commentShown({ move, waiting, draft }: State): string {
  const last = waiting.at(-1);
  return !move ? draft.comment : last?.kind === "append" ? last.text : "";
}

/** What an undo takes back: the verdict of a problem that the person went to, or else the last that was given here. */
export function undoable({ view, draft: { status }, decisions, isChosen }: State): Decision | undefined {
  const problem = view?.problem;
  const shown = problem && status && { id: problem.id, key: problem.key, number: view.number, status, earlier: null };
  return (isChosen && shown) || decisions.at(-1) || shown || undefined;
}

const fromHere = ({ view }: State, to: Move["to"]): Move => ({ to, number: view!.number, key: view!.problem?.key });

function noticed(state: State, text: string): State {
  return { ...state, notices: [...state.notices, { number: state.view!.number, text }] };
}

function drafted(state: State, change: Partial<Verdict>): State {
  const draft = { ...state.draft, ...change };
  const over = draft.comment.slice(MAX_COMMENT);
  const next = { ...state, draft: { ...draft, comment: draft.comment.slice(0, MAX_COMMENT) } };
  return over ? noticed(next, `The comment is too long, so its end was not saved: ${over}`) : next;
}

/** The state once `input` has acted on the problem that is shown. */
function applied(state: State, input: Waiting): State {
  const { view, draft, decisions } = state;
  const problem = view!.problem;
  switch (input.kind) {
    case "move": {
      const move = input.number ? { to: input.to, number: input.number } : fromHere(state, input.to);
      return { ...state, move, isChosen: true };
    }
    case "filter":
      return { ...state, filter: { ...state.filter, ...input.filter }, move: fromHere(state, "found"), isChosen: true };
    case "mark":
      return { ...state, row: (state.row + input.step + DIMENSIONS.length) % DIMENSIONS.length };
    case "undo": {
      const decision = undoable(state);
      if (!decision) return state;
      const isLast = decision === decisions.at(-1);
      return {
        ...state,
        move: { to: "here", number: decision.number, key: decision.key },
        waiting: [{ kind: "restore", decision }, ...state.waiting],
        decisions: isLast ? decisions.slice(0, -1) : decisions.filter(({ key }) => key !== decision.key),
        isChosen: false,
      };
    }
    case "restore": {
      const { key, status, earlier } = input.decision;
      if (problem?.key === key && draft.status === status) return drafted(state, { status: earlier });
      return noticed(state, "Nothing was taken back, as the problem or its verdict has been changed elsewhere.");
    }
    case "append":
      if (!input.text) return state;
      if (!problem) return noticed(state, `No problem came after this one, so a comment was not saved: ${input.text}`);
      return drafted(state, { comment: draft.comment ? `${draft.comment}\n${input.text}` : input.text });
    case "comment":
      return problem ? drafted(state, { comment: input.text }) : state;
    case "score": {
      if (!problem) return state;
      const row = input.row ?? state.row;
      const scores = { ...draft.scores, [DIMENSIONS[row]!]: input.value };
      return drafted({ ...state, row: Math.min(row + 1, DIMENSIONS.length - 1) }, { scores });
    }
    case "decide": {
      if (!problem) return state;
      const { status } = input;
      const earlier = draft.status === status ? null : draft.status;
      return {
        ...drafted(state, { status }),
        move: fromHere(state, "onward"),
        decisions: [...decisions, { id: problem.id, key: problem.key, number: view!.number, status, earlier }],
        isChosen: false,
      };
    }
  }
}

function queued(state: State, input: Input): State {
  const { waiting, move } = state;
  const last = waiting.at(-1);
  // Each letter of a text takes the place of the one before it.
  const added = (item: Waiting, replaces: boolean) => ({
    ...state,
    waiting: [...(replaces ? waiting.slice(0, -1) : waiting), item],
  });
  if (input.kind === "comment" && move) return added({ kind: "append", text: input.text }, last?.kind === "append");
  if (input.kind === "filter" && last?.kind === "filter")
    return added({ kind: "filter", filter: { ...last.filter, ...input.filter } }, true);
  return isStalled(state) && input.kind !== "filter" ? state : added(input, false);
}

function clashText(part: string, { status, scores }: Verdict): string {
  if (part === "comment") return "Another page changed the comment at the same time. It now has both texts.";
  const score = scores[part as keyof typeof scores];
  const theirs = part === "status" ? `the verdict to ${status ?? "unreviewed"}` : `${part} to ${score}`;
  return titleOf(`another page had just set ${theirs}. That stays, unless you give yours again.`);
}

/** The state once the shown problem's verdict is known to be `stored`. */
function merged(state: State, stored: Verdict): State {
  const { verdict, clashes } = mergedVerdict(state.saved, stored, state.draft);
  const { status, scores, comment } = stored;
  const next = drafted({ ...state, saved: { status, scores, comment } }, verdict);
  return clashes.map((part) => clashText(part, stored)).reduce(noticed, next);
}

function arrived(state: State, view: View): State {
  const { status, scores, comment } = view.problem?.verdict ?? NO_VERDICT;
  const saved = { status, scores, comment };
  return { ...state, view, saved, draft: saved, row: 0 };
}

function refreshed(state: State, view: View): State {
  if (view.problem?.key === state.view!.problem?.key)
    return merged({ ...state, view }, view.problem?.verdict ?? NO_VERDICT);
  // What was given for the row as it was must not pass to the row as it is.
  if (state.move || !isSameVerdict(state.draft, state.saved)) return state;
  return noticed(arrived(state, view), "The row has changed in the file. It is shown as it is now.");
}

function answered(before: State, outcome: Exclude<Outcome, { kind: "failed" }>): State {
  const call = before.call!;
  const state = { ...before, call: null, trouble: null, isStale: call.kind === "save" };
  if (outcome.kind === "viewed")
    return call.kind === "move" ? arrived({ ...state, move: null }, outcome.view) : refreshed(state, outcome.view);
  if (outcome.kind === "stored") {
    const isOwn = call.kind === "save" && isSameVerdict(outcome.verdict, call.verdict);
    return isOwn ? { ...state, saved: call.verdict } : merged(state, outcome.verdict);
  }
  const { comment } = state.draft;
  const text = `The row has changed in the file, so its verdict was not saved.${comment && ` Your comment: ${comment}`}`;
  return noticed({ ...state, draft: state.saved }, text);
}

function nextCall(state: State): Call | null {
  const { view, saved, draft, move, filter } = state;
  if (!isSameVerdict(draft, saved)) return { kind: "save", key: view!.problem!.key, seen: saved, verdict: draft };
  if (move) return { kind: "move", move, filter };
  return state.isStale ? { kind: "refresh", move: fromHere(state, view!.problem ? "here" : "end"), filter } : null;
}

/** Lets inputs act until one asks for a move, and then makes the call that is due. */
function advanced(from: State): State {
  let state = from;
  while (!state.move && state.waiting.length > 0)
    state = applied({ ...state, waiting: state.waiting.slice(1) }, state.waiting[0]!);
  return { ...state, call: state.call ?? nextCall(state) };
}

export function stateAfter(state: State, happening: Happening): State {
  switch (happening.kind) {
    case "failed":
      return { ...state, trouble: happening.message };
    case "dismiss":
      return { ...state, notices: state.notices.filter((notice) => notice !== happening.notice) };
    case "stale":
      return advanced({ ...state, isStale: true });
    case "viewed":
    case "stored":
    case "gone":
      return advanced(answered(state, happening));
    default:
      return advanced(queued(state, happening));
  }
}
