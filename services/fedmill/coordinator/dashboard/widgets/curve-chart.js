// <curve-chart>: one curve by round, drawn by plotly.js. That library reads markup in its labels, and names
// here come from sites, so it is given nothing but numbers. The caption and the legend are ordinary text.

import { h, render } from "../dom.js";
import { count, figure } from "../format.js";
import { valueAxis } from "./value-axis.js";

// Each is legible on both themes.
export const COLOURS = ["#5470e8", "#e0822c", "#1ba385", "#d9558b", "#9468dd", "#2a9fd0", "#9a9b26", "#8b8f9c"];
const ABANDONED = "#8b8f9c";
const MOST_MARKERS = 40;
const CONFIG = { displayModeBar: false, showTips: false, doubleClick: "autosize" };

/** Resolves once plotly.js is there. It is large, so only a page with a curve asks for it. */
function library() {
  if (window.Plotly) return Promise.resolve();
  let script = document.getElementById("chart-library");
  if (!script) {
    const src = document.querySelector("meta[name=chart-library]").content;
    script = document.head.appendChild(Object.assign(document.createElement("script"), { id: "chart-library", src }));
    script.onerror = () => script.remove();
  }
  return new Promise((resolve, reject) => {
    script.addEventListener("load", resolve);
    script.addEventListener("error", reject);
  });
}

class CurveChart extends HTMLElement {
  #caption = document.createElement("div");
  #plot = Object.assign(document.createElement("div"), { className: "plot", tabIndex: 0, role: "img" });
  #legend = Object.assign(document.createElement("div"), { className: "legend" });
  #resizes = new ResizeObserver(() => this.#draw());
  #curve;
  #axis;
  #drawn;
  /** The round that the pointer or the arrow keys are on. */
  #round = null;

  /**
   * `{ name, source, rounds, lines: [{ label, values }], branches }`, with a value or null for each round.
   * `branches` maps each round that was rolled back to the round that it hangs from.
   */
  set curve(curve) {
    this.#curve = curve;
    this.#axis = valueAxis(curve.lines.flatMap(({ values }) => values.filter((value) => value !== null).map(Number)));
    this.#describe();
    if (this.isConnected) this.#draw();
  }

  connectedCallback() {
    this.append(this.#caption, this.#plot, this.#legend);
    this.#plot.onkeydown = (event) => this.#step(event);
    this.#plot.onblur = () => this.#point(null);
    this.#resizes.observe(this.#plot);
  }

  disconnectedCallback() {
    this.#resizes.disconnect();
    if (this.#drawn) Plotly.purge(this.#plot);
    this.#drawn = null;
  }

  async #draw() {
    try {
      await library();
    } catch {
      setTimeout(() => this.isConnected && this.#draw(), 3000);
      return;
    }
    const data = traces(this.#curve);
    const { clientWidth: width, clientHeight: height } = this.#plot;
    const picture = JSON.stringify([data, width, height]);
    if (!width || picture === this.#drawn) return;
    const isFirst = !this.#drawn;
    this.#drawn = picture;
    Plotly.react(this.#plot, data, { ...layout(this.#curve.rounds, this.#axis), width, height }, CONFIG);
    if (isFirst) {
      this.#plot.on("plotly_hover", ({ points }) => this.#point(points[0].x));
      this.#plot.on("plotly_unhover", () => this.#point(null));
    }
  }

  #step(event) {
    const { rounds } = this.#curve;
    const at = this.#place();
    const to = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: rounds.length - 1 }[event.key];
    if (rounds[to] === undefined) return;
    event.preventDefault();
    if (this.#drawn) Plotly.Fx.hover(this.#plot, { xval: rounds[to] });
    this.#point(rounds[to]);
  }

  #point(round) {
    this.#round = round;
    this.#describe();
  }

  #place() {
    const { rounds, branches } = this.#curve;
    const places = [rounds.indexOf(this.#round), rounds.findLastIndex((round) => !branches.has(round))];
    return places.find((at) => at >= 0) ?? rounds.length - 1;
  }

  #describe() {
    const { name, source, rounds, lines, branches } = this.#curve;
    const at = this.#place();
    const about = [source, this.#axis.type === "log" && "log scale"].filter(Boolean).join(" · ");
    // At rest, a line that has ended shows its last value.
    const valueOf = (values) => values[at] ?? (this.#round === null ? values.findLast((value) => value !== null) : null);
    const alone = lines[0].label === null;
    this.#plot.ariaLabel = `${name} by round. The arrow keys read out its values.`;
    render(this.#caption, [
      h("div.caption", null,
        h("div", null, h("h3", { title: name }, name), h("span.muted", null, about)),
        h("div.reading", { "aria-live": document.activeElement === this.#plot && "polite" },
          h("strong", null, alone && figure(lines[0].values[at])),
          h("span.muted", null, `round ${count(rounds[at])}${branches.has(rounds[at]) ? ", rolled back" : ""}`))),
    ]);
    render(this.#legend, [
      !alone && lines.map(({ label, values }, index) =>
        h("span", { "--colour": COLOURS[index] }, h("bdi", null, label), figure(valueOf(values), 3))),
      branches.size > 0 && h("span.branch", null, h("bdi", null, "rolled back")),
    ]);
  }
}

/** Each line through the rounds of the lineage. Those that were rolled back hang from it, dotted and grey. */
function traces({ rounds, lines, branches }) {
  const kept = rounds.filter((round) => !branches.has(round));
  const loose = [...branches].flatMap(([round, from]) => [from ?? round, round, null]);
  const width = lines.length > 1 ? 1.5 : 2;
  const size = lines.length > 1 && rounds.length > 1 ? 3 : 5;
  return lines.flatMap(({ values }, index) => {
    const byRound = new Map(rounds.map((round, at) => [round, values[at] === null ? null : Number(values[at])]));
    const mode = values.filter((value) => value !== null).length <= MOST_MARKERS ? "lines+markers" : "lines";
    const trace = (x, style) => ({ x, y: x.map((round) => byRound.get(round) ?? null), mode, hoverinfo: "none", ...style });
    return [
      loose.length > 0
        && trace(loose, { line: { color: ABANDONED, width: 1.5, dash: "dot" }, marker: { size, symbol: "circle-open" } }),
      trace(kept, { line: { color: COLOURS[index], width }, marker: { size }, connectgaps: true }),
    ].filter(Boolean);
  });
}

/** The stylesheet colours the grid and the ticks, so that they follow the theme. */
function layout(rounds, yaxis) {
  const fewRounds = rounds.at(-1) - rounds[0] < 8;
  const axis = { type: "linear", zeroline: false, exponentformat: "e", ticklabelstandoff: 6 };
  return {
    margin: { l: 36, r: 6, t: 8, b: 26 },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { family: getComputedStyle(document.body).fontFamily, size: 11 },
    showlegend: false,
    hovermode: "x",
    hoverdistance: -1,
    // On a touch screen a drag scrolls the page.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    uirevision: "kept",
    xaxis: {
      ...axis,
      ...(fewRounds ? { dtick: 1 } : { nticks: 8 }),
      tickformat: ",~r",
      showgrid: false,
      showspikes: true,
      spikemode: "across",
      spikedash: "solid",
      spikethickness: 1,
      spikecolor: "#8b8f9c",
    },
    yaxis: { ...axis, nticks: 5, fixedrange: true, automargin: true, ...structuredClone(yaxis) },
  };
}

customElements.define("curve-chart", CurveChart);
