// The frame around the views: navigation, polling, and what to show when the server refuses or is away.
// A view is a function of its URL's parameters that returns { load(), show(answer), draw(), title() }.

import { read, Refused } from "./api.js";
import { detectorsView } from "./detectors.js";
import { h, render } from "./dom.js";
import { fleetView } from "./fleet.js";
import { ago, now, setClock } from "./format.js";
import { focusHeading, link } from "./page.js";
import { empty, heading } from "./parts.js";
import { runView } from "./run.js";
import { askName, session, signIn, signOut } from "./session.js";
import { tuningView } from "./tuning.js";
import { waitingView } from "./waiting.js";

const VIEWS = { "": fleetView, waiting: waitingView, run: runView, detectors: detectorsView, tuning: tuningView };
const TABS = { "": "Fleet", waiting: "Waiting for you", detectors: "Detectors", tuning: "Tuning" };
const POLL_MS = 1500;
const SLOW_POLL_MS = 10000;

let place, view, loadedAt, status, trouble, kafkaDown, timer, arriving;
let round = 0;

const signedOut = () => [401, 403].includes(trouble?.status);

function navigate(event) {
  const [name, search] = location.hash.replace(/^#\/?/, "").split(/\?(.*)/);
  place = Object.hasOwn(VIEWS, name) ? name : "";
  view = VIEWS[place](Object.fromEntries(new URLSearchParams(search)));
  [loadedAt, arriving] = [null, Boolean(event)];
  draw();
  scrollTo(0, 0);
  poll();
}

/** Only the latest round counts, so a slow answer never overwrites a newer one. A hidden tab keeps just its title. */
async function poll() {
  const mine = ++round;
  clearTimeout(timer);
  const wanted = !document.hidden || !loadedAt;
  const [ours, its] = await Promise.allSettled([read("status"), wanted && view.load()]);
  if (mine !== round) return;
  arriving ||= signedOut();
  trouble = ours.reason ?? its.reason;
  if (trouble && !(trouble instanceof Refused)) reportError(trouble);
  if (!signedOut()) timer = setTimeout(poll, document.hidden ? SLOW_POLL_MS : POLL_MS);
  else status = loadedAt = null;
  if (ours.value) setClock((status = ours.value).now);
  if (wanted && !its.reason) {
    view.show(its.value);
    loadedAt = now();
  }
  draw();
  if (arriving && loadedAt) {
    if (!document.activeElement.closest("main, dialog")) focusHeading();
    view.arrive?.();
    arriving = false;
  }
}

async function checkHealth() {
  const health = await fetch("healthz")
    .then((response) => response.json())
    .catch(() => ({}));
  kafkaDown = health.kafka === "down";
  setTimeout(checkHealth, SLOW_POLL_MS);
}

function draw() {
  const title = signedOut() ? "Sign in" : view.title();
  document.title = `${status?.waiting ? `(${status.waiting}) ` : ""}${title} · rerail`;
  const skip = h("button.skip", { onclick: focusHeading }, "Skip to content");
  const main = h("main", { key: signedOut() || place, class: trouble && loadedAt && "stale" }, content());
  render(document.getElementById("app"), [
    skip,
    h("div.top", {}, header(), h("aside", { "aria-label": "Notices" }, banners())),
    main,
  ]);
}

function content() {
  if (signedOut()) return signIn(trouble);
  if (loadedAt) return view.draw();
  if (!trouble) return h("p.loading", {}, "Loading…");
  const safe = "Agents do not wait for rerail: each pause ends by its own timeout. This page keeps trying.";
  const back = h("a", { href: link("") }, "Back to the fleet");
  const card =
    trouble.status === 400 ? empty("This view cannot be shown", back) : empty("Waiting for the server", safe);
  return [h("div.head", {}, heading(view.title())), h("div.card", {}, card)];
}

function header() {
  const tab = ([name, label]) =>
    h("a", { href: link(name), "aria-current": name === (place === "run" ? "" : place) ? "page" : null }, [
      label,
      name === "waiting" && status?.waiting > 0 && h("span.count", {}, status.waiting),
    ]);
  const rename = { onclick: askName, title: "The name under which your acts are recorded" };
  return h(
    "header",
    {},
    h("span.brand", {}, h("img", { src: "console/static/icon.svg", alt: "" }), "rerail"),
    !signedOut() && [
      h("nav", { "aria-label": "Views" }, Object.entries(TABS).map(tab)),
      h("div.account", {}, [
        h("span.live", { class: trouble && "off" }, trouble ? "Not live" : "Live"),
        h("button.quiet", rename, session.name || "Set your name"),
        session.token && h("button.quiet", { onclick: signOut }, "Sign out"),
      ]),
    ],
  );
}

function banners() {
  const banner = (tone, title, ...text) => h("p.banner", { class: tone }, h("strong", {}, title), " ", text);
  const others = status?.shadow_except.join(", ");
  const scope = status?.shadow ? others && `, except for ${others}` : ` for ${others}`;
  const cause = trouble?.status ? trouble.message : "";
  const age = loadedAt && h("span", { "aria-live": "off" }, ` Last updated ${ago(loadedAt)}.`);
  return [
    h("div", { role: "alert" }, [
      trouble && !signedOut()
        ? banner("bad", trouble.status ? "The server reports a problem." : "Cannot reach the server.", cause, age)
        : kafkaDown &&
          banner("bad", "The server cannot use Kafka.", "No steps arrive, and runs cannot be resumed or aborted."),
    ]),
    (status?.shadow || others) &&
      banner("shadow", `Shadow mode is on${scope}.`, "Findings are recorded, and not sent to agents."),
  ];
}

addEventListener("hashchange", navigate);
addEventListener("redraw", draw);
addEventListener("refresh", poll);
addEventListener("visibilitychange", () => document.hidden || poll());
setInterval(() => document.hidden || draw(), 1000);
navigate();
checkHealth();
