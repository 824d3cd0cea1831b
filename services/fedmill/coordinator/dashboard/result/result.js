// The result of an analysis: what it rests on, and the tables and plots of its type.

import { Refusal } from "../api.js";
import { h } from "../dom.js";
import { count, sentence } from "../format.js";
import { card, command, empty, facts, loading } from "../widgets/blocks.js";
import { Regression } from "./regression.js";
import { Statistics } from "./statistics.js";
import { Survival } from "./survival.js";
import { Trees } from "./trees.js";

const TYPES = { statistics: Statistics, glm: Regression, cox: Regression, kaplan_meier: Survival, boosted_trees: Trees };

export class Result {
  #result = null;
  #refusal = null;
  #figures = null;

  constructor({ app, history, downloads }) {
    Object.assign(this, { app, history, downloads });
  }

  /** A result never changes, so it is read once. */
  async refresh() {
    const { run, route } = this.history;
    if (!run.spec.analysis || !run.ended_at || this.#result || this.#refusal) return false;
    try {
      this.#result = await this.app.api.get(`${route}/result`);
    } catch (error) {
      if (!(error instanceof Refusal && error.status === 409)) throw error;
      this.#refusal = error.message;
      return false;
    }
    const { type } = run.spec.analysis;
    this.#figures = Object.hasOwn(TYPES, type) ? new TYPES[type](this.#result, run.spec.analysis) : null;
    return false;
  }

  view() {
    const { run, route } = this.history;
    if (!run.ended_at) return card("Result", null, empty("No result yet", h("p", null, "It appears when the run has finished.")));
    if (this.#refusal) return card("Result", null, h("p.remark.bad", null, sentence(this.#refusal)));
    if (!this.#result) return loading();
    const { sites, n, dropped, events, warnings = [] } = this.#result;
    const number = (term, value) => typeof value === "number" && [term, count(value)];
    return [
      card("Result",
        [
          this.downloads.button("CSV", `${route}/result?format=csv`, `${run.name}-result.csv`),
          this.downloads.button("JSON", `${route}/result`, `${run.name}-result.json`),
        ],
        h("div.inset", null,
          facts([
            ["Sites", h("span", { title: sites.join(", ") }, count(sites.length))],
            number("Rows", n),
            number("Incomplete rows left out", dropped),
            number("Events", events),
          ]),
          !this.#figures && command(`fedmill result ${run.name}`)),
        warnings.map((text) => h("p.remark.warning", null, sentence(text)))),
      this.#figures?.view(),
    ];
  }
}
