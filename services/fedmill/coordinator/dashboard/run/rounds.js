// Every round, newest first.

import { h } from "../dom.js";
import { NOTHING, bytes, count, duration } from "../format.js";
import { badge, card, empty, figures, muted } from "../widgets/blocks.js";
import { Pager } from "../widgets/pager.js";
import { table } from "../widgets/table.js";

const span = (seconds) => (seconds === null ? muted(NOTHING) : duration(seconds));

export class Rounds {
  #pager = new Pager("rounds", 20, (round) => `${round.number} ${round.state} ${round.model ?? ""}`);

  constructor({ history }) {
    this.history = history;
  }

  view(chosen) {
    const { run, rounds } = this.history;
    if (!rounds.length) return card("Rounds", null, empty("No rounds yet"));
    const rows = this.#pager.pick(rounds.toReversed());
    const link = ({ number }) =>
      h("a.name", { href: `#/runs/${run.name}/rounds/${number}`, "aria-current": number === chosen && "true" },
        `Round ${count(number)}`);
    const lineage = this.history.lineage();
    const model = ({ model: name }) =>
      [name ?? muted(NOTHING), name && this.history.complete && !lineage.has(name) && muted(" rolled back")];
    const columns = [
      ["Round", link],
      ["State", (round) => badge(round.overdue && round.state === "open" ? "overdue" : round.state)],
      !run.spec.analysis && ["Model", model],
      !run.spec.analysis && ["Metrics", (round) => figures(round.metrics), "wide minor"],
      ["Updates", (round) => [count(round.accepted), muted(` of ${count(round.settings.updates_per_round)}`)], "number"],
      ["Rejected", (round) => (round.rejected ? count(round.rejected) : muted(0)), "number minor"],
      ["Received", (round) => bytes(round.bytes_uploaded), "number least"],
      ["Waiting", (round) => span(round.waiting_seconds), "number minor"],
      ["Aggregating", (round) => span(round.aggregating_seconds), "number least"],
    ];
    return card("Rounds", this.#pager.search(),
      table(columns, rows, ({ number }) => number, { rowClass: ({ number }) => number === chosen && "chosen" }),
      this.#pager.controls());
  }
}
