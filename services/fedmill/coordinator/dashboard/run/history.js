// All that is known of one run, kept up to date by reading only what is new. The events say what that is.

import { path } from "../api.js";
import { Listing } from "../listing.js";
import { condense } from "./series.js";

const EVENTS_A_PAGE = 1000;
const MODELS_A_PAGE = 200;
/** About how many per-site figures one page of rounds may hold. */
const FIGURES_A_PAGE = 50_000;

export class History {
  run = null;
  /** Round n is at index n - 1. */
  rounds = [];
  events = [];
  /** Whether the run has events before the first of `events`. */
  hasOlderEvents = false;
  /** Goes up whenever a round is found to have ended. */
  roundsRevision = 0;
  /** Goes up whenever the cross-site matrix may have changed. */
  scoresRevision = 0;
  #moreRounds = true;
  #eventsKept = EVENTS_A_PAGE;

  constructor(api, name) {
    this.api = api;
    this.route = path("runs", name);
    this.models = new Listing(api, `${this.route}/models`, MODELS_A_PAGE);
  }

  get complete() {
    return !this.#moreRounds && this.models.complete;
  }

  model(name) {
    return this.models.items.find((model) => model.name === name);
  }

  /** The names of this model and its ancestors, newest first. */
  lineage(name = this.run.latest) {
    const parents = new Map(this.models.items.map((model) => [model.name, model.parent]));
    const found = new Set();
    for (let next = name; next; next = parents.get(next)) found.add(next);
    return found;
  }

  async readOlderEvents() {
    const before = this.events[0].id;
    const { items } = await this.api.get(`${this.route}/events`, { before, tail: EVENTS_A_PAGE, limit: EVENTS_A_PAGE });
    if (this.events[0].id !== before) return;
    this.events = [...items, ...this.events];
    // Room for new ones too, so that these do not slide out while they are read.
    this.#eventsKept = this.events.length + 10 * EVENTS_A_PAGE;
    this.hasOlderEvents = items.length === EVENTS_A_PAGE;
  }

  async reread(number) {
    return this.#keep(await this.api.get(`${this.route}/rounds/${number}`));
  }

  /** Resolves to false if another run has taken the name. */
  async refresh() {
    // The events come first: whatever is read after them is then at least as new as they are.
    const query = { cursor: this.events.at(-1)?.id, tail: EVENTS_A_PAGE, limit: EVENTS_A_PAGE };
    const { items: news } = await this.api.get(`${this.route}/events`, query);
    const run = await this.api.get(this.route);
    if (this.run && this.run.created_at !== run.created_at) return false;
    this.#note(news);
    await Promise.all([this.#readRounds(run), this.models.refresh(), ...this.#lateRejections(news)]);
    this.run = run;
    return true;
  }

  #note(news) {
    if (!news.length) return;
    const someMissed = news.length === EVENTS_A_PAGE;
    const all = someMissed ? news : [...this.events, ...news];
    this.events = all.slice(-this.#eventsKept);
    this.hasOlderEvents ||= someMissed || all.length > this.#eventsKept;
    this.#moreRounds = true;
    const telling = news.filter(({ kind }) => !/^(update|offer)\.|^round\.(opened|closed|overdue)/.test(kind));
    if (!telling.length && !someMissed) return;
    const named = new Set(telling.map(({ detail }) => detail.model));
    const anyMayDiffer = someMissed || telling.some(({ kind }) => kind.startsWith("alias."));
    this.models.expire((model) => anyMayDiffer || named.has(model.name));
    this.scoresRevision++;
  }

  /** These are all that changes in a round that has ended. */
  #lateRejections(news) {
    const numbers = news.filter(({ kind }) => kind === "update.rejected").map(({ detail }) => detail.round);
    return [...new Set(numbers)].filter((number) => this.rounds[number - 1]?.ended_at).map((number) => this.reread(number));
  }

  #keep(round) {
    return (this.rounds[round.number - 1] = { ...round, measurements: condense(round.measurements) });
  }

  /** Reading begins at the first round that has not ended. */
  async #readRounds({ spec }) {
    const live = this.rounds.findIndex((round) => !round.ended_at);
    if (live < 0 && !this.#moreRounds) return;
    const cursor = live < 0 ? this.rounds.length : live;
    const perRound = spec.updates_per_round * spec.measurements.length + 1;
    const limit = Math.min(Math.max(Math.floor(FIGURES_A_PAGE / perRound), 10), 500);
    const { items, next } = await this.api.get(`${this.route}/rounds`, { cursor, limit });
    for (const round of items) {
      if (round.ended_at) this.roundsRevision++;
      this.#keep(round);
    }
    this.#moreRounds = next !== null && items.at(-1).ended_at !== null;
  }
}
