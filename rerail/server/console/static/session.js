// The operator's token and name.

import { h } from "./dom.js";
import { ask, redraw, refresh } from "./page.js";

/** A browser may forbid storage; the console then forgets on reload. */
function stored(place, name, value = undefined) {
  try {
    if (value === undefined) return window[place].getItem(`rerail.${name}`);
    if (value) window[place].setItem(`rerail.${name}`, value);
    else window[place].removeItem(`rerail.${name}`);
  } catch {}
  return null;
}

export const session = {
  token: stored("sessionStorage", "token") ?? stored("localStorage", "token"),
  name: stored("localStorage", "name"),
};

function setToken(token, remember) {
  session.token = token;
  stored("sessionStorage", "token", token);
  stored("localStorage", "token", remember ? token : null);
  refresh();
}

function setName(name) {
  session.name = name.trim();
  stored("localStorage", "name", session.name);
  redraw();
}

function nameField() {
  const rules = { required: true, maxlength: 100, pattern: ".*\\S.*", autocomplete: "username" };
  return h("label.field", {}, "Your name", h("input", { name: "name", ...rules, placeholder: session.name }));
}

export async function askName() {
  const why = h("p.muted", {}, "Each pause, resume, abort, mark and change of settings is recorded under it.");
  const given = await ask("Who is acting?", [why, nameField()], "Continue");
  if (given) setName(given.name);
  return session.name;
}

export const actingName = () => session.name || askName();
export const signOut = () => setToken(null, false);

export function signIn(refusal) {
  const onsubmit = (event) => {
    event.preventDefault();
    const given = Object.fromEntries(new FormData(event.target));
    if (given.name) setName(given.name);
    setToken(given.token.trim(), given.remember);
  };
  const problem = refusal.status === 401 ? "The server does not know that token." : `Refused: ${refusal.message}.`;
  const token = { name: "token", type: "password", required: true, pattern: "\\s*[!-~]+\\s*", autofocus: true };
  return h(
    "form.card.sign-in",
    { onsubmit },
    h("h1", { tabindex: -1 }, "Sign in"),
    h("p.muted", {}, "Use a token from the server's ", h("code", {}, "RERAIL_OPERATOR_TOKEN"), "."),
    h("label.field", {}, "Operator token", h("input", { ...token, autocomplete: "current-password" })),
    !session.name && nameField(),
    h("label.check", {}, h("input", { type: "checkbox", name: "remember" }), "Stay signed in on this device"),
    h("p.problem", { role: "alert" }, (session.token || refusal.status !== 401) && problem),
    h("button.primary", {}, "Sign in"),
  );
}
