// Asks for a token.

import { Outage, Refusal, pastedToken } from "../api.js";
import { h } from "../dom.js";
import { sentence } from "../format.js";
import { Session } from "../session.js";
import { brand } from "../shell.js";

export class SignIn {
  constructor(app, complaint = null) {
    Object.assign(this, { app, complaint });
  }

  view() {
    const onsubmit = (event) => {
      event.preventDefault();
      this.#submit(event.target.querySelector("input").value);
    };
    return h("main.sign-in", null,
      h("form.card", { onsubmit },
        h("h1.brand", null, brand()),
        h("label", { for: "token" }, "Lead, admin or viewer token"),
        // It has no name, so that no way of submitting the form can put it in a URL.
        h("input", { id: "token", type: "password", autocomplete: "off", required: true, "aria-describedby": "hint" }),
        h("p.complaint", { role: "alert" }, this.complaint),
        h("button.primary", null, "Sign in"),
        h("p.muted", { id: "hint" },
          "The admin token is ", h("code", null, "FEDMILL_ADMIN_TOKEN"),
          " or, where that is not set, in the file that ",
          h("code", null, "fedmill serve"), " names as it starts. This tab keeps it until you close it.")));
  }

  async #submit(pasted) {
    const token = pastedToken(pasted);
    const session = new Session(token);
    this.complaint = /^[ -~]+$/.test(token)
      ? await objection(session)
      : "That is not a token: it is blank, or has a character that no token has. Copy it again.";
    if (this.complaint) this.app.draw();
    else this.app.enter(session);
  }
}

async function objection(session) {
  try {
    await session.identify();
  } catch (error) {
    if (error instanceof Refusal || error instanceof Outage) return sentence(error.message);
    throw error;
  }
  const { role, site } = session.identity;
  return role === "site" ? `That is the token of the site ${site}. Use a lead's, an admin's or a viewer's.` : null;
}
