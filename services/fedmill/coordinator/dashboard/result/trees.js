// Boosted trees: how much each predictor counts, and how the loss fell.

import { h } from "../dom.js";
import { card, meter, muted } from "../widgets/blocks.js";
import { Pager } from "../widgets/pager.js";
import { table } from "../widgets/table.js";
import { lines } from "./plots.js";

export class Trees {
  #pager = new Pager("predictors", 15, ([name]) => name);

  constructor({ importance, loss }) {
    Object.assign(this, { loss, shares: Object.entries(importance).sort(([, a], [, b]) => b - a) });
  }

  view() {
    const shown = this.#pager.pick(this.shares);
    const columns = [
      ["Predictor", ([name]) => h("bdi", null, name), "wide"],
      ["Share of the gain", ([name, share]) =>
        h("div.progress", null, meter(`Share of ${name}`, share, 1), `${(100 * share).toFixed(1)}%`)],
    ];
    const curve = { xs: this.loss.map((_, trees) => trees), ys: this.loss };
    return [
      card("Importance", this.#pager.search(), table(columns, shown, ([name]) => name), this.#pager.controls()),
      this.loss.length > 1
        && card("Loss", muted("On the training rows"), lines("Loss by number of trees", [curve], { x: "trees" })),
    ];
  }
}
