// A page that is one of the API's lists in a table. Its filters, order, search and page are kept in the address.

import { h } from "../dom.js";
import { byName } from "../format.js";
import { Listing } from "../listing.js";
import { choice, empty, heading, loading } from "../widgets/blocks.js";
import { Pager } from "../widgets/pager.js";
import { ProjectFilter } from "../widgets/project-filter.js";
import { table } from "../widgets/table.js";

const compare = (a, b) => (typeof a === "string" ? byName(a, b) : a - b);

/**
 * A subclass gives `columns(now)`, `stateOf(item)`, `summary(items)` and `whenEmpty()`, and may change the order
 * and add tools. A column's fourth member, if it has one, gives the text or number that it sorts by.
 */
export class ListPage {
  constructor(app, address, title, { limit, textOf, hasProjects = true }) {
    Object.assign(this, { app, address, title, section: title.toLowerCase() });
    this.projects = hasProjects ? new ProjectFilter(app.api, address) : null;
    this.listing = new Listing(app.api, this.section, limit, { project: this.projects?.chosen });
    this.pager = new Pager(this.section, 25, (item) => `${textOf(item)} ${this.stateOf(item)}`, address);
  }

  async refresh() {
    this.listing.expire();
    await Promise.all([this.listing.refresh(), this.projects?.refresh()]);
    return !this.listing.complete;
  }

  arrange(items) {
    return items;
  }

  tools() {
    return null;
  }

  view() {
    const { items, complete } = this.listing;
    const head = (summary, ...tools) =>
      h("div.page-head", null, heading(this.title, summary), h("div.tools", null, this.projects?.view(), tools));
    if (!complete) return [head(), loading()];
    if (!items.length) return [head(), h("div.card", null, this.whenEmpty())];
    const columns = this.columns(this.app.api.now()).filter(Boolean);
    const state = this.address.get("state");
    const wanted = this.#sorted(this.arrange(items), columns).filter((item) => !state || this.stateOf(item) === state);
    const rows = this.pager.pick(wanted);
    return [
      head(this.summary(items), this.#states(items, state), this.pager.search(true), this.tools()),
      h("div.card", null,
        wanted.length
          ? table(columns, rows, ({ name }) => name, { order: this.#order() })
          : empty(`No ${this.section} are in that state`),
        this.pager.controls()),
    ];
  }

  #states(items, chosen) {
    const states = [...new Set([...items.map((item) => this.stateOf(item)), chosen])].filter(Boolean).sort();
    return choice("State", "All states", states, chosen, (state) => this.address.keep({ state, page: null }));
  }

  #order() {
    const sort = this.address.get("sort");
    const onsort = (by) => this.address.keep({ sort: sort === by ? `-${by}` : by, page: null });
    return { by: sort.replace(/^-/, ""), descending: sort.startsWith("-"), onsort };
  }

  #sorted(items, columns) {
    const { by, descending } = this.#order();
    const valueOf = columns.find(([title, , , sortsBy]) => sortsBy && title.toLowerCase() === by)?.[3];
    return valueOf ? items.toSorted((a, b) => compare(valueOf(a), valueOf(b)) * (descending ? -1 : 1)) : items;
  }
}
