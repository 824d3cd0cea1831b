// Kaplan-Meier curves with their confidence bands, and the log-rank test.

import { h } from "../dom.js";
import { figure } from "../format.js";
import { card, muted } from "../widgets/blocks.js";
import { Pager } from "../widgets/pager.js";
import { table } from "../widgets/table.js";
import { MOST_LINES, lines } from "./plots.js";
import { pValue } from "./regression.js";

export class Survival {
  #pager = new Pager("groups", MOST_LINES, ([name]) => name);

  constructor(result, { time }) {
    Object.assign(this, { result, time });
  }

  view() {
    const { curves, logrank } = this.result;
    const shown = this.#pager.pick(Object.entries(curves));
    const series = shown.filter(([, { times }]) => times.length).map(([label, { times, survival, ci }]) => ({
      label,
      xs: [0, ...times],
      ys: [1, ...survival],
      band: [[1, 1], ...ci.map((ends, index) => [ends?.[0] ?? survival[index], ends?.[1] ?? survival[index]])],
    }));
    const columns = [
      ["Group", ([name]) => h("bdi", null, name), "wide"],
      ["Rows", ([, curve]) => figure(curve.n), "number"],
      ["Events", ([, curve]) => figure(curve.events), "number"],
      ["Median", ([, curve]) => (curve.median === null ? muted("not reached") : figure(curve.median)), "number"],
    ];
    return card("Survival", [logrank?.p_value != null && `Log-rank p: ${pValue(logrank.p_value)}`, this.#pager.search()],
      series.length > 0 && lines(`Survival by ${this.time}`, series, { steps: true, ys: [0, 1], x: this.time }),
      table(columns, shown, ([name]) => name),
      this.#pager.controls());
  }
}
