// Asks before something that cannot be undone, or for the figures that an action needs.

import { h, render } from "../dom.js";

/**
 * Resolves to the dialog's form data if the user agrees, and to null if not. The focus starts on no, or on a field that
 * asks for it. `body` may be a function of the form's data so far, which is null at first.
 */
export function confirm({ question, body, no, yes, tone = "danger" }) {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  dialog.setAttribute("aria-label", question);
  const data = () => dialog.firstChild && new FormData(dialog.firstChild);
  const draw = () => render(dialog, [
    h("form", { method: "dialog", oninput: draw },
      h("h2", null, question),
      typeof body === "function" ? body(data()) : body,
      h("div.actions", null,
        h("button", { type: "button", autofocus: true, onclick: () => dialog.close() }, no),
        h("button", { value: "yes", class: tone }, yes))),
  ]);
  draw();
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      resolve(dialog.returnValue === "yes" ? data() : null);
      dialog.remove();
    };
  });
}

/** A whole number of at least one, unless `props` say otherwise. */
export const numberField = (label, name, props) =>
  h("label", null, label, h("input", { type: "number", name, min: 1, step: 1, required: true, ...props }));
