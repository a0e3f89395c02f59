// What any view may ask of the page around it.

import { h, render } from "./dom.js";

export const redraw = () => dispatchEvent(new Event("redraw"));
export const refresh = () => dispatchEvent(new Event("refresh"));
export const focusHeading = () => document.querySelector("h1")?.focus({ preventScroll: true });

export function query(values) {
  const text = String(new URLSearchParams(Object.entries(values).filter(([, value]) => value != null && value !== "")));
  return text && `?${text}`;
}

export const link = (view, values = {}) => `#/${view}${query(values)}`;

/** Change the present view's filters, without rebuilding it. */
export function filter(params, changes) {
  Object.assign(params, changes);
  history.replaceState(null, "", (location.hash.split("?")[0] || "#/") + query(params));
  redraw();
  refresh();
}

let toastTimer;

export function toast(text, failed = false) {
  const place = document.getElementById("toast");
  render(place, [h("p", { class: failed && "failed" }, text)]);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => render(place, []), failed ? 12000 : 5000);
}

/** Ask in a dialog. Resolves to the form's fields, or to null if it was cancelled. */
export function ask(title, body, verb, tone = "primary") {
  const dialog = document.getElementById("dialog");
  if (dialog.open) return null;
  return new Promise((resolve) => {
    const finish = (fields) => {
      dialog.close();
      render(dialog, []);
      resolve(fields);
    };
    const onsubmit = (event) => {
      event.preventDefault();
      finish(Object.fromEntries(new FormData(event.target)));
    };
    const cancel = h("button", { type: "button", onclick: () => finish(null) }, "Cancel");
    const buttons = h("div.buttons", {}, cancel, h("button", { class: tone }, verb));
    render(dialog, [h("form", { onsubmit }, h("h2", { id: "dialog-title" }, title), body, buttons)]);
    dialog.oncancel = () => finish(null);
    dialog.showModal();
  });
}
