/** What the review page adds to the report's style sheet. */
export const REVIEW_STYLE = `
header { padding-block: 16px 12px; border-bottom: 1px solid var(--line); }
h1 { font-size: 20px; }
main.review { gap: 12px; padding-top: 16px; }
button.pill { height: 26px; border: 0; border-radius: 13px; }
button[aria-pressed="true"] { border-color: currentColor; background: color-mix(in srgb, currentColor 14%, transparent); }
kbd { margin-left: 8px; color: var(--muted); font: 12px ui-monospace, Menlo, "DejaVu Sans Mono", monospace; }
.place, textarea { padding: 6px 10px; background: var(--card); border: 1px solid var(--line); border-radius: 8px; }
.place { width: 84px; height: 34px; }
textarea { width: 100%; font: inherit; color: inherit; resize: vertical; }
.trouble { position: sticky; top: 8px; z-index: 1; border-color: var(--bad); font-weight: 600; }
.trouble:empty { display: none; }
.desk { display: grid; grid-template-columns: minmax(0, 1fr) 400px; gap: 12px; }
.desk > :first-child { align-content: stretch; }
.standing { margin-left: auto; }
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
.dimension button { width: 34px; padding: 0; }
.dimension.current { border-color: var(--grpo); }
.dimension.current span { font-weight: 600; }
.dimension button[aria-pressed="true"] { border-color: var(--grpo); background: var(--grpo); color: var(--card); }
.hint { min-height: 3em; }
.decide { display: flex; flex-wrap: wrap; gap: 6px; }
.decide button { flex: auto; height: 38px; font-weight: 600; }
th, td { padding-left: 10px; }
th:first-child, td:first-child { white-space: normal; overflow-wrap: normal; }
.reason { max-height: 9em; overflow-y: auto; }
@media (max-width: 860px) { .desk { grid-template-columns: minmax(0, 1fr); } }
@media (hover: none) { kbd, .keys { display: none; } }
`;
