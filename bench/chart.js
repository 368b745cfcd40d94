/** Results as an SVG bar chart of speed-ups. It has no background, and its colours read on light and dark ones. */
import { init } from "echarts";
import { inTableOrder } from "./cases.js";
import { PEERS, peerTitle } from "./sides/peers.js";
import { comparisonsOf } from "./targets.js";

const INK = "#7a828c";
const GRID = "#7a828c40";
const COLOURS = ["#3b82d6", "#d9822b", "#2a9d8f", "#b065c4"];
const text = { color: INK, fontSize: 13, fontFamily: "sans-serif" };

export function chartSvg(machine, cases) {
  const rows = comparisonsOf(Object.fromEntries(inTableOrder(cases)));
  const series = Object.keys(PEERS).map((peer, i) => ({
    type: "bar",
    name: peerTitle(peer),
    color: COLOURS[i],
    barGap: "-100%",
    barWidth: 14,
    data: rows.map(({ peerName, speed }) => (peerName === peer ? speed : null)),
    label: { ...text, show: true, position: "right", formatter: ({ value }) => `${value.toFixed(1)}×` },
  }));
  const parity = { symbol: "none", label: { show: false }, lineStyle: { color: INK }, data: [{ xAxis: 1 }] };
  const chart = init(null, null, { renderer: "svg", ssr: true, width: 760, height: 110 + 22 * rows.length });
  chart.setOption({
    animation: false,
    title: {
      text: "How many times as fast rl-train is (the dashed line is equal speed)",
      subtext: machine,
      left: 0,
      top: 0,
      textStyle: { ...text, fontSize: 15 },
      subtextStyle: text,
    },
    grid: { left: 290, right: 56, top: 64, bottom: 30 },
    xAxis: { axisLabel: { ...text, formatter: "{value}×" }, splitLine: { lineStyle: { color: GRID } } },
    yAxis: {
      inverse: true,
      data: rows.map(({ name, peerName }) => `${name}, against ${peerTitle(peerName)}`),
      axisLabel: { ...text, interval: 0 },
      axisLine: { lineStyle: { color: INK } },
    },
    series: [{ ...series[0], markLine: parity }, ...series.slice(1)],
  });
  const svg = chart.renderToSVGString();
  chart.dispose();
  return svg;
}
