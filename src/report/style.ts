/** The report's style sheet. The charts take their colours from its variables. */
export const STYLE = `
:root {
  color-scheme: light dark;
  --page: #f5f6f8; --card: #ffffff; --well: #f5f6f8; --line: #e1e4ea; --text: #1b2130; --muted: #5d6679;
  --base: #8490a5; --sft: #0f9488; --dpo: #b4508f; --grpo: #4f5bd5;
  --good: #14743f; --bad: #bb2d2d; --warn: #93570a; --marked: #ffdad6;
  --series-0: #4f5bd5; --series-1: #dd8511; --series-2: #0f9488; --series-3: #cf4480; --series-4: #8490a5;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #0f1218; --card: #181c25; --well: #11151c; --line: #2a303d; --text: #e5e8ef; --muted: #9aa3b5;
    --base: #8b96aa; --sft: #35c4b5; --dpo: #e58cc4; --grpo: #8e99ff;
    --good: #5fd08e; --bad: #ff8a84; --warn: #f0b657; --marked: #642a2a;
    --series-0: #8e99ff; --series-1: #f0a63e; --series-2: #35c4b5; --series-3: #f07cae; --series-4: #8b96aa;
  }
}
* { box-sizing: border-box; }
html { scroll-padding-top: 56px; }
body {
  margin: 0; background: var(--page); color: var(--text); overflow-wrap: anywhere;
  font: 14px/1.5 Inter, system-ui, -apple-system, "Segoe UI", sans-serif;
}
header, nav, main { padding-inline: max(16px, 50% - 620px); }
header { padding-block: 24px 8px; background: var(--card); }
main { padding-bottom: 56px; }
h1, h2, h3, p, ol, ul, pre, figure { margin: 0; }
h1 { font-size: 24px; letter-spacing: -0.02em; }
h2 { font-size: 17px; letter-spacing: -0.01em; }
h3 { font-size: 14px; font-weight: 600; }
ol, ul { padding: 0; list-style: none; }
nav {
  position: sticky; top: 0; z-index: 1; display: flex; gap: 22px; overflow-x: auto; white-space: nowrap;
  background: var(--card); border-bottom: 1px solid var(--line);
}
nav a { padding: 10px 0; color: var(--muted); font-weight: 500; text-decoration: none; }
nav a:hover { color: var(--text); }
section { display: grid; grid-template-columns: minmax(0, 1fr); gap: 12px; margin-top: 28px; }
.row { display: flex; flex-wrap: wrap; align-items: baseline; gap: 4px 10px; }
.muted { color: var(--muted); font-size: 13px; font-weight: 400; }
.good { color: var(--good); } .bad { color: var(--bad); } .warn { color: var(--warn); }
.base { --policy: var(--base); } .sft { --policy: var(--sft); } .grpo { --policy: var(--grpo); }
.dpo { --policy: var(--dpo); }
.policy::before {
  content: ""; display: inline-block; width: 9px; height: 9px; margin-right: 7px; border-radius: 50%;
  background: var(--policy);
}
.pill {
  padding: 1px 9px; border-radius: 10px; font-size: 12px; font-weight: 600;
  background: color-mix(in srgb, currentColor 12%, transparent);
}
.stages { margin-top: 8px; column-gap: 18px; font-size: 13px; }
header .notice { margin-block: 12px 8px; border-left: 4px solid var(--warn); }
header .notice-bad { border-left-color: var(--bad); }
header .reason { font-weight: 600; }
header .command { padding: 8px 10px; background: var(--well); border-radius: 8px; user-select: all; }
.card { min-width: 0; padding: 14px 16px; background: var(--card); border: 1px solid var(--line); border-radius: 10px; }
.grid { display: grid; gap: 12px; grid-template-columns: repeat(auto-fill, minmax(min(100%, 320px), 1fr)); }
.grid.fit { grid-template-columns: repeat(auto-fit, minmax(min(100%, 280px), 1fr)); }
.stack { display: grid; grid-template-columns: minmax(0, 1fr); gap: 10px; align-content: start; }
.score { font-size: 32px; font-weight: 650; letter-spacing: -0.02em; line-height: 1.3; }
.finding { border-left: 4px solid var(--warn); }
.plot { position: relative; height: 180px; margin-top: 8px; }
.plot:focus-visible { outline: 2px solid var(--grpo); outline-offset: 4px; border-radius: 4px; }
.spoken { position: absolute; top: 0; width: 1px; height: 1px; overflow: hidden; clip-path: inset(50%); }
.plot.tall { height: 250px; }
.scroll { overflow-x: auto; padding-block: 4px; }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 7px 0 7px 18px; text-align: right; vertical-align: top; white-space: nowrap; }
th { color: var(--muted); font-size: 12px; font-weight: 500; }
td { border-top: 1px solid var(--line); }
th:first-child, td:first-child { padding-left: 0; text-align: left; }
.controls { display: flex; flex-wrap: wrap; align-items: center; gap: 8px; }
input, select, button { max-width: 100%; font: inherit; color: inherit; }
input[type="search"], select, button {
  height: 34px; padding: 0 10px; background: var(--card); border: 1px solid var(--line); border-radius: 8px;
}
input[type="search"], input[type="range"] { flex: 1 1 220px; accent-color: var(--grpo); }
button { cursor: pointer; } button:disabled { opacity: 0.45; cursor: default; }
summary { cursor: pointer; }
.text { position: relative; max-height: 22em; overflow-y: auto; white-space: pre-wrap; unicode-bidi: isolate; }
/* A shadow at the foot shows that a text goes on. The first layer scrolls with the text, and covers it at the end. */
.text {
  background: linear-gradient(var(--ground), var(--ground)) bottom / 100% 14px no-repeat local,
    linear-gradient(transparent, color-mix(in srgb, var(--muted) 35%, transparent)) center bottom 2px / calc(100% - 4px) 10px no-repeat;
}
.card { --ground: var(--card); } .reply { --ground: var(--well); }
pre, .completion { font: 12.5px/1.55 ui-monospace, "SF Mono", Menlo, Consolas, "DejaVu Sans Mono", monospace; }
pre { white-space: pre-wrap; }
.reply { display: flex; flex-direction: column; padding: 10px 12px; gap: 6px; background: var(--well); border-radius: 8px; }
.reply .text { flex: 1; }
mark { padding: 1px 2px; border-radius: 3px; color: inherit; background: var(--marked); border-bottom: 2px solid var(--bad); }
.episode {
  display: grid; grid-template-columns: minmax(0, 1fr) 280px; gap: 6px 20px; padding-top: 10px;
  border-top: 1px solid var(--line);
}
.episode .text { max-height: 11em; }
.episode .turns { max-height: 22em; }
.turn + .turn { margin-top: 6px; }
.turn-result, .turn-error { padding-left: 8px; border-left: 2px solid var(--line); color: var(--muted); }
.turn-prompt { color: var(--muted); }
.turn + .turn-prompt { padding-top: 6px; border-top: 1px solid var(--line); }
.turn-error { border-color: var(--bad); }
.speaker { display: block; color: var(--muted); font: 600 11px/1.6 system-ui, sans-serif; }
.figures { display: grid; grid-template-columns: minmax(0, 1fr) auto; gap: 0 12px; margin: 0; align-content: start; }
.figures dt { color: var(--muted); font-size: 13px; }
.figures dd { margin: 0; font-size: 13px; text-align: right; font-variant-numeric: tabular-nums; }
.figures dd:first-of-type { font-weight: 650; }
@media (max-width: 640px) {
  .episode { grid-template-columns: minmax(0, 1fr); }
}
`;
