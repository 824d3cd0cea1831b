// The run's models, with their lineage and downloads.

import { path } from "../api.js";
import { h } from "../dom.js";
import { NOTHING, bytes, count } from "../format.js";
import { button, card, empty, figures, muted, tags, when } from "../widgets/blocks.js";
import { icon } from "../widgets/icons.js";
import { Pager } from "../widgets/pager.js";
import { table } from "../widgets/table.js";
import { graph, lanes } from "./lineage.js";

export class Inventory {
  #versions = new Pager("versions", 20, ({ model }) => [model.name, ...this.#aliases(model)].join(" "));
  #locals = new Pager("local models", 10, ({ model }) => model.name);

  constructor({ app, history, controls, downloads }) {
    Object.assign(this, { app, history, controls, downloads });
  }

  view() {
    const { run, models } = this.history;
    if (!models.items.length) {
      return card("Versions", null,
        empty("No models yet", h("p", null, "The initial model becomes v0, and each completed round adds a version.")));
    }
    const newestFirst = models.items.toReversed();
    const versions = this.#versions.pick(lanes(newestFirst.filter(({ site }) => !site), run.latest));
    const allLocals = newestFirst.filter(({ site }) => site).map((model) => ({ model }));
    const locals = this.#locals.pick(allLocals);
    const hint = this.app.maySteer && run.state === "running" && muted("Pause the run to roll back.");
    const keyOf = ({ model }) => model.name;
    const laneCount = Math.max(1, ...versions.map(({ lane, above }) => Math.max(lane, above.findLastIndex(Boolean)) + 1));
    // A search leaves gaps, across which the lines would mislead.
    const lineage = !this.#versions.query && [h("span.unseen", null, "Lineage"), (row) => graph(row, laneCount), "graph"];
    return [
      card("Versions", [hint, this.#versions.search()],
        h("div", { "--lanes": laneCount },
          table([lineage, ...this.#columns()], versions, keyOf, { rowClass: ({ lane }) => lane > 0 && "abandoned" })),
        this.#versions.controls()),
      allLocals.length > 0 && card("Local models",
        [muted("Shared by sites for the cross-site matrix"), this.#locals.search()],
        table(this.#columns(), locals, keyOf),
        this.#locals.controls()),
    ];
  }

  #columns() {
    const { run } = this.history;
    const now = this.app.api.now();
    const name = ({ model, lane }) =>
      h("span.labelled", null,
        h("span.name", null, model.name),
        tags(this.#aliases(model)),
        lane > 0 && muted("rolled back"));
    const round = ({ model }) =>
      (model.round ? h("a", { href: `#/runs/${run.name}/rounds/${model.round}` }, count(model.round)) : muted(NOTHING));
    return [
      ["Model", name],
      ["Parent", ({ model: { parent, origin } }) =>
        parent ?? (origin ? h("span.wrapped", null, `${origin.model} of ${origin.run}`) : muted(NOTHING))],
      ["Round", round, "minor"],
      ["Reported metrics", ({ model }) => figures(model.metrics), "wide minor"],
      ["SHA-256", ({ model }) => h("code", { title: model.sha256 }, model.sha256.slice(0, 10)), "minor"],
      ["Size", ({ model }) => (model.pruned ? muted("pruned") : bytes(model.size)), "number minor"],
      ["Created", ({ model }) => when(model.created_at, now), "number minor"],
      this.app.maySteer && [h("span.unseen", null, "Actions"), ({ model }) => this.#actions(model), "number"],
    ];
  }

  /** `latest` and `best` move without the model being read again, so they are taken from the run. */
  #aliases(model) {
    const moving = ["latest", "best"];
    return [
      ...moving.filter((alias) => this.history.run[alias] === model.name),
      ...model.aliases.filter((alias) => !moving.includes(alias)),
    ];
  }

  #actions(model) {
    const { run, route } = this.history;
    const { name } = model;
    const weights = `${route}/${path("models", name, "weights")}`;
    return h("div.actions", null,
      this.controls.canRollBackTo(model)
        && button([icon("undo"), "Roll back"], () => this.controls.rollBack(name), {
          class: "quiet small",
          "aria-label": `Roll back to ${name}`,
        }),
      !model.pruned && this.downloads.button("Download", weights, `${run.name}-${name}.safetensors`));
  }
}
