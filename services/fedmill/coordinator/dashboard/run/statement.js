// The run's privacy statement.

import { path } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { card, facts, loading, muted } from "../widgets/blocks.js";
import { Pager } from "../widgets/pager.js";
import { table } from "../widgets/table.js";
import { epsilon } from "./privacy.js";

const MECHANISM = [
  ["Noise multiplier", (row) => row.noise_multiplier, "number"],
  ["Sample rate", (row) => row.sample_rate, "number"],
  ["Steps", (row) => count(row.steps), "number"],
];

export class Statement {
  #statement = null;
  #pager = new Pager("mechanisms", 25, (row) => row.site ?? "");
  #pagerOfTotal = new Pager("mechanisms", 25, () => "");

  constructor({ app, history }) {
    Object.assign(this, { app, history });
  }

  async refresh() {
    this.#statement = await this.app.api.get(path("runs", this.history.run.name, "privacy"));
    return false;
  }

  view() {
    const statement = this.#statement;
    if (!statement) return loading();
    const paragraphs = (texts) => texts.filter(Boolean).map((text) => h("p", null, text));
    const points = (texts) => h("ul.points", null, texts.map((text) => h("li", null, text)));
    const { unit, adjacency, covers } = statement;
    return h("div.stack", null,
      card("Guarantee", null, h("div.inset", null,
        h("p", null, h("strong", null, statement.guarantee)),
        facts([
          unit && ["Unit", unit],
          unit && ["ε", epsilon(statement.epsilon)],
          unit && ["δ", statement.delta.toExponential()],
          statement.max_epsilon && ["Budget", statement.max_epsilon],
          unit && statement.ancestors.length > 0 && ["ε with its ancestors", epsilon(statement.epsilon_total)],
          statement.clip_norm && ["Clip norm", statement.clip_norm],
          ["Secure aggregation", statement.secure ? "on" : "off"],
        ]),
        paragraphs([adjacency && `Adjacency: ${adjacency}`, covers && `It covers: ${covers}`, statement.ancestry]))),
      card("Who is trusted", null, h("div.inset", null, points(statement.trusted))),
      card("Outside the guarantee", null, h("div.inset", null, points(statement.outside))),
      unit && this.#mechanisms(statement),
      statement.ancestors.length > 0 && statement.mechanisms_total.length > 0 && this.#total(statement));
  }

  #mechanisms({ sites, mechanisms, recompute }) {
    const rows = (sites.length ? sites : [{ mechanisms }]).flatMap((site) =>
      site.mechanisms.map((mechanism, place) => ({ ...site, ...mechanism, place })));
    const columns = [
      sites.length > 0 && ["Site", (row) => h("span.name", null, row.site)],
      sites.length > 0 && ["Site's ε", (row) => row.place === 0 && epsilon(row.epsilon), "number"],
      ...MECHANISM,
    ];
    return card("Mechanisms", null,
      h("div.inset", null, h("p", null, muted(recompute))),
      table(columns, this.#pager.pick(rows), (row) => `${row.site}/${row.place}`),
      this.#pager.controls());
  }

  #total({ unit, mechanisms_total: mechanisms, epsilon_total: total }) {
    const rows = mechanisms.map((mechanism, place) => ({ ...mechanism, place }));
    const note = unit === "site" ? "The ancestors' releases come as one." : "They are those of the site with the largest.";
    return card("Mechanisms with its ancestors", null,
      h("div.inset", null, h("p", null, muted(`These give ε = ${epsilon(total)}. ${note}`))),
      table(MECHANISM, this.#pagerOfTotal.pick(rows), (row) => row.place),
      this.#pagerOfTotal.controls());
  }
}
