// One round, site by site: who has joined, uploaded, failed or been rejected, and why.

import { h } from "../dom.js";
import { count, duration, plural, sentence } from "../format.js";
import { Listing } from "../listing.js";
import { badge, card, command, empty, facts, meter, muted, toneOf } from "../widgets/blocks.js";
import { Pager } from "../widgets/pager.js";
import { phases } from "./phases.js";
import { Remedies } from "./remedies.js";
import { siteRow, standings } from "./standings.js";

const TASKS_A_PAGE = 500;
const TASKS_WANTED = { counted: true, supports: "analyse,declined" };
const NO_ABSENCES = { count: 0, sites: [] };

export class RoundPanel {
  #number = null;
  #tasks = null;
  #absences = NO_ABSENCES;
  #readInState = null;
  #known = {};
  #pager = new Pager("sites", 10, ({ site, standing }) => `${site} ${standing}`);

  constructor({ app, history }) {
    Object.assign(this, { app, history, remedies: new Remedies({ app, history }) });
  }

  get #round() {
    return this.history.rounds[this.#number - 1];
  }

  get #route() {
    return `${this.history.route}/rounds/${this.#number}`;
  }

  choose(number) {
    if (number === this.#number) return;
    this.#number = number;
    this.#tasks = new Listing(this.app.api, `${this.#route}/tasks`, TASKS_A_PAGE, TASKS_WANTED);
    this.#absences = NO_ABSENCES;
    this.#readInState = null;
  }

  /** A task whose update is counted never changes, so a page of them is read once. */
  async refresh() {
    const tasks = this.#tasks;
    if (!this.#round) return false;
    const route = this.#route;
    // An update that comes too late is rejected in a round that has ended.
    const round = this.#round.ended_at ? await this.history.reread(this.#number) : this.#round;
    const state = `${round.state} ${round.joined} ${round.rejected}`;
    const mayDiffer = !round.ended_at || state !== this.#readInState;
    if (mayDiffer) tasks.expire((task) => !task.counted_in);
    const [absences] = await Promise.all([mayDiffer && this.app.api.get(`${route}/absences`), tasks.refresh()]);
    if (tasks !== this.#tasks) return true;
    this.#absences = absences || this.#absences;
    this.#readInState = state;
    return !tasks.complete;
  }

  view() {
    const round = this.#round;
    if (!round) return card(this.#number ? `Round ${count(this.#number)}` : "Round", null, this.#noRound());
    const { updates_per_round: wanted, min_updates: needed } = round.settings;
    const state = round.overdue && round.state === "open" ? "overdue" : round.state;
    const all = this.#rows();
    const rows = this.#pager.pick(all);
    const joined = this.history.run.spec.mode === "async" ? all.filter(({ task }) => task).length : round.joined;
    const rejected = all.filter(({ standing }) => standing === "rejected").length;
    const inAll = round.rejected > rejected && muted(` now, ${plural(round.rejected, "upload")} in all`);
    const unlisted = this.#absences.count - this.#absences.sites.length;
    const now = this.app.api.now();
    return card(`Round ${count(round.number)}`, [muted(this.#clock()), badge(state)],
      h("div.inset", null,
        facts([
          ["Joined", count(joined)],
          ["Uploaded", [count(round.accepted), muted(` of ${count(wanted)}`)]],
          needed < wanted && ["Needed", count(needed)],
          ["Rejected", [count(rejected), inAll]],
        ]),
        meter("Updates", round.accepted, wanted, { tone: toneOf(state), pending: round.ended_at ? 0 : joined }),
        phases(round),
        this.remedies.view(round),
        this.#pager.search()),
      round.reason && h("p.remark.bad", null, sentence(round.reason)),
      h("ul.rows", { "aria-label": "Sites" },
        rows.map((row) => siteRow(row, round, now, this.remedies.drop(round, row.site)))),
      this.#pager.controls(),
      unlisted > 0 && h("p.footnote", null, `${plural(unlisted, "more site")} without an update, not listed`));
  }

  #noRound() {
    const { run, complete } = this.history;
    if (this.#number) return empty(complete ? "There is no such round" : "Loading…");
    if (run.ended_at) return empty("The run had no round");
    return run.latest || run.spec.analysis
      ? empty("Not started", h("p", null, "Round 1 opens when the run is started."))
      : empty("No initial model",
        h("p", null, "Upload a safetensors file, then start the run."),
        command(`fedmill models import ${run.name} model.safetensors`));
  }

  #clock() {
    const { state, opened_at: opened, ended_at: ended, deadline_at: deadline } = this.#round;
    if (ended) return `took ${duration((Date.parse(ended) - Date.parse(opened)) / 1000)}`;
    const left = (Date.parse(deadline) - this.app.api.now()) / 1000;
    return state === "open" && this.history.run.state === "running" && left >= 1 ? `deadline in ${duration(left)}` : "";
  }

  #rows() {
    const sources = [this.#round, this.#tasks.items, this.#absences.sites];
    if (sources.some((source, place) => source !== this.#known.sources?.[place])) {
      this.#known = { sources, rows: standings(...sources) };
    }
    return this.#known.rows;
  }
}
