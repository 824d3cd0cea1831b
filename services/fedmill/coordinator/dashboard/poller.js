// Repeats one step for as long as somebody can see the page.

const PAUSE_MS = 2000;

export class Poller {
  #step;
  #timer;
  #busy = false;
  #again = false;

  /** `step` resolves to true when it has more to read at once. */
  constructor(step) {
    this.#step = step;
    document.addEventListener("visibilitychange", () => this.now());
  }

  /** Takes a step now, or straight after the one under way. */
  async now() {
    clearTimeout(this.#timer);
    this.#again = this.#busy;
    if (this.#busy || document.hidden) return;
    this.#busy = true;
    const started = performance.now();
    let more = false;
    try {
      more = await this.#step();
    } finally {
      this.#busy = false;
      // A coordinator that is slow to answer is asked less often.
      const pause = Math.max(PAUSE_MS, Math.min(3 * (performance.now() - started), 5 * PAUSE_MS));
      this.#timer = setTimeout(() => this.now(), more || this.#again ? 0 : pause);
    }
  }
}
