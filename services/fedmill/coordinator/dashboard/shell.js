// What surrounds every page: the navigation, who is signed in, and notices.

import { h } from "./dom.js";
import { moment, sentence } from "./format.js";
import { otherTheme, switchTheme } from "./theme.js";
import { button, empty, tag } from "./widgets/blocks.js";
import { icon } from "./widgets/icons.js";

const SECTIONS = { runs: "Runs", sites: "Sites", workers: "Workers" };

export const brand = () => [h("img", { src: "dashboard/icon.svg", alt: "", width: 26, height: 26 }), "fedmill"];

export function shell(app) {
  const { page, refusal } = app;
  return h("div.shell", { key: "shell" },
    h("header.top", null, h("div.top-inside", null,
      h("a.brand", { href: "#/runs" }, brand()),
      h("nav.sections", { "aria-label": "Sections" },
        Object.entries(SECTIONS).map(([section, label]) =>
          h("a", { href: `#/${section}`, "aria-current": page.section === section && "page" }, label)),
        h("a", { href: "docs", target: "_blank" }, "API")),
      account(app))),
    notices(app),
    h("main", { key: `main ${page.section} ${page.title}`, tabindex: -1, class: app.outage && "out-of-date" },
      refusal
        ? h("div.card", null, empty(sentence(refusal), h("a", { href: "#/runs" }, "See all runs")))
        : page.view()));
}

function account(app) {
  const { identity } = app.session;
  const theme = `Switch to the ${otherTheme()} theme`;
  return h("div.account", null,
    identity && h("span.who", null, identity.name !== identity.role && identity.name, tag(identity.role),
      identity.project && tag(identity.project)),
    button(icon("contrast"), switchTheme, { class: "quiet square", "aria-label": theme, title: theme }),
    button("Sign out", () => app.enter(null), { class: "quiet" }));
}

function notices(app) {
  const { outage, outages, failedAction } = app;
  return h("div.notices", { role: "alert" },
    outage && h("p.notice.warning", null,
      icon("alert"),
      h("span", null,
        h("strong", null, sentence(outage.detail)),
        outage.since && ` This is how things stood on ${moment(outage.since)}.`,
        " Trying again…")),
    !outage && outages.map(({ dependency, detail, effect }) =>
      h("p.notice.warning", { key: dependency },
        icon("alert"),
        h("span", null, h("strong", null, sentence(detail)), ` ${sentence(effect)}`))),
    failedAction && h("p.notice.bad", null,
      icon("alert"),
      h("span", null, failedAction),
      button("Dismiss", () => (app.failedAction = null), { class: "quiet small" })));
}
