// The coefficients of a regression, with a forest plot.

import { h } from "../dom.js";
import { NOTHING, figure } from "../format.js";
import { card } from "../widgets/blocks.js";
import { Pager } from "../widgets/pager.js";
import { table } from "../widgets/table.js";
import { forest } from "./plots.js";

const isKnown = (interval) => interval?.every(Number.isFinite);
const span = (interval) => (isKnown(interval) ? interval.map((end) => figure(end, 3)).join(" to ") : NOTHING);

export const pValue = (p) => (p === 0 ? "< 1e-300" : figure(p, 3));

export class Regression {
  #pager = new Pager("coefficients", 25, ([name]) => name);

  constructor({ coefficients }) {
    this.rows = Object.entries(coefficients);
  }

  view() {
    const shown = this.#pager.pick(this.rows);
    // The intercept is on another scale than the effects, and would flatten them.
    const isPlotted = ([name, { ci }]) => name !== "intercept" && isKnown(ci);
    const plot = forest(this.rows.filter(isPlotted).map(([, { ci }]) => ci));
    const hasRatios = this.rows.some(([, term]) => "hazard_ratio" in term);
    const columns = [
      ["Term", ([name]) => h("bdi", null, name), "wide"],
      ["Estimate", ([, term]) => figure(term.estimate), "number"],
      ["Std. error", ([, term]) => figure(term.std_error), "number minor"],
      ["95% interval", ([, term]) => span(term.ci), "number"],
      hasRatios && ["Hazard ratio", ([, term]) => figure(term.hazard_ratio), "number"],
      ["p", ([, term]) => pValue(term.p_value), "number"],
      ["Against zero", (row) => isPlotted(row) && plot(`${row[0]}: ${span(row[1].ci)}`, row[1].estimate, row[1].ci), "minor"],
    ];
    return card("Coefficients", this.#pager.search(), table(columns, shown, ([name]) => name), this.#pager.controls());
  }
}
