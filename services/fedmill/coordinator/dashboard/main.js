// Ties the dashboard together: who is signed in, which page the address names, and keeping it fresh.

import { Address } from "./address.js";
import { Outage, Refusal } from "./api.js";
import { render } from "./dom.js";
import { sentence } from "./format.js";
import { ComparePage } from "./pages/compare.js";
import { LedgerPage } from "./pages/ledger.js";
import { RunPage } from "./pages/run.js";
import { RunsPage } from "./pages/runs.js";
import { SignIn } from "./pages/sign-in.js";
import { SitesPage } from "./pages/sites.js";
import { WorkersPage } from "./pages/workers.js";
import { Poller } from "./poller.js";
import { ignoreRepeats } from "./repeats.js";
import { Session } from "./session.js";
import { shell } from "./shell.js";
import { applyTheme } from "./theme.js";

/**
 * A page has a `title`, a `section` of the navigation, `view()`, and `refresh()`, which resolves to true
 * while it has more to read. Whatever a user clicks or types is followed by a fresh `view()`.
 */
class App {
  session = Session.remembered();
  page = null;
  /** `{ detail, since }` while the coordinator is away. */
  outage = null;
  /** What the coordinator itself cannot use. */
  outages = [];
  /** Why the coordinator refuses the page, or the user's last action. */
  refusal = null;
  failedAction = null;
  #signIn = new SignIn(this);
  #poller = new Poller(() => this.#refresh());
  #freshAt = null;

  constructor(root) {
    this.root = root;
    for (const type of ["click", "input", "change"]) root.addEventListener(type, () => this.draw());
    addEventListener("hashchange", () => this.#navigate());
    this.#navigate();
  }

  get api() {
    return this.session.api;
  }

  get isAdmin() {
    return this.session.identity?.role === "admin";
  }

  /** Whether the user may steer the runs that they can see, and take their weights. */
  get maySteer() {
    return this.isAdmin || this.session.identity?.role === "lead";
  }

  /** Begins a session, or with null ends it, and forgets all that the last one saw. */
  enter(session, complaint = null) {
    Session.remember(session);
    Object.assign(this, { session, page: null, outage: null, outages: [] });
    this.#freshAt = null;
    this.#signIn = new SignIn(this, complaint);
    this.#navigate();
  }

  /** Does what the user asked for, says so if that fails, and shows the outcome. */
  async act(what, action) {
    this.failedAction = null;
    try {
      await action();
    } catch (error) {
      if (!(error instanceof Refusal || error instanceof Outage)) throw error;
      this.failedAction = `Could not ${what}. ${sentence(error.message)}`;
    }
    this.draw();
    this.#poller.now();
  }

  draw() {
    document.title = `${this.session ? this.page.title : "Sign in"} · fedmill`;
    render(this.root, [this.session ? shell(this) : this.#signIn.view()]);
  }

  #navigate() {
    const before = this.page;
    const address = new Address(location.hash);
    document.querySelector("dialog")?.close();
    this.refusal = this.failedAction = null;
    this.page = this.session && this.#pageAt(address);
    this.draw();
    if (this.page !== before || !this.session) {
      scrollTo(0, 0);
      this.root.querySelector(this.session ? "main" : "input").focus({ preventScroll: true });
    }
    this.#poller.now();
  }

  #pageAt(address) {
    const [, section, name, ...place] = address.place.split("/");
    if (section === "compare") return new ComparePage(this, address);
    if (section === "sites" && name) return new LedgerPage(this, name);
    if (section === "sites") return new SitesPage(this, address);
    if (section === "workers") return new WorkersPage(this, address);
    if (section !== "runs" || !name) return new RunsPage(this, address);
    const page = this.page instanceof RunPage && this.page.name === name ? this.page : new RunPage(this, name);
    page.show(...place);
    return page;
  }

  async #refresh() {
    const { session, page } = this;
    if (!session) return false;
    let more = false;
    let error = null;
    try {
      if (!session.identity) await session.identify();
      [more, { items: this.outages }] = await Promise.all([page.refresh(), session.api.get("outages")]);
    } catch (thrown) {
      if (!(thrown instanceof Refusal || thrown instanceof Outage)) throw thrown;
      error = thrown;
    }
    if (page !== this.page) return false;
    if (error?.status === 401) {
      this.enter(null, `You were signed out. ${sentence(error.message)}`);
      return false;
    }
    if (!error) this.#freshAt = Date.now();
    this.outage = error instanceof Outage ? { detail: error.message, since: this.#freshAt } : null;
    this.refusal = error instanceof Refusal ? error.message : null;
    this.draw();
    return more;
  }
}

applyTheme();
ignoreRepeats();
new App(document.getElementById("app"));
