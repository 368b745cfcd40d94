/** Tells a failure of one request from one that every request would meet. */
import { InputError } from "../../support/errors.js";
import { mayPass, TransferError } from "../../support/http.js";
import { RequestFailed } from "../chat-model.js";
import { NO_COMPLETION } from "../openai/completion.js";
import { causeOf } from "./access.js";

/** A remote model, as messages speak of it. */
export interface Remote {
  /** Such as "The endpoint http://localhost:8000/v1". */
  label: string;
  /** What to do if no request can succeed. */
  advice: string;
  key: string | undefined;
}

/** A connection that was made and then lost. Any other fault of the network is met by whoever connects. */
const DROPPED = /^(ECONNRESET|EPIPE|ETIMEDOUT|UND_ERR_(SOCKET|RES_CONTENT_LENGTH_MISMATCH)|HPE_\w+)$/;
const DOOMING_CODES = ["insufficient_quota", "invalid_api_key", "model_not_found"];
/** Some servers answer 400 for a wrong key or name. */
const WRONG_SETUP =
  /api[ _-]?key|(invalid|unknown|unsupported) model\b|not a valid model|\bmodel (\S+ )?(is )?(not (found|exist)|does not exist)/i;
/** Anthropic answers 400 for a spent balance, at any time. */
const NO_CREDIT = /credit balance/i;
/** And some answer 403 for one prompt. */
const MODERATED = /moderat|flagged|guardrail|content.(filter|policy)|safety/i;

function doomsAll({ status, code = "", message }: TransferError, hasAnswered: boolean): boolean {
  if (DOOMING_CODES.includes(code)) return true;
  if (code === NO_COMPLETION) return !hasAnswered;
  if (status === undefined) return !DROPPED.test(code);
  if (status === 400) return NO_CREDIT.test(message) || (!hasAnswered && WRONG_SETUP.test(message));
  if (status === 403) return !MODERATED.test(message);
  return [401, 402, 404, 405, 407, 410].includes(status);
}

/** Whether to send a request again. A server that cannot be reached may be starting. */
export function isWorthRetrying(error: unknown, hasAnswered: boolean): boolean {
  const { code = "" } = error as TransferError;
  return code === NO_COMPLETION ? hasAnswered : !DOOMING_CODES.includes(code) && mayPass(error);
}

/** The error for a failure that every request would meet. */
export function explainDoom(error: unknown, { label, advice, key }: Remote): InputError {
  if (error instanceof InputError) return error;
  return new InputError(`${label} failed: ${causeOf(error, [key]).replace(/\.$/, "")}. ${advice}`);
}

/** The error for a server that has failed many prompts in a row, and then a greeting. */
export function explainOutage({ message, mayPass, status, retryAfter }: RequestFailed): Error {
  const text = `${message.replace(/\.$/, "")}. It fails every request. Check it, then run this again.`;
  return Object.assign(mayPass ? new Error(text) : new InputError(text), { mayPass, status, retryAfter });
}

/** The error that callers get, in one line and without the key: a RequestFailed, or an InputError if all are doomed. */
export function explain(thrown: unknown, remote: Remote, hasAnswered: boolean): Error {
  const error = TransferError.from(thrown);
  if (error instanceof InputError) return error;
  const { status, retryAfter } = error;
  const passes = isWorthRetrying(error, hasAnswered);
  if (doomsAll(error, hasAnswered)) return Object.assign(explainDoom(error, remote), { mayPass: passes });
  return new RequestFailed(`${remote.label} failed: ${causeOf(error, [remote.key])}`, passes, status, retryAfter);
}
