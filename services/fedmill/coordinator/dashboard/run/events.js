// The run's events, newest first.

import { h } from "../dom.js";
import { count, moment } from "../format.js";
import { card, muted, when } from "../widgets/blocks.js";
import { Pager } from "../widgets/pager.js";
import { table } from "../widgets/table.js";
import { EVENTS_KEPT } from "./history.js";
import { toneOfEvent, wording } from "./wording.js";

const LATEST = 4;

const isNotable = ({ kind }) => !kind.endsWith(".accepted");
const told = (event) => h("span.event", { class: toneOfEvent(event) }, h("span", null, wording(event)));

export class Events {
  #withAnswers = false;
  #pager = new Pager("events", 25, (event) => `${event.kind} ${event.actor} ${wording(event)}`);

  constructor({ app, history }) {
    Object.assign(this, { app, history });
  }

  view() {
    const { events } = this.history;
    const rows = this.#pager.pick(events.filter((event) => this.#withAnswers || isNotable(event)).reverse());
    const onchange = ({ target }) => (this.#withAnswers = target.checked);
    const tools = [
      events.length === EVENTS_KEPT && muted(`From the newest ${count(EVENTS_KEPT)}`),
      h("label.choice", null,
        h("input", { type: "checkbox", ".checked": this.#withAnswers, onchange }),
        "Accepted updates and reports"),
      this.#pager.search(),
    ];
    const columns = [
      ["Event", told, "wide"],
      ["Kind", ({ kind }) => h("code", null, kind), "minor"],
      ["By", ({ actor }) => actor, "minor"],
      ["When", ({ at }) => h("time.muted", { datetime: at }, moment(at)), "number"],
    ];
    return card("Events", tools, table(columns, rows, ({ id }) => id), this.#pager.controls());
  }

  /** The last few that matter, for the overview. */
  latest() {
    const { events, run } = this.history;
    const notable = events.filter(isNotable);
    const now = this.app.api.now();
    return card("Latest events", h("a", { href: `#/runs/${run.name}/events` }, "See all"),
      h("ul.rows.feed", null, (notable.length ? notable : events).slice(-LATEST).reverse().map((event) =>
        h("li", { key: event.id }, told(event), muted(when(event.at, now))))));
  }
}
