// One run: its header, and one of its tabs.

import { h } from "../dom.js";
import { Result } from "../result/result.js";
import { Controls } from "../run/controls.js";
import { Curves } from "../run/curves.js";
import { Events } from "../run/events.js";
import { header } from "../run/header.js";
import { History } from "../run/history.js";
import { Inventory } from "../run/inventory.js";
import { Matrix } from "../run/matrix.js";
import { privacy } from "../run/privacy.js";
import { RoundPanel } from "../run/round.js";
import { Rounds } from "../run/rounds.js";
import { spec } from "../run/spec.js";
import { Statement } from "../run/statement.js";
import { loading } from "../widgets/blocks.js";
import { Downloads } from "../widgets/downloads.js";

const TABS = {
  overview: "Overview",
  rounds: "Rounds",
  models: "Models",
  events: "Events",
  privacy: "Privacy",
  spec: "Spec",
};
const OF_TRAINING = ["models", "privacy"];

export class RunPage {
  section = "runs";
  #tab;
  #chosenRound;
  #history;
  #parts;

  constructor(app, name) {
    Object.assign(this, { app, name, title: name });
    this.#begin();
  }

  show(tab, round) {
    this.#tab = Object.hasOwn(TABS, tab) ? tab : "overview";
    this.#chosenRound = Number(round) || null;
  }

  async refresh() {
    if (!(await this.#history.refresh())) {
      this.#begin();
      return true;
    }
    const { round, matrix, result } = this.#parts;
    const overview = [round, this.#history.run.spec.analysis ? result : matrix];
    const shown = { overview, rounds: [round], privacy: [this.#parts.statement] }[this.#tab] ?? [];
    round.choose(this.#roundShown());
    const more = await Promise.all(shown.map((part) => part.refresh()));
    return !this.#history.complete || more.includes(true);
  }

  view() {
    if (!this.#history.run) return loading();
    this.#parts.round.choose(this.#roundShown());
    const tabs = Object.entries(TABS).filter(([tab]) => !OF_TRAINING.includes(tab) || !this.#history.run.spec.analysis);
    return [
      header(this.#history, this.#parts.controls.view(), this.app.api.now()),
      h("nav.tabs", { "aria-label": "Parts of the run" }, tabs.map(([tab, label]) =>
        h("a", { href: `#/runs/${this.name}/${tab}`, "aria-current": tab === this.#tab && "page" }, label))),
      h("div", { key: this.#tab }, this.#tabView()),
    ];
  }

  #begin() {
    const history = (this.#history = new History(this.app.api, this.name));
    const controls = new Controls(this.app, history);
    const context = { app: this.app, history, controls, downloads: new Downloads(this.app) };
    this.#parts = {
      controls,
      curves: new Curves(context),
      events: new Events(context),
      inventory: new Inventory(context),
      matrix: new Matrix(context),
      result: new Result(context),
      round: new RoundPanel(context),
      rounds: new Rounds(context),
      statement: new Statement(context),
    };
  }

  #roundShown() {
    return (this.#tab === "rounds" && this.#chosenRound) || this.#history.run.current_round;
  }

  #tabView() {
    const { curves, events, inventory, matrix, result, round, rounds } = this.#parts;
    const { run } = this.#history;
    const columns = (main, side) =>
      h("div.columns", { class: run.ended_at && this.#tab === "overview" && "ended" },
        h("div.stack.side", null, side), h("div.stack", null, main));
    switch (this.#tab) {
      case "rounds":
        return columns(rounds.view(this.#roundShown()), round.view());
      case "models":
        return h("div.stack", null, inventory.view());
      case "events":
        return events.view();
      case "privacy":
        return this.#parts.statement.view();
      case "spec":
        return h("div.stack", null, spec(run));
      default:
        if (run.spec.analysis) return columns(result.view(), [round.view(), events.latest()]);
        return columns(
          [
            curves.metrics(),
            matrix.hasScores && matrix.view(),
            curves.measurements(),
            !matrix.hasScores && matrix.view(),
          ],
          [round.view(), privacy(run), events.latest()],
        );
    }
  }
}
