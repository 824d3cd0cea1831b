// The run's events, newest first.

import { h } from "../dom.js";
import { moment } from "../format.js";
import { button, card, muted, when } from "../widgets/blocks.js";
import { Pager } from "../widgets/pager.js";
import { table } from "../widgets/table.js";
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
    const { events, hasOlderEvents } = this.history;
    const rows = this.#pager.pick(events.filter((event) => this.#withAnswers || isNotable(event)).reverse());
    const onchange = ({ target }) => (this.#withAnswers = target.checked);
    const tools = [
      h("label.choice", null,
        h("input", { type: "checkbox", ".checked": this.#withAnswers, onchange }),
        "Accepted updates and reports"),
      this.#pager.search(hasOlderEvents),
    ];
    const columns = [
      ["Event", told, "wide"],
      ["Kind", ({ kind }) => h("code", null, kind), "minor"],
      ["By", ({ actor }) => h("span.wrapped", null, actor), "minor"],
      ["When", ({ at }) => h("time.muted", { datetime: at }, moment(at)), "number"],
    ];
    const readOlder = () => this.app.act("read older events", () => this.history.readOlderEvents());
    return card("Events", tools,
      table(columns, rows, ({ id }) => id),
      this.#pager.controls(),
      hasOlderEvents && h("p.footnote.actions", null,
        `These go back to ${moment(events[0].at)}.`, button("Load older events", readOlder, { class: "small" })));
  }

  /** The last few that matter, for the overview. */
  latest() {
    const { events, run } = this.history;
    const notable = events.filter((event) => isNotable(event) && event.kind !== "model.downloaded");
    const now = this.app.api.now();
    return card("Latest events", h("a", { href: `#/runs/${run.name}/events` }, "See all"),
      h("ul.rows.feed", null, (notable.length ? notable : events).slice(-LATEST).reverse().map((event) =>
        h("li", { key: event.id }, told(event), muted(when(event.at, now))))));
  }
}
