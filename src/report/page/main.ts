/** The report's page. It runs in the browser, linked with its imports by `../html.ts`. */
import { curveCard, isSmoothed } from "./charts.js";
import type { ReportData } from "./data.js";
import { element, muted, section, tagged } from "./dom.js";
import { groupsSection } from "./groups.js";
import { headerOf } from "./header.js";
import { showPage } from "./live.js";
import { samplesSection } from "./samples.js";
import { analysisSection, scoresSection } from "./scores.js";
import { type Doubt, type MarkedState, timeText } from "./state.js";

function healthSection({ warnings }: ReportData): HTMLElement | undefined {
  if (!warnings) return undefined;
  if (warnings.length === 0) return section("Health", "no check has found anything to change");
  const items = warnings.map(({ where, message }) =>
    tagged(message, element("li", "card finding", where && element("h3", "warn", where), element("p", "", message))),
  );
  return section("Health", "what the checks found, and what to change", element("ul", "stack", ...items));
}

function configSection({ config }: ReportData): HTMLElement | undefined {
  if (config === undefined) return undefined;
  const settings = element("details", "card", element("summary", "", "Every setting"), element("pre", "", config));
  return section("Config", "", settings);
}

function reportView(data: ReportData, state: MarkedState, doubt: Doubt): Node[] {
  const { name, model, device, writtenAt, tests, training, groups, groupLog } = data;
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
    groups.length > 0 ? groupsSection(groups, groupLog!) : undefined,
    configSection(data),
  ].filter((each) => each !== undefined);
  const links = sections.map((each) =>
    tagged(each.id, Object.assign(element("a", "", each.querySelector("h2")!.textContent), { href: `#${each.id}` })),
  );
  const about = [model, device, `figures as of ${timeText(writtenAt)}`].filter(Boolean).join(" · ");
  return [headerOf(name, about, state, doubt), element("nav", "", ...links), element("main", "", ...sections)];
}

await showPage(reportView);
