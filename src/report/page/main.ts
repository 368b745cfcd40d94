/** The report's page. It runs in the browser, linked with its imports by `../html.ts`. */
import { formatDuration } from "../../support/time.js";
import { curveCard, drawCharts, isSmoothed } from "./charts.js";
import type { ReportData } from "./data.js";
import { element, muted, section } from "./dom.js";
import { groupsSection } from "./groups.js";
import { samplesSection } from "./samples.js";
import { analysisSection, scoresSection } from "./scores.js";

const RELOAD_MS = 30_000;
const STAGE_MARKS = { done: "✓", begun: "●", "not run": "○" };

function headerOf({ name, model, device, writtenAt, status, stages }: ReportData): HTMLElement {
  const written = new Date(writtenAt).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
  const items = stages.map(({ name, state, seconds }) => {
    const time = seconds !== undefined && muted(` ${formatDuration(seconds)}`);
    const item = element("li", state === "not run" ? "muted" : "", `${STAGE_MARKS[state]} ${name}`, time);
    return Object.assign(item, { title: state });
  });
  return element(
    "header",
    "",
    element("div", "row", element("h1", "", name), element("span", `pill ${status.tone}`, status.text)),
    muted([model, device, `as of ${written}`].filter(Boolean).join(" · ")),
    element("ol", "row stages", ...items),
  );
}

function healthSection({ warnings }: ReportData): HTMLElement | undefined {
  if (!warnings) return undefined;
  if (warnings.length === 0) return section("Health", "no check has found anything to change");
  const items = warnings.map(({ where, message }) =>
    element("li", "card finding", where && element("h3", "warn", where), element("p", "", message)),
  );
  return section("Health", "what the checks found, and what to change", element("ul", "stack", ...items));
}

function configSection({ config }: ReportData): HTMLElement | undefined {
  if (config === undefined) return undefined;
  const settings = element("details", "card", element("summary", "", "Every setting"), element("pre", "", config));
  return section("Config", "", settings);
}

/** A live page reloads itself, until its reader begins to use it. */
function keepCurrent(): void {
  const timer = setTimeout(() => location.reload(), RELOAD_MS);
  const stop = () => clearTimeout(timer);
  for (const type of ["input", "click"]) document.querySelector("main")!.addEventListener(type, stop);
}

function showReport(data: ReportData): void {
  const { tests, training, groups } = data;
  const sections = [
    tests && scoresSection(tests, data.outcome),
    healthSection(data),
    ...training.map(({ stage, note, lastStep, curves }) =>
      section(
        stage.toUpperCase(),
        note,
        element("div", "grid", ...curves.map((curve) => curveCard(curve, lastStep))),
        curves.some(isSmoothed) &&
          muted("By step. A bold line is a mean over nearby steps. Single steps, or their range, are faint behind it."),
      ),
    ),
    tests && analysisSection(tests),
    tests && samplesSection(tests),
    groups.length > 0 ? groupsSection(groups) : undefined,
    configSection(data),
  ].filter((each) => each !== undefined);
  const links = sections.map((each) =>
    Object.assign(element("a", "", each.querySelector("h2")!.textContent), { href: `#${each.id}` }),
  );
  document.title = `${data.name} · rl-train`;
  document.body.append(headerOf(data), element("nav", "", ...links), element("main", "", ...sections));
  drawCharts();
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawCharts);
  if (data.isLive) keepCurrent();
}

showReport(JSON.parse(document.getElementById("data")!.textContent));
