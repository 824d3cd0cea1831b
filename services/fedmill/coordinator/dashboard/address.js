// The query of the page's address, in which a page keeps what its user has chosen.

export class Address {
  constructor(hash) {
    const [place, ...query] = hash.split("?");
    Object.assign(this, { place, query: new URLSearchParams(query.join("?")) });
  }

  get(name) {
    return this.query.get(name) ?? "";
  }

  list(name) {
    return [...new Set(this.get(name).split(",").filter(Boolean))];
  }

  /** The address with these changes. An empty value is left out. */
  with(changes) {
    const entries = Object.entries({ ...Object.fromEntries(this.query), ...changes }).filter(([, value]) => value);
    const query = String(new URLSearchParams(entries)).replaceAll("%2C", ",");
    return `${this.place || "#/runs"}${query && `?${query}`}`;
  }

  /** Changes the address in place: no step is added to the browser's history, and the page stays. */
  keep(changes) {
    const hash = this.with(changes);
    this.query = new Address(hash).query;
    history.replaceState(null, "", hash);
  }
}
