// What an admin or a lead can do about a round that waits: close it, change the quorum or the sites, or abandon it.

import { h } from "../dom.js";
import { count, plural } from "../format.js";
import { button } from "../widgets/blocks.js";
import { confirm, numberField } from "../widgets/confirm.js";

export class Remedies {
  constructor({ app, history }) {
    Object.assign(this, { app, history });
  }

  view(round) {
    const { ended_at: ended, current_round: current } = this.history.run;
    const isOpen = round.state === "open";
    // After its last round a run may still wait for a site's report.
    if (!this.app.maySteer || ended || !(isOpen || round.number === current)) return null;
    const small = (label, action, kind = "") => button(label, action, { class: `small ${kind}` });
    const isFree = !this.#needsAllSites;
    return h("div.actions.remedies", null,
      isFree && isOpen && (round.secure?.sent ?? round.accepted) > 0
        && small(round.secure ? "Close phase…" : "Close round…", () => this.#close(round)),
      isFree && isOpen && small("Quorum…", () => this.#quorum(round)),
      isFree && small("Sites…", () => this.#sites()),
      isOpen && round.secure && small("Abandon…", () => this.#abandon(round), "wary"));
  }

  /** A button that takes this site out of the run, where the spec lists it. */
  drop(round, site) {
    const { sites } = this.history.run.spec;
    const isListed = sites !== "*" && sites.length > 1 && sites.includes(site);
    return this.app.maySteer && round.state === "open" && isListed && !this.#needsAllSites
      && button("Drop…", () => this.#drop(site), { class: "quiet small", "aria-label": `Drop ${site}…` });
  }

  /** After its first round, an analysis goes on only with exactly the sites of that round. */
  get #needsAllSites() {
    const { spec, completed_rounds: done } = this.history.run;
    return Boolean(spec.analysis) && done > 0;
  }

  async #close({ number, secure, accepted, settings }) {
    const answer = await confirm({
      question: secure ? `Close the ${secure.phase} phase of round ${count(number)}?` : `Close round ${count(number)}?`,
      body: h("p", null,
        secure
          ? `It goes on with the ${plural(secure.sent, "site")} that it has heard from, if they meet its threshold. `
          : `It is aggregated with ${count(accepted)} of ${plural(settings.updates_per_round, "update")}. `,
        "Later rounds wait for the same quorum as before."),
      no: "Keep waiting",
      yes: secure ? "Close the phase" : "Close the round",
      tone: "primary",
    });
    if (answer) this.#post("close", number);
  }

  async #abandon({ number }) {
    const answer = await confirm({
      question: `Abandon round ${count(number)}?`,
      body: h("p", null, "It fails, and what the sites have sent for it is lost. A new round takes its place."),
      no: "Keep waiting",
      yes: "Abandon the round",
    });
    if (answer) this.#post("abandon", number);
  }

  async #quorum({ number, accepted, settings }) {
    const { updates_per_round: wanted = settings.updates_per_round, min_updates: needed } = this.history.run.spec;
    const answer = await confirm({
      question: "Change the quorum",
      body: (data) => [
        numberField("Updates that close a round", "wanted", { value: wanted, autofocus: true }),
        numberField("Fewest that will do after a deadline or grace", "needed", {
          value: needed < wanted && needed,
          max: data?.get("wanted") ?? wanted,
          required: false,
          placeholder: "The same",
        }),
        h("p", null,
          `A lower quorum holds at once for round ${count(number)}, which has ${plural(accepted, "update")}. `,
          "A higher one holds from the next round."),
      ],
      no: "Keep it",
      yes: "Change the quorum",
      tone: "primary",
    });
    if (!answer) return;
    const changes = { updates_per_round: Number(answer.get("wanted")), min_updates: Number(answer.get("needed")) || null };
    this.#change("change the quorum", changes);
  }

  async #sites() {
    const { sites } = this.history.run.spec;
    const answer = await confirm({
      question: "Change the sites",
      body: [
        h("label", null, "Sites, or * for all of the project's",
          h("textarea", { name: "sites", rows: 6, required: true, autofocus: true, spellcheck: "false" },
            sites === "*" ? sites : sites.join("\n"))),
        h("p", null, "A site that is left out is out at once. The updates that it has given still count."),
      ],
      no: "Keep them",
      yes: "Change the sites",
      tone: "primary",
    });
    if (answer) this.#changeSites("change the sites", answer.get("sites").split(/[\s,;]+/).filter(Boolean));
  }

  async #drop(site) {
    const answer = await confirm({
      question: `Drop ${site} from ${this.history.run.name}?`,
      body: h("p", null,
        "No round waits for it any longer, and a quorum that needed it is lowered. ",
        "The updates that it has given still count. You can put it back under “Sites…”."),
      no: "Keep it",
      yes: "Drop the site",
    });
    if (answer) this.#changeSites(`drop ${site}`, this.history.run.spec.sites.filter((other) => other !== site));
  }

  /** A quorum that these sites cannot give goes back to its default, which is all of them. */
  #changeSites(what, sites) {
    const { spec } = this.history.run;
    const tooHigh = ["updates_per_round", "min_updates"].filter((key) => sites[0] !== "*" && spec[key] > sites.length);
    this.#change(what, { sites, ...Object.fromEntries(tooHigh.map((key) => [key, null])) });
  }

  #change(what, changes) {
    this.app.act(what, () => this.app.api.send("PATCH", `${this.history.route}?now=true`, changes));
  }

  #post(command, number) {
    this.app.act(`${command} the round`, () => this.app.api.post(`${this.history.route}/rounds/${number}/${command}`));
  }
}
