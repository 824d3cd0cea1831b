// The coordinator's public API. URLs are relative, so the page also works under a proxy's path prefix.

const PATIENCE_MS = 20_000;

/** The coordinator answered, and said no. */
export class Refusal extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/** The coordinator did not answer, or cannot just now. */
export class Outage extends Error {}

export const path = (...segments) => segments.map(encodeURIComponent).join("/");

/** A token as people paste it: perhaps in quotes, or with "Bearer" or the whole header before it. */
export const pastedToken = (text) => text.replace(/^(["'\s]|authorization:|bearer\s)+|["'\s]+$/gi, "");

/** A whole number that a double would round becomes a BigInt. */
const exactly = (_, value, { source = "" } = {}) =>
  (!Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value);

/** Most answers have no such number, and a reviver makes parsing several times as slow. */
const parse = (text) => JSON.parse(text, /[:,[]\s*-?\d{16,}\s*[,}\]]/.test(text) ? exactly : undefined);

export class Api {
  #token;
  #clockAhead = 0;

  constructor(token) {
    this.#token = token;
  }

  /** The coordinator's time, which a browser's clock may be far from. */
  now() {
    return Date.now() + this.#clockAhead;
  }

  get(route, query = {}) {
    const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null));
    return this.#json(given.size ? `${route}?${given}` : route, {});
  }

  send(method, route, body) {
    const json = body && { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
    return this.#json(route, { method, ...json });
  }

  post(route, body) {
    return this.send("POST", route, body);
  }

  /** A plain link cannot carry the token, so the file is fetched first and then saved. */
  async download(route, filename) {
    const url = URL.createObjectURL(await this.#send(route, {}, (response) => response.blob()));
    Object.assign(document.createElement("a"), { href: url, download: filename }).click();
    setTimeout(() => URL.revokeObjectURL(url), 60_000);
  }

  #json(route, options) {
    const signal = AbortSignal.timeout(PATIENCE_MS);
    return this.#send(route, { ...options, signal }, async (response) => parse(await response.text()));
  }

  async #send(route, options, read) {
    const headers = { ...options.headers, Authorization: `Bearer ${this.#token}` };
    let response;
    try {
      response = await fetch(`v1/${route}`, { ...options, headers, cache: "no-store" });
      // The header is cut to whole seconds, so only a difference beyond that is the clock's.
      const ahead = Date.parse(response.headers.get("Date")) - Date.now();
      this.#clockAhead = Math.abs(ahead) > 3000 ? ahead : 0;
      if (response.ok) return await read(response);
    } catch {
      throw new Outage("the coordinator cannot be reached");
    }
    const problem = await response.json().catch(() => null);
    const detail = problem?.detail ?? `the coordinator's address answers with status ${response.status}`;
    const passing = !problem?.code || response.status >= 500 || response.status === 429;
    throw passing ? new Outage(detail) : new Refusal(response.status, detail);
  }
}
