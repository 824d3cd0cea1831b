// All that is known of one run, kept up to date by reading only what is new. The events say what that is.

import { path } from "../api.js";
import { Listing } from "../listing.js";
import { condense } from "./series.js";

export const EVENTS_KEPT = 1000;
const MODELS_A_PAGE = 200;
/** About how many per-site figures one page of rounds may hold. */
const FIGURES_A_PAGE = 50_000;

export class History {
  run = null;
  /** Round n is at index n - 1. */
  rounds = [];
  events = [];
  /** Goes up whenever a round is found to have ended. */
  roundsRevision = 0;
  /** Goes up whenever the cross-site matrix may have changed. */
  scoresRevision = 0;
  #moreRounds = true;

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

  /** Resolves to false if another run has taken the name. */
  async refresh() {
    // The events come first: whatever is read after them is then at least as new as they are.
    const query = { cursor: this.events.at(-1)?.id, tail: EVENTS_KEPT, limit: EVENTS_KEPT };
    const { items: news } = await this.api.get(`${this.route}/events`, query);
    const run = await this.api.get(this.route);
    if (this.run && this.run.created_at !== run.created_at) return false;
    this.#note(news);
    await Promise.all([this.#readRounds(run), this.models.refresh()]);
    this.run = run;
    return true;
  }

  #note(news) {
    if (!news.length) return;
    this.events = [...this.events, ...news].slice(-EVENTS_KEPT);
    this.#moreRounds = true;
    const telling = news.filter(({ kind }) => !/^(update|task)\.|^round\.(opened|closed|overdue)/.test(kind));
    const someMissed = news.length === EVENTS_KEPT;
    if (!telling.length && !someMissed) return;
    const named = new Set(telling.map(({ detail }) => detail.model));
    const anyMayDiffer = someMissed || telling.some(({ kind }) => kind.startsWith("alias."));
    this.models.expire((model) => anyMayDiffer || named.has(model.name));
    this.scoresRevision++;
  }

  /** A round that has ended never changes, so reading begins at the first that has not. */
  async #readRounds({ spec }) {
    const live = this.rounds.findIndex((round) => !round.ended_at);
    if (live < 0 && !this.#moreRounds) return;
    const cursor = live < 0 ? this.rounds.length : live;
    const perRound = spec.updates_per_round * spec.measurements.length + 1;
    const limit = Math.min(Math.max(Math.floor(FIGURES_A_PAGE / perRound), 10), 500);
    const { items, next } = await this.api.get(`${this.route}/rounds`, { cursor, limit });
    for (const round of items) {
      if (round.ended_at) this.roundsRevision++;
      this.rounds[round.number - 1] = { ...round, measurements: condense(round.measurements) };
    }
    this.#moreRounds = next !== null && items.at(-1).ended_at !== null;
  }
}
