// A page that is one of the API's lists in a table.

import { h } from "../dom.js";
import { Listing } from "../listing.js";
import { heading, loading } from "../widgets/blocks.js";
import { Pager } from "../widgets/pager.js";
import { table } from "../widgets/table.js";

/** A subclass gives `columns(now)`, `summary(items, now)` and `whenEmpty()`, and may change the order. */
export class ListPage {
  constructor(app, title, limit, textOf, projects = null) {
    Object.assign(this, { app, title, projects, section: title.toLowerCase() });
    this.listing = new Listing(app.api, this.section, limit, { project: projects?.chosen });
    this.pager = new Pager(this.section, 25, textOf);
  }

  async refresh() {
    this.listing.expire();
    await Promise.all([this.listing.refresh(), this.projects?.refresh()]);
    return !this.listing.complete;
  }

  arrange(items) {
    return items;
  }

  view() {
    const { items, complete } = this.listing;
    const head = (summary, search) =>
      h("div.page-head", null, heading(this.title, summary), h("div.tools", null, this.projects?.view(), search));
    if (!items.length) return [head(), complete ? h("div.card", null, this.whenEmpty()) : loading()];
    const now = this.app.api.now();
    const rows = this.pager.pick(this.arrange(items));
    return [
      head(complete ? this.summary(items, now) : "Loading…", this.pager.search()),
      h("div.card", null, table(this.columns(now), rows, ({ name }) => name), this.pager.controls()),
    ];
  }
}
