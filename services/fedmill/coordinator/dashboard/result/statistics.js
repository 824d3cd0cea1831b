// The cohort table: a row for each field, and a column for all rows and for each group.

import { h } from "../dom.js";
import { NOTHING, count, figure } from "../format.js";
import { card, muted } from "../widgets/blocks.js";
import { Pager } from "../widgets/pager.js";
import { table } from "../widgets/table.js";
import { histogram } from "./plots.js";

const MOST_CATEGORIES = 20;
const value = (given) => (typeof given === "string" ? given : figure(given));

export class Statistics {
  #fields = new Pager("fields", 15, (name) => name);
  #groups = new Pager("groups", 4, ([name]) => name);

  constructor(result, { by }) {
    Object.assign(this, { result, by });
  }

  view() {
    const { fields, groups = {} } = this.result;
    const names = this.#fields.pick(Object.keys(fields));
    const column = (title, summaries) =>
      [title, (name) => (Object.hasOwn(summaries, name) ? summary(name, summaries[name]) : muted(NOTHING)), "cohort"];
    const columns = [
      ["Field", (name) => h("bdi.name", null, name), "cohort"],
      column("All", fields),
      ...this.#groups.pick(Object.entries(groups)).map(([name, group]) =>
        column(h("bdi", null, `${this.by} = ${name}`), group.fields)),
    ];
    return card("Cohort", [muted(`Mean ± standard deviation. ${NOTHING} is blanked or undefined.`), this.#fields.search()],
      table(columns, names, (name) => name),
      h("div.pagers", null, this.#fields.controls(), this.#groups.controls()));
  }
}

function summary(name, field) {
  const line = (...parts) => h("div", null, parts);
  const rows = line(muted(
    field.count === null ? "n blanked" : `n = ${count(field.count)}`,
    field.missing !== 0 && (field.missing === null ? ", missing blanked" : `, ${count(field.missing)} missing`),
  ));
  if (field.counts) {
    const all = Object.entries(field.counts);
    const share = (part) => part !== null && field.count > 0 && muted(` (${((100 * part) / field.count).toFixed(1)}%)`);
    return [
      all.slice(0, MOST_CATEGORIES).map(([category, part]) => line(h("bdi", null, category), `: ${value(part)}`, share(part))),
      all.length > MOST_CATEGORIES && line(muted(`and ${count(all.length - MOST_CATEGORIES)} more`)),
      rows,
    ];
  }
  const median = field.quantiles?.["0.5"];
  return [
    line(`${value(field.mean)} ± ${value(field.std)}`, typeof field.mean === "string" && " days"),
    field.rounded_to > 0 && line(muted(`rounded to ${field.rounded_to}`)),
    median != null && line(`median ${value(median)}`),
    rows,
    field.histogram?.counts?.some(Boolean) && histogram(`Histogram of ${name}`, field.histogram),
  ];
}
