// Buttons that save a file from the API.

import { button } from "./blocks.js";
import { icon } from "./icons.js";

export class Downloads {
  #underWay = new Set();

  constructor(app) {
    this.app = app;
  }

  button(label, route, filename) {
    const busy = this.#underWay.has(route);
    return button([icon("download"), busy ? "Downloading…" : label], () => busy || this.#save(route, filename), {
      class: "small",
      "aria-label": `Download ${filename}`,
      "aria-disabled": busy && "true",
    });
  }

  #save(route, filename) {
    this.#underWay.add(route);
    this.app.act(`download ${filename}`, () =>
      this.app.api.download(route, filename).finally(() => this.#underWay.delete(route)));
  }
}
