// An admin's or a lead's buttons: start, pause, resume, cancel and roll back.

import { h } from "../dom.js";
import { figure } from "../format.js";
import { button } from "../widgets/blocks.js";
import { confirm } from "../widgets/confirm.js";
import { icon } from "../widgets/icons.js";

const NEXT_STEP = { created: ["Start", "play"], running: ["Pause", "pause"], paused: ["Resume", "play"] };

export class Controls {
  constructor(app, history) {
    Object.assign(this, { app, history });
  }

  view() {
    const { state, latest, spec, ended_at: ended } = this.history.run;
    if (!this.app.maySteer || ended) return null;
    const [label, symbol] = NEXT_STEP[state];
    return h("div.actions", null,
      this.targets().length > 0 && button([icon("undo"), "Roll back…"], () => this.rollBack()),
      (latest || spec.analysis) && button([icon(symbol), label], () => this.#send(label.toLowerCase()), {
        class: symbol === "play" && "primary",
      }),
      button("Cancel run…", () => this.#cancel(), { class: "wary" }));
  }

  /** Whether the user can roll back to this model now. */
  canRollBackTo({ name, site, pruned }) {
    const { state, latest } = this.history.run;
    return this.app.maySteer && state === "paused" && !site && !pruned && name !== latest;
  }

  targets() {
    return this.history.models.items.filter((model) => this.canRollBackTo(model)).reverse();
  }

  async rollBack(to = this.history.model(this.history.run.latest)?.parent) {
    const { name, latest, spec } = this.history.run;
    const answer = await confirm({
      question: `Roll back ${name}?`,
      body: [
        h("label", null, "Go on from", h("select", { name: "to" }, this.targets().map((model) =>
          h("option", { value: model.name, selected: model.name === to }, describe(model, spec.best?.metric))))),
        h("p", null,
          `It replaces ${latest} as the latest model. The round under way fails, and its updates are lost. `,
          `Every model stays in the inventory${spec.privacy ? ", and the privacy spent stays spent" : ""}. `,
          "The run stays paused until you resume it."),
      ],
      no: `Keep ${latest}`,
      yes: "Roll back",
    });
    if (answer) this.#send("rollback", { to: answer.get("to") }, "roll back");
  }

  async #cancel() {
    const answer = await confirm({
      question: `Cancel ${this.history.run.name}?`,
      body: h("p", null, "This ends the run for good: the round under way fails and the sites stop. Its models stay."),
      no: "Keep the run",
      yes: "Cancel the run",
    });
    if (answer) this.#send("cancel");
  }

  #send(command, body, verb = command) {
    this.app.act(`${verb} the run`, () => this.app.api.post(`${this.history.route}/${command}`, body));
  }
}

function describe({ name, round, metrics }, metric = Object.keys(metrics)[0]) {
  const score = Object.hasOwn(metrics, metric) && `${metric} ${figure(metrics[metric])}`;
  return [name, round ? `round ${round}` : "initial", score].filter(Boolean).join(" · ");
}
