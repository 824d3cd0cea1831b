// One site's privacy ledger: every run that has used its data.

import { path } from "../api.js";
import { h } from "../dom.js";
import { NOTHING, plural } from "../format.js";
import { epsilon } from "../run/privacy.js";
import { badge, card, empty, facts, heading, loading, muted, tag, when } from "../widgets/blocks.js";
import { Pager } from "../widgets/pager.js";
import { table } from "../widgets/table.js";

export class LedgerPage {
  section = "sites";
  #ledger = null;
  #pager = new Pager("runs", 25, ({ run }) => run);

  constructor(app, name) {
    Object.assign(this, { app, name, title: name });
  }

  async refresh() {
    this.#ledger = await this.app.api.get(path("sites", this.name, "privacy"));
    return false;
  }

  view() {
    if (!this.#ledger) return loading();
    const { runs, totals, project, runs_without_guarantee: uncovered } = this.#ledger;
    const head = heading(this.name, project ? `Privacy spent in project ${project} alone` : "Privacy spent over all runs");
    if (!runs.length) return [head, h("div.card", null, empty("No run has used this site's data"))];
    const columns = [
      ["Run", ({ run, deleted_at: gone }) =>
        gone ? [h("span.name", null, run), " ", tag("deleted")] : h("a.name", { href: `#/runs/${run}/privacy` }, run)],
      ["Project", (run) => run.project, "minor"],
      ["Unit", unit],
      ["ε", (run) => epsilon(run.epsilon), "number"],
      ["δ", (run) => run.delta?.toExponential() ?? NOTHING, "number"],
      ["Created", (run) => when(run.created_at, this.app.api.now()), "number minor"],
    ];
    return [
      head,
      h("div.stack", null,
        card("Total", null, h("div.inset", null, facts([
          ...Object.entries(totals).map(([unit, total]) => [
            `For each ${unit}, over ${plural(total.runs, "run")}`,
            `ε = ${epsilon(total.epsilon)}, δ = ${total.delta.toExponential()}`,
          ]),
          uncovered > 0 && ["With no guarantee", plural(uncovered, "run")],
        ]))),
        card("Runs", this.#pager.search(),
          table(columns, this.#pager.pick(runs), (run) => `${run.run} ${run.created_at}`),
          this.#pager.controls())),
    ];
  }
}

function unit(run) {
  if (!run.unit) return muted("no guarantee");
  return [run.unit, !run.private && h("p.why", null, badge("failed", "no guarantee"), " Auxiliary tensors left with no noise.")];
}
