/** Regular expressions as automata over code points, so that a string can be held to several at once. */
import {
  CharSet,
  DFA,
  type Element,
  JS,
  NFA,
  type NoParent,
  TooManyNodesError,
  type TransitionIterable,
  visitAst,
} from "refa";
import { Unsupported } from "./rules.js";

const MOST_NODES = 5000;
const OPTIONS = { maxCharacter: 0x10ffff };
const set = (...ranges: [number, number][]) =>
  CharSet.empty(OPTIONS.maxCharacter).union(ranges.map(([min, max]) => ({ min, max })));

/** What a string may hold: no surrogate, and of the control characters only tabs and line ends. */
const ALPHABET = set([0x09, 0x0a], [0x0d, 0x0d], [0x20, 0x7e], [0xa0, 0xd7ff], [0xe000, 0x10ffff]);
export const BEYOND_ASCII = ALPHABET.without({ min: 0, max: 0x7f });
/** Each text stands between these two surrogates, which `^` and `$` then match as they would any character. */
const [START, END] = [0xd800, 0xd801];
const START_CLASS = { type: "CharacterClass", characters: set([START, START]) } as const;
const END_CLASS = { type: "CharacterClass", characters: set([END, END]) } as const;

type Sequence = { type: "Concatenation"; elements: NoParent<Element>[] };

const limited = <Node>(Factory: new (limit: number) => { createNode(): Node }) => new Factory(MOST_NODES);

function minimal<Node>(automaton: TransitionIterable<Node>): DFA {
  const dfa = DFA.fromFA(automaton, limited(DFA.LimitedNodeFactory));
  dfa.removeUnreachable();
  dfa.minimize();
  return dfa;
}

const both = (a: DFA, b: DFA) => minimal(DFA.fromIntersection(a, b, limited(DFA.LimitedNodeFactory)));

function not(dfa: DFA): DFA {
  dfa.complement();
  return dfa;
}

/** The texts in which one of `alternatives` is found. Lookaheads count only right after `^`. */
function found(alternatives: Sequence[]): DFA {
  const [first, second, ...rest] = alternatives.length === 1 ? alternatives[0]!.elements : [];
  if (first === START_CLASS && second?.type === "Assertion" && second.kind === "ahead") {
    const atStart = (elements: Sequence["elements"]): Sequence[] => [
      { type: "Concatenation", elements: [first, ...elements] },
    ];
    const ahead = found(atStart([{ type: "Alternation", alternatives: second.alternatives }]));
    return both(second.negate ? not(ahead) : ahead, found(atStart(rest)));
  }
  const factory = limited(NFA.LimitedNodeFactory);
  const nfa = NFA.fromRegex(alternatives, OPTIONS, { assertions: "throw" }, factory);
  nfa.prepend(NFA.all(OPTIONS), factory);
  nfa.append(NFA.all(OPTIONS), factory);
  return minimal(nfa);
}

function anyText(): DFA {
  const nfa = NFA.fromCharSet(ALPHABET);
  nfa.quantify(0, Infinity);
  nfa.prepend(NFA.fromCharSet(START_CLASS.characters));
  nfa.append(NFA.fromCharSet(END_CLASS.characters));
  return minimal(nfa);
}

/** refa reads `^` as "no character behind", and `$` as "none ahead". */
function withEdges(element: NoParent<Element>): NoParent<Element> {
  if (element.type === "CharacterClass") return { ...element, characters: element.characters.intersect(ALPHABET) };
  if (element.type !== "Assertion" || !element.negate || element.alternatives.length !== 1) return element;
  const [only, ...others] = element.alternatives[0]!.elements;
  if (others.length > 0 || only?.type !== "CharacterClass" || !only.characters.isAll) return element;
  return element.kind === "behind" ? START_CLASS : END_CLASS;
}

function automatonOf(source: string): DFA {
  const { expression } = JS.Parser.fromLiteral({ source, flags: "u" }).parse({
    assertions: "parse",
    backreferences: "throw",
    maxBackreferenceWords: 0,
    maxNodes: MOST_NODES,
  });
  visitAst(expression, {
    onConcatenationEnter(node) {
      (node as Sequence).elements = (node as Sequence).elements.map(withEdges);
    },
  });
  return found(expression.alternatives);
}

/** A state of an automaton: where each set of characters leads, and whether the text may end here. */
export interface State {
  next: [CharSet, State][];
  mayEnd: boolean;
}

/** The first state of the texts in which every one of `sources` is found, as JSON Schema reads them. Undefined if there are none. */
export function matchingAll(sources: readonly string[]): State | undefined {
  let dfa: DFA;
  try {
    dfa = sources.map(automatonOf).reduce(both, anyText());
  } catch (error) {
    if (error instanceof TooManyNodesError) throw new Unsupported("takes too many states");
    throw new Unsupported("is not valid, or has a backreference, \\b, or a lookaround other than right after ^");
  }
  const states = new Map<DFA.Node, State>();
  const stateOf = (node: DFA.Node): State => {
    if (states.has(node)) return states.get(node)!;
    const end = node.out.get(END);
    const state: State = { next: [], mayEnd: end !== undefined && dfa.finals.has(end) };
    states.set(node, state);
    for (const [target, all] of node.out.invert(OPTIONS.maxCharacter)) {
      const characters = all.intersect(ALPHABET);
      if (!characters.isEmpty) state.next.push([characters, stateOf(target)]);
    }
    return state;
  };
  const first = dfa.initial.out.get(START);
  return first && stateOf(first);
}
