// How far a secure round has come through its phases.

import { h } from "../dom.js";
import { count } from "../format.js";
import { muted } from "../widgets/blocks.js";

const PHASES = ["offer", "share", "upload", "confirm", "reveal"];

export function phases({ secure, state }) {
  if (!secure) return null;
  const isOver = state === "aggregating" || state === "completed";
  const reached = isOver ? PHASES.length : PHASES.indexOf(secure.phase);
  const toneAt = (place) => {
    if (place !== reached) return place < reached ? "good" : "ahead";
    return state === "failed" ? "bad" : "busy";
  };
  const notes = [
    state === "open" && `${count(secure.sent)} sent, ${count(secure.needed)} needed`,
    secure.threshold && `threshold ${count(secure.threshold)}`,
  ];
  return h("div.phases", null,
    h("ol", { "aria-label": "Secure phases" }, PHASES.map((phase, place) =>
      h("li", { class: toneAt(place), "aria-current": place === reached && "step" }, phase))),
    muted(["Secure", ...notes.filter(Boolean)].join(" · ")));
}
