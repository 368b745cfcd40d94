/** What the review page adds to the report's style sheet. */
export const REVIEW_STYLE = `
header { padding-block: 16px 12px; border-bottom: 1px solid var(--line); }
h1 { font-size: 20px; }
main.review { gap: 12px; padding-top: 16px; }
button.pill { height: 28px; border: 1px solid transparent; border-radius: 14px; }
.counts input { max-width: 420px; margin-right: 8px; }
button[aria-pressed="true"] { border-color: currentColor; background: color-mix(in srgb, currentColor 14%, transparent); }
kbd { margin-left: 8px; color: var(--muted); font: 12px ui-monospace, Menlo, "DejaVu Sans Mono", monospace; }
.place, textarea { padding: 6px 10px; background: var(--card); border: 1px solid var(--line); border-radius: 8px; }
.place { width: 84px; height: 34px; }
textarea { width: 100%; font: inherit; color: inherit; resize: vertical; }
.alerts { position: sticky; top: 8px; z-index: 2; max-height: 40vh; overflow-y: auto; }
.alerts:empty, .list:empty { display: none; }
.trouble { border-color: var(--bad); font-weight: 600; }
.notice { border-color: var(--warn); }
.notice p { flex: 1 1 260px; white-space: pre-wrap; }
.desk { display: grid; grid-template-columns: minmax(0, 1fr) 400px; grid-template-rows: auto 1fr; gap: 12px; }
.side { position: sticky; top: 12px; grid-area: 1 / 2 / 3; align-self: start; }
.shown { min-height: 300px; align-content: stretch; outline: 0; }
/* Only a slow reply shows. */
.shown[aria-busy="true"] { opacity: 0.45; transition: opacity 0.1s 0.3s; }
.standing { margin-left: auto; white-space: nowrap; }
.columns { display: grid; grid-template-columns: fit-content(35%) minmax(0, 1fr); gap: 2px 14px; margin: 0; }
.columns dd { margin: 0; max-height: 12em; overflow-y: auto; font-size: 13px; white-space: pre-wrap; unicode-bidi: isolate; }
.finish { align-content: center; text-align: center; }
.nearby { padding: 6px; }
.nearby button { display: flex; align-items: center; gap: 10px; width: 100%; border: 0; text-align: left; }
.nearby button:hover, .nearby [aria-current="true"] { background: color-mix(in srgb, var(--grpo) 10%, transparent); }
.nearby b, .nearby .muted:not(.pill) { overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
.nearby b { flex: none; max-width: 35%; }
.nearby .pill { flex: none; }
.part { padding-top: 10px; border-top: 1px solid var(--line); }
/* No formula can draw outside its own text. */
.prose { contain: paint; overflow-x: auto; padding-block: 4px; white-space: pre-wrap; unicode-bidi: isolate; }
.prose:not(.completion) { font-size: 16px; line-height: 1.65; }
.answer .prose { font-weight: 650; }
.formula { white-space: normal; overflow-wrap: normal; }
.katex { font-size: 1.1em; }
.katex-display { margin: 0.5em 0; }
code { padding: 1px 3px; border-radius: 4px; background: var(--well); font-size: 0.85em; }
.dimension { display: flex; align-items: center; gap: 4px; padding-left: 8px; border-left: 3px solid transparent; }
.dimension span { flex: 1; }
.dimension button { width: 34px; padding: 0; transition: opacity 0.1s 0.1s; }
.dimension.current { border-color: var(--grpo); }
.dimension.current span { font-weight: 600; }
.dimension button[aria-pressed="true"] { border-color: var(--grpo); background: var(--grpo); color: var(--card); }
.hint { min-height: 3em; }
.decide { display: flex; flex-wrap: wrap; gap: 6px; min-width: 0; margin: 0; padding: 0; border: 0; }
.decide button { flex: auto; height: 38px; font-weight: 600; touch-action: manipulation; transition: opacity 0.1s 0.1s; }
.decide .undo { flex-basis: 100%; height: 32px; overflow: hidden; font-weight: 400; text-overflow: ellipsis; white-space: nowrap; }
th, td { padding-left: 10px; }
th:first-child, td:first-child { white-space: normal; overflow-wrap: normal; }
.reason { max-height: 9em; overflow-y: auto; }
@media (max-width: 860px) {
  html { scroll-padding-bottom: 110px; }
  main.review { padding-bottom: 110px; }
  .desk { grid-template-columns: minmax(0, 1fr); }
  .side { position: static; grid-area: auto; }
  .shown { min-height: 0; }
  .counts input { flex-basis: 100%; max-width: none; margin: 0; }
  .decide { position: fixed; inset: auto 0 0; z-index: 1; padding: 8px 16px; background: var(--card); border-top: 1px solid var(--line); }
}
@media (hover: none) { kbd, .keys { display: none; } }
`;
