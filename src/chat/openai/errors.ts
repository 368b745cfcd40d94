/** Errors in the shape of OpenAI's, written and read. */

export function errorBody(status: number, code: string, message: string, param?: string) {
  const type = status >= 500 ? "server_error" : status === 429 ? "rate_limit_error" : "invalid_request_error";
  return { error: { message, type, param: param ?? null, code } };
}

/**
 * What a server says in the body of an error. Gemini puts it in a list, FastAPI under `detail`, and others at the top.
 * `status` is the one that it stands for, if it says: a server that has begun to answer can no longer change HTTP's.
 */
export function readError(body: unknown): { message: string; code?: string; status?: number } {
  const outer = Array.isArray(body) ? body[0] : body;
  const error = Object(outer).error ?? outer;
  if (typeof error !== "object" || error === null) return { message: String(error ?? "") };
  const { message = error.detail ?? error, code, type, param, metadata } = error;
  const text = typeof message === "string" ? message : JSON.stringify(message);
  // OpenRouter passes on its provider's own words.
  const more = [param, metadata?.raw].filter((each) => typeof each === "string" && !text.includes(each));
  const isStatus = Number(code) >= 400 && Number(code) < 600;
  const name = [isStatus ? undefined : code, type].find((each) => typeof each === "string");
  const isRefusal = /invalid_request|content_(filter|policy)/.test(`${code} ${type}`);
  return {
    message: more.length > 0 ? `${text} (${more.join(", ")})` : text,
    code: name,
    status: isStatus ? Number(code) : isRefusal ? 400 : undefined,
  };
}
