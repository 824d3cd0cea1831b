// A page that is one of the API's lists in a table.

import { h } from "../dom.js";
import { Listing } from "../listing.js";
import { heading, loading } from "../widgets/blocks.js";
import { Pager } from "../widgets/pager.js";
import { table } from "../widgets/table.js";

/** A subclass gives `columns(now)`, `summary(items, now)` and `whenEmpty()`, and may change the order. */
export class ListPage {
  constructor(app, title, limit, textOf) {
    Object.assign(this, { app, title, section: title.toLowerCase() });
    this.listing = new Listing(app.api, this.section, limit);
    this.pager = new Pager(this.section, 25, textOf);
  }

  async refresh() {
    this.listing.expire();
    await this.listing.refresh();
    return !this.listing.complete;
  }

  arrange(items) {
    return items;
  }

  view() {
    const { items, complete } = this.listing;
    if (!items.length) return [heading(this.title), complete ? h("div.card", null, this.whenEmpty()) : loading()];
    const now = this.app.api.now();
    const rows = this.pager.pick(this.arrange(items));
    return [
      h("div.page-head", null,
        heading(this.title, complete ? this.summary(items, now) : "Loading…"),
        this.pager.search()),
      h("div.card", null, table(this.columns(now), rows, ({ name }) => name), this.pager.controls()),
    ];
  }
}
