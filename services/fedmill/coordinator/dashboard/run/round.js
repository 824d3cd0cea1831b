// One round, site by site: who has joined, uploaded, failed or been rejected, and why.

import { h } from "../dom.js";
import { count, duration, plural, sentence } from "../format.js";
import { Listing } from "../listing.js";
import { badge, card, command, empty, facts, figures, meter, muted, toneOf } from "../widgets/blocks.js";
import { Pager } from "../widgets/pager.js";

/** Those that need the operator come first. */
const STANDINGS = ["failed", "declined", "rejected", "no answer", "training", "computing", "not joined", "uploaded"];
const TASKS_A_PAGE = 500;
const byName = new Intl.Collator("en", { numeric: true }).compare;

export class RoundPanel {
  #number = null;
  #tasks = null;
  #readInState = null;
  #known = {};
  #pager = new Pager("sites", 10, ({ site, standing }) => `${site} ${standing}`);

  constructor({ app, history }) {
    Object.assign(this, { app, history });
  }

  get #round() {
    return this.history.rounds[this.#number - 1];
  }

  choose(number) {
    if (number === this.#number) return;
    this.#number = number;
    this.#tasks = new Listing(this.app.api, `${this.history.route}/rounds/${number}/tasks`, TASKS_A_PAGE);
  }

  /** An answered task never changes, so a page of them is read once. */
  async refresh() {
    const [round, tasks] = [this.#round, this.#tasks];
    if (!round) return false;
    const state = `${round.state} ${round.joined} ${round.rejected}`;
    if (!round.ended_at || state !== this.#readInState || tasks.items.some((task) => !task.ended_at)) {
      tasks.expire((task) => task.state !== "answered");
    }
    this.#readInState = state;
    await tasks.refresh();
    return !tasks.complete;
  }

  view() {
    const round = this.#round;
    if (!round) return card(this.#number ? `Round ${count(this.#number)}` : "Round", null, this.#noRound());
    const { updates_per_round: wanted, min_updates: needed } = round.settings;
    const state = round.overdue && round.state === "open" ? "overdue" : round.state;
    const rows = this.#pager.pick(this.#rows());
    const search = this.#pager.search();
    return card(`Round ${count(round.number)}`, [muted(this.#clock()), badge(state)],
      h("div.inset", null,
        facts([
          ["Joined", count(round.joined)],
          ["Uploaded", [count(round.accepted), muted(` of ${count(wanted)}`)]],
          needed < wanted && ["Needed", count(needed)],
          ["Rejected", count(round.rejected)],
        ]),
        meter("Updates", round.accepted, wanted, { tone: toneOf(state), pending: round.ended_at ? 0 : round.joined }),
        search),
      round.reason && h("p.remark.bad", null, sentence(round.reason)),
      h("ul.rows", { "aria-label": "Sites" }, rows.map(siteRow)),
      this.#pager.controls());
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
    const { items, complete } = this.#tasks;
    const declined = this.#round.ended_at ? [] : this.history.run.declined;
    const reasons = JSON.stringify(declined);
    if (this.#known.items !== items || this.#known.reasons !== reasons) {
      const tasks = items.map((task) => ({ key: task.id, site: task.site, standing: standingOf(task), task }));
      const joined = new Set(items.map(({ site }) => site));
      for (const { site, reason } of declined.filter(({ site }) => !joined.has(site))) {
        tasks.push({ key: site, site, standing: "declined", task: { failure: { reason } } });
        joined.add(site);
      }
      const absent = (complete ? this.#expected() : [])
        .filter((site) => !joined.has(site))
        .map((site) => ({ key: site, site, standing: "not joined" }));
      const rank = ({ standing }) => STANDINGS.indexOf(standing);
      const rows = [...tasks, ...absent].sort((a, b) => rank(a) - rank(b) || byName(a.site, b.site));
      this.#known = { items, reasons, rows };
    }
    return this.#known.rows;
  }

  /** The sites that should take a task in this round, where that is known. Under async tasks outlive rounds. */
  #expected() {
    const { mode, sample, sites, data } = this.history.run.spec;
    if (mode === "async") return [];
    if (sample) return this.#round.invited ?? [];
    if (data?.uris) return Object.keys(data.uris);
    return sites === "*" ? [] : sites;
  }
}

function standingOf({ kind, state, rejection }) {
  if (state === "answered") return "uploaded";
  if (state === "failed" || state === "declined") return state;
  if (rejection) return "rejected";
  if (state !== "open") return "no answer";
  return kind === "analyse" ? "computing" : "training";
}

const repeats = (times) => times > 1 && muted(` (${plural(times, "time")} in all)`);

function siteRow({ key, site, standing, task }) {
  const progress = standing === "training" && task.progress;
  const why = {
    failed: () => [task.failure.reason, task.failure.field && muted(` (field ${task.failure.field})`),
      repeats(task.failures)],
    declined: () => task.failure.reason,
    rejected: () => [task.rejection.detail, " ", h("code", null, task.rejection.code), repeats(task.rejections)],
    training: () => task.progress?.message,
  }[standing]?.();
  return h("li.site", { key },
    h("span.name", null, site),
    h("span.muted.brief", null,
      standing === "uploaded" && task.model
        && (Object.keys(task.metrics ?? {}).length ? figures(task.metrics) : plural(task.examples, "example")),
      typeof progress?.fraction === "number" && [
        meter(`Progress of ${site}`, progress.fraction, 1),
        `${Math.floor(progress.fraction * 100 + 1e-9)}%`,
      ]),
    badge(standing),
    why ? h("p.why", null, why) : null);
}
