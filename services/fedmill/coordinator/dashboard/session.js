// The user's token. It lasts as long as the browser's tab, and goes nowhere but into a request's header.

import { Api } from "./api.js";

const KEY = "fedmill.token";

export class Session {
  #token;
  identity = null;

  constructor(token) {
    this.#token = token;
    this.api = new Api(token);
  }

  static remembered() {
    const token = sessionStorage.getItem(KEY);
    return token ? new Session(token) : null;
  }

  static remember(session) {
    if (session) sessionStorage.setItem(KEY, session.#token);
    else sessionStorage.removeItem(KEY);
  }

  async identify() {
    this.identity = await this.api.get("whoami");
  }
}
