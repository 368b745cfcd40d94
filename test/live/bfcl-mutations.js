/** Replies to BFCL's problems that are right, or nearly: other accepted values, other types, and broken text. */
import { apiName } from "#dist/tasks/bfcl/entry.js";
import { writeCalls } from "#dist/tasks/bfcl/results.js";
import { Foreign, Tuple, writeJson, writePython } from "#dist/tasks/bfcl/values.js";

/** Python that a model may write for a value. It is harmless, as the official decoder runs some of it. */
const EXPRESSIONS =
  String.raw`2+3 ; 10/2 ; 7//2 ; -7%3 ; 7.5//2 ; 2**10 ; 2**-1 ; 1/0 ; 10**-5 ; -2**2 ; 1<<3 ; 6&3 ; ~5 ; +5 ; --5 ;
  not True ; -True ; -(5) ; -x ; True+True ; 'a'+'b' ; 'a'*2 ; [1]+[2] ; 2*[0] ; (1,)+(2,) ; 'a'+1 ; x+1 ; math.pi ; 1 if x else 2 ;
  1<2 ; a and b ; lambda x: x ; {1, 2} ; {} ; () ; [] ; (1,) ; (1) ; ... ; None ; null ; true ; 5. ; .5 ; 5.e1 ; 1e3 ; 1_000 ; 1__0 ;
  007 ; 00 ; 0x1F ; 0b11 ; 1j ; 1+2j ; b'a' ; r'\d' ; u'a' ; f'{x}' ; 'a' 'b' ; '\x41\u00e9\n\d' ; '\x4' ; """a""" ; g(1) ; g(a=1) ;
  g(a=1, 2) ; g(*a) ; g(**a) ; g(x for x in y) ; data['sales'] ; data["sales"] ; x[1:2] ; [x for x in y] ; [*a] ; {**a} ; {[1]: 2} ;
  {1: 2} ; é ; 5° ; x.class ; $5 ; 2023-01-05 ; 2023-10-15 ; 5 km ; 50% ; (x := 1) ; await x ; print ; print(1) ; match ; (*a)`.split(
    /\s;\s+/,
  );
const INSERTS = [..."[](){},.:='\"\\#*-`\n\r\t 0ex", "\u00a0", "\n```", "\n</tool_call>", "NaN", "**", "1, "];
const WRAPPERS = [
  (text) => `\`\`\`\n${text}\n\`\`\``,
  (text) => `\`\`\`python\n${text}\n\`\`\``,
  (text) => `Sure: ${text}`,
  (text) => `${text} # done`,
  (text) => `${text}\n${text}`,
  (text) => ` ${text.slice(1, -1)}\n`,
  (text) => text.replaceAll("\n", ""),
  (text) => text.replaceAll(", ", ",\r\n  "),
  (text) => text.replaceAll('"arguments"', '"parameters"'),
  (text) => `<tool_call>\n[1]\n</tool_call>${text}`,
  (text) => `<tool_call>\n{oops\n</tool_call>${text}`,
  () => "No function fits.",
  () => "",
];

/** `random` gives numbers from 0 to 1. */
export function mutator(random) {
  const pick = (list) => list[Math.floor(random() * list.length)];
  const chance = (share) => random() < share;

  function accepted(options) {
    const chosen = new Map();
    for (const [key, values] of options) {
      const value = Array.isArray(values) ? pick(values) : values;
      const inner = (item) => (item instanceof Map ? accepted(item) : item);
      if (value !== "") chosen.set(key, Array.isArray(value) ? value.map(inner) : inner(value));
    }
    return chosen;
  }

  function changed(value, isPython) {
    if (isPython && chance(0.3)) return new Foreign(pick(EXPRESSIONS));
    if (chance(0.25)) return pick([null, true, false, 0n, 1n, 1, "", [], new Map(), [value], writePython(value)]);
    if (typeof value === "bigint") return pick([Number(value), value + 1n, -value]);
    if (typeof value === "number") return pick([BigInt(Math.round(value)), value * (1 + 2 ** -52)]);
    if (typeof value === "string") {
      const noise = pick([..." ,./-_*^'\"\t!İ"]);
      return pick([value.toUpperCase(), value + noise, value.replaceAll(" ", noise), value.slice(1)]);
    }
    if (Array.isArray(value)) {
      const at = Math.floor(random() * value.length);
      const inner = value.map((item, i) => (i === at || chance(0.3) ? changed(item, isPython) : item));
      return pick([inner, inner, value.toReversed(), value.slice(1), isPython ? new Tuple(value) : value]);
    }
    if (!(value instanceof Map)) return !value;
    const copy = new Map(value);
    const key = pick([...copy.keys()]);
    if (key === undefined || chance(0.1)) copy.set("extra", 1n);
    else if (chance(0.2)) copy.delete(key);
    else copy.set(key, changed(copy.get(key), isPython));
    return copy;
  }

  function callsFor({ expected, functions }, isPython) {
    let calls = expected.map(({ name, accepted: options }) => ({ name, arguments: accepted(options) }));
    if (calls.length === 0) calls = [{ name: functions[0].get("name"), arguments: new Map([["x", 1n]]) }];
    const call = pick(calls);
    if (chance(0.65)) call.arguments = changed(call.arguments, false);
    if (!(call.arguments instanceof Map) && chance(0.9)) call.arguments = new Map();
    const key = call.arguments instanceof Map ? pick([...call.arguments.keys()]) : undefined;
    if (isPython && key && chance(expected.length > 0 ? 0.3 : 0.8))
      call.arguments.set(key, changed(call.arguments.get(key), true));
    if (chance(0.05)) call.name = pick([apiName(call.name), call.name.toUpperCase(), `api.${call.name}`]);
    return chance(0.2) ? pick([calls.toReversed(), calls.toReversed(), calls.slice(1), [...calls, call]]) : calls;
  }

  function spoiled(text, share) {
    if (!chance(share)) return text;
    const at = Math.floor(random() * (text.length + 1));
    if (chance(0.3)) return pick(WRAPPERS)(text);
    return text.slice(0, at) + pick(["", pick(INSERTS), pick(INSERTS)]) + text.slice(at + pick([0, 0, 1]));
  }

  /** A result in the form that one of the official handlers stores. */
  return function resultFor(entry, handler) {
    const calls = callsFor(entry, handler === "prompt");
    const share = entry.expected.length > 0 ? 0.2 : 0.6;
    if (handler === "prompt" || handler === "qwen")
      return spoiled(writeCalls(calls, handler === "qwen" ? "tool" : "prompt"), share);
    return calls.map(({ name, arguments: given }) => ({
      [handler === "openai" && chance(0.95) ? apiName(name) : name]: spoiled(writeJson(given), share / 2),
    }));
  };
}
