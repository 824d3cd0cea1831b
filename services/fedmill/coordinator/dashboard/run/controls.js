// An admin's or a lead's buttons for the run as a whole.

import { h } from "../dom.js";
import { count, plural } from "../format.js";
import { button } from "../widgets/blocks.js";
import { confirm, numberField } from "../widgets/confirm.js";
import { icon } from "../widgets/icons.js";
import { askRollback } from "./rollback.js";

const NEXT_STEP = { created: ["Start", "play"], running: ["Pause", "pause"], paused: ["Resume", "play"] };

export class Controls {
  constructor(app, history) {
    Object.assign(this, { app, history });
  }

  view() {
    const { state, latest, spec, ended_at: ended } = this.history.run;
    if (!this.app.maySteer) return null;
    if (ended) {
      return state === "finished" && !spec.analysis && h("div.actions", null, button("Extend…", () => this.#extend()));
    }
    const [label, symbol] = NEXT_STEP[state];
    // What comes and goes with a pause is on the left, so that the others keep their places.
    return h("div.actions", null,
      this.#targets().length > 0 && button([icon("undo"), "Roll back…"], () => this.rollBack()),
      (latest || spec.analysis) && button([icon(symbol), label], () => this.#post(label.toLowerCase()), {
        class: symbol === "play" && "primary",
      }),
      state !== "created" && !spec.analysis && button("Finish…", () => this.#finish()),
      button("Cancel run…", () => this.#cancel(), { class: "wary" }));
  }

  /** Whether the user can roll back to this model now. */
  canRollBackTo({ name, site, pruned }) {
    const { state, latest } = this.history.run;
    return this.app.maySteer && state === "paused" && !site && !pruned && name !== latest;
  }

  async rollBack(proposed = this.history.model(this.history.run.latest)?.parent) {
    const to = await askRollback(this.history, this.#targets(), proposed);
    if (to) this.#post("rollback", { to }, "roll back");
  }

  #targets() {
    return this.history.models.items.filter((model) => this.canRollBackTo(model)).reverse();
  }

  async #finish() {
    const { name, latest, spec, completed_rounds: done } = this.history.run;
    const answer = await confirm({
      question: `Finish ${name} now?`,
      body: h("p", null,
        `It ends after ${plural(done, "round")} with ${latest}${spec.evaluate ? ", once the sites have scored it" : ""}. `,
        "The updates of a round that is still open are lost. A finished run can be extended."),
      no: "Keep it going",
      yes: "Finish the run",
      tone: "primary",
    });
    if (answer) this.#post("finish");
  }

  async #extend() {
    const { name, latest, spec, completed_rounds: done } = this.history.run;
    const answer = await confirm({
      question: `Extend ${name}?`,
      body: [
        numberField("Rounds in all", "rounds", { min: done + 1, value: Math.max(2 * done, spec.rounds), autofocus: true }),
        h("p", null,
          `It has completed ${count(done)}, and goes on from ${latest} with its optimizer's state`,
          `${spec.privacy ? " and the privacy that it has spent" : ""}. Sites that have stopped must be started again.`),
      ],
      no: "Leave it finished",
      yes: "Extend the run",
      tone: "primary",
    });
    if (answer) this.#post("extend", { rounds: Number(answer.get("rounds")) });
  }

  async #cancel() {
    const { name, spec } = this.history.run;
    const answer = await confirm({
      question: `Cancel ${name}?`,
      body: h("p", null,
        "This ends the run for good: the round under way fails and the sites stop. ",
        spec.analysis ? "There will be no result." : "Its models stay."),
      no: "Keep the run",
      yes: "Cancel the run",
    });
    if (answer) this.#post("cancel");
  }

  #post(command, body, verb = command) {
    this.app.act(`${verb} the run`, () => this.app.api.post(`${this.history.route}/${command}`, body));
  }
}
