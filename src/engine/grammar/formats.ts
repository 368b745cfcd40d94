/** A pattern for each string `format` that is enforced. Each takes the usual forms, and nothing that Ajv would refuse. */
import { regexes } from "zod";

const inner = ({ source }: RegExp) => `(?:${source.slice(1, -1)})`;

const HOUR = String.raw`(?:[01]\d|2[0-3]):[0-5]\d`;
const TIME = String.raw`${HOUR}:[0-5]\d(?:\.\d{1,9})?(?:Z|[+-]${HOUR})`;
const LABEL = "[a-zA-Z0-9]+(?:-+[a-zA-Z0-9]+)*";
const ATOM = "[a-zA-Z0-9!#$%&'*+/=?^_`{|}~-]+";
const PATH = "(?:[a-zA-Z0-9._~!$&'()*+,;=:@/?-]|%[0-9a-fA-F]{2})*";
const HEX = "[0-9a-fA-F]";
const CLOCK = String.raw`T(?:\d+H(?:\d+M)?(?:\d+S)?|\d+M(?:\d+S)?|\d+S)`;

const PATTERNS: Record<string, string> = {
  date: inner(regexes.date),
  time: TIME,
  "date-time": `${inner(regexes.date)}T${TIME}`,
  duration: String.raw`P(?:\d+W|(?:\d+Y(?:\d+M)?(?:\d+D)?|\d+M(?:\d+D)?|\d+D)(?:${CLOCK})?|${CLOCK})`,
  email: String.raw`${ATOM}(?:\.${ATOM})*@${LABEL}(?:\.${LABEL})+`,
  hostname: String.raw`${LABEL}(?:\.${LABEL})*`,
  ipv4: inner(regexes.ipv4),
  ipv6: inner(regexes.ipv6),
  uri: String.raw`[a-z][a-z0-9+.-]*://${LABEL}(?:\.${LABEL})*(?::\d{1,4})?(?:[/?]${PATH})?(?:#${PATH})?`,
  uuid: `${HEX}{8}(?:-${HEX}{4}){3}-${HEX}{12}`,
};

/** The patterns that a string of this format must match. Undefined if it is not one of these. */
export function patternsOf(format: string): string[] | undefined {
  if (!Object.hasOwn(PATTERNS, format)) return undefined;
  // A label has at most 63 characters. The whole name is held to less, which takes far fewer states.
  return [`^${PATTERNS[format]}$`, ...(format === "hostname" ? ["^.{1,48}$"] : [])];
}
