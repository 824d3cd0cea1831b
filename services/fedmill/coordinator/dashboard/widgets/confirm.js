// Asks before something that cannot be undone.

import { h, render } from "../dom.js";

/** Resolves to the dialog's form data if the user agrees, and to null if not. The focus starts on no. */
export function confirm({ question, body, no, yes }) {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  dialog.setAttribute("aria-label", question);
  render(dialog, [
    h("form", { method: "dialog" },
      h("h2", null, question),
      body,
      h("div.actions", null,
        h("button", { value: "no", autofocus: true }, no),
        h("button.danger", { value: "yes" }, yes))),
  ]);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      resolve(dialog.returnValue === "yes" ? new FormData(dialog.firstChild) : null);
      dialog.remove();
    };
  });
}
