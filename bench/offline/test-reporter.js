/** A node:test reporter that prints a line of JSON for each test that ran, which `runTests` reads. */
export const MARK = "TEST ";

export default async function* report(events) {
  const line = (value) => `${MARK}${JSON.stringify(value)}\n`;
  for await (const { type, data } of events) {
    // The notes at the top level are the runner's own counts.
    if (type === "test:diagnostic" && data.nesting > 0) yield line({ note: data.message });
    if (type === "test:pass" && !data.skip && data.details.type !== "suite") yield line({ name: data.name });
    if (type !== "test:fail" || data.details.error.failureType === "subtestsFailed") continue;
    const cause = data.details.error.cause ?? data.details.error;
    const isCancelled = data.details.error.failureType === "cancelledByParent";
    yield line({ name: data.name, error: cause.message ?? String(cause), isCancelled });
    if (!isCancelled) yield `${cause.stack ?? ""}\n`;
  }
}
