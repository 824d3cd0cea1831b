// A copy of one of the API's lists, kept page by page, so that a refresh reads only what may have changed.

export class Listing {
  items = [];
  #pages = [unread(null)];
  #reads = 0;

  constructor(api, route, limit, filter = {}) {
    Object.assign(this, { api, route, limit, filter });
  }

  /** Whether every page has been read at least once. */
  get complete() {
    return this.#pages.at(-1).readAt > 0;
  }

  /** Marks for reading the last page, where new items appear, and any page with an item that `mayDiffer`. */
  expire(mayDiffer = () => true) {
    for (const page of this.#pages) page.stale ||= page.items.some(mayDiffer);
    this.#pages.at(-1).stale = true;
  }

  /** Reads at most `most` of the marked pages, those read longest ago first. The others wait their turn. */
  async refresh(most = 2) {
    for (let count = 0; count < most; count++) {
      const [page] = this.#pages.filter(({ stale }) => stale).sort((a, b) => a.readAt - b.readAt);
      if (!page) return;
      const query = { ...this.filter, limit: this.limit, cursor: page.cursor };
      const { items, next } = await this.api.get(this.route, query);
      Object.assign(page, { items, stale: false, readAt: ++this.#reads });
      const following = this.#pages.indexOf(page) + 1;
      if ((this.#pages[following]?.cursor ?? null) !== next) {
        this.#pages.splice(following, Infinity, ...(next ? [unread(next)] : []));
      }
      this.items = this.#pages.flatMap((each) => each.items);
    }
  }
}

const unread = (cursor) => ({ cursor, items: [], stale: true, readAt: 0 });
