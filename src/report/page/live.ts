/** Shows a page, and keeps it current for as long as its work is not finished. */
import { drawCharts } from "./charts.js";
import { element } from "./dom.js";
import { patchChildren } from "./patch.js";
import { type Doubt, heardAgain, isSilent, type MarkedState } from "./state.js";

const POLL_MS = 5000;
/** A large page may come over a slow network. */
const ANSWER_MS = 30_000;

/** What `answerOpenPage` sends. It is empty if the file is now another work's page. */
type Answer = { state?: MarkedState; version?: string; data?: string };

const pageRoot = element("div", "");
let drawing: () => Node[];

/** Shows what the reader has chosen. */
export function redraw(): void {
  patchChildren(pageRoot, drawing());
}

/** Keeps the first card in view where it is, as more appears above it. Not every browser does so itself. */
function keepingPlace(change: () => void): void {
  const cards = scrollY > 0 ? [...pageRoot.querySelectorAll(".card")] : [];
  const anchor = cards.find((card) => card.getBoundingClientRect().bottom > 0);
  const top = anchor?.getBoundingClientRect().top;
  change();
  if (anchor?.isConnected) scrollBy(0, anchor.getBoundingClientRect().top - top!);
}

/** Nothing, if the file did not answer. */
function readOwnFile(key: string, version: string): Promise<Answer | undefined> {
  // A browser loads no frame with its parent's own address, and this one is in no cache.
  const src = Object.assign(new URL(location.href), { hash: "" });
  src.searchParams.set("update", String(Date.now()));
  const frame = Object.assign(element("iframe", ""), { hidden: true, name: `rl-train-update ${key} ${version}`, src });
  const listening = new AbortController();
  return new Promise<Answer | undefined>((resolve) => {
    addEventListener("message", ({ source, data }) => source === frame.contentWindow && resolve(data), listening);
    setTimeout(resolve, ANSWER_MS);
    document.body.append(frame);
  }).finally(() => {
    listening.abort();
    frame.remove();
  });
}

/** `draw` makes the whole page anew. It is called again for each update, and whenever the reader chooses something. */
export async function showPage<Data>(draw: (data: Data, state: MarkedState, doubt: Doubt) => Node[]): Promise<void> {
  const held = (id: string) => JSON.parse(document.getElementById(id)!.textContent);
  let [data, state]: [Data, MarkedState] = [held("data"), held("state")];
  let version = document.querySelector<HTMLMetaElement>("meta[name=version]")!.content;
  let hearing = heardAgain(undefined, state.at, Date.now());
  let isRead = true;
  drawing = () => draw(data, state, isRead ? (isSilent(hearing) ? "silent" : undefined) : "unreadable");
  document.body.append(pageRoot);
  redraw();
  drawCharts();
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawCharts);

  while (state.key && state.state !== "finished") {
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    const answer = await readOwnFile(state.key, version);
    if (answer && !answer.state) return location.reload();
    isRead = Boolean(answer);
    if (answer?.state) {
      hearing = heardAgain(hearing, answer.state.at === state.at ? undefined : answer.state.at, Date.now());
      [state, version] = [answer.state, answer.version!];
    }
    if (answer?.data) data = JSON.parse(answer.data);
    keepingPlace(redraw);
    if (answer?.data) drawCharts();
  }
}
