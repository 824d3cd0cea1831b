// Plots of a result, as SVG. Their labels are text nodes, so a category's name stays text.

import { h } from "../dom.js";
import { figure } from "../format.js";
import { COLOURS } from "../widgets/curve-chart.js";

export const MOST_LINES = COLOURS.length;

const scale = (low, high, from, to) => (value) => from + ((value - low) / (high - low || 1)) * (to - from);
const range = (values) => values.reduce(([low, high], v) => [Math.min(low, v), Math.max(high, v)], [Infinity, -Infinity]);

/** About five round numbers within the range. */
function ticks(low, high) {
  if (!(high > low)) return [low];
  const unit = 10 ** Math.floor(Math.log10((high - low) / 5));
  const step = unit * [1, 2, 5, 10].find((factor) => (high - low) / (unit * factor) <= 6);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step + 1e-9) - first + 1 }, (_, index) => (first + index) * step);
}

const tickText = (value) => String(Number(value.toPrecision(6)));

/** Lines as `{ label, xs, ys, band }`. With `steps`, each value holds until the next x. */
export function lines(label, series, { steps = false, ys: yRange = range(series.flatMap(({ ys }) => ys)), x: xTitle }) {
  const [width, height, left, bottom] = [640, 280, 48, 40];
  const xRange = range(series.flatMap(({ xs }) => xs));
  const [x, y] = [scale(...xRange, left, width - 16), scale(...yRange, height - bottom, 10)];
  const points = (xs, ys) => xs.flatMap((at, index) =>
    [steps && index > 0 && [at, ys[index - 1]], [at, ys[index]]].filter(Boolean).map(([a, b]) => `${x(a)},${y(b)}`));
  return h("div.inset", null,
    h("svg.figure", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label },
      ticks(...yRange).map((value) => [
        h("line.grid", { x1: left, x2: width - 16, y1: y(value), y2: y(value) }),
        h("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, tickText(value)),
      ]),
      ticks(...xRange).map((value) => h("text", { x: x(value), y: height - 24, "text-anchor": "middle" }, tickText(value))),
      h("text", { x: (left + width) / 2, y: height - 4, "text-anchor": "middle" }, xTitle),
      series.map(({ xs, ys, band }, index) => [
        band && h("polygon.band", {
          fill: COLOURS[index],
          points: [...points(xs, band.map(([low]) => low)), ...points(xs, band.map(([, high]) => high)).reverse()].join(" "),
        }),
        h("polyline.line", { stroke: COLOURS[index], points: points(xs, ys).join(" ") }),
      ])),
    series.length > 1 && h("div.legend", null, series.map(({ label: name }, index) =>
      h("span", { "--colour": COLOURS[index] }, h("bdi", null, name)))));
}

/** A histogram's area is its count, since bins may differ in width. A blanked count has no bar. */
export function histogram(label, { edges, counts }) {
  const places = edges.map((edge) => (typeof edge === "string" ? Date.parse(edge) : edge));
  const heights = counts.map((rows, index) => (rows ?? 0) / (places[index + 1] - places[index] || 1));
  const [x, y] = [scale(places[0], places.at(-1), 0, 140), scale(0, range(heights)[1], 0, 30)];
  const edge = (index) => (typeof edges[index] === "string" ? edges[index] : figure(edges[index]));
  return h("svg.spark", { viewBox: "0 0 140 30", role: "img", "aria-label": label },
    counts.map((rows, index) => rows > 0
      && h("rect", {
        x: x(places[index]),
        y: 30 - y(heights[index]),
        width: Math.max(x(places[index + 1]) - x(places[index]) - 0.5, 0.5),
        height: y(heights[index]),
      }, h("title", null, `${edge(index)} to ${edge(index + 1)}: ${figure(rows)}`))));
}

/** Gives a function that draws one row of a forest plot. All rows share a scale, which includes zero. */
export function forest(intervals) {
  const x = scale(...range([0, ...intervals.flat()]), 6, 154);
  return (label, estimate, [low, high]) =>
    h("svg.spark", { viewBox: "0 0 160 30", role: "img", "aria-label": label },
      h("line.grid", { x1: x(0), x2: x(0), y1: 0, y2: 30 }),
      h("line.interval", { x1: x(low), x2: x(high), y1: 15, y2: 15 }),
      h("circle", { cx: x(estimate), cy: 15, r: 3.5 }));
}
