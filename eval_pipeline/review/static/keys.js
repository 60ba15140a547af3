// A key presses what carries it as data-key.
import { leave, point, unfoldAll } from "./acts.js";
import { all, one, tab } from "./page.js";

const TYPING = "textarea, select, input:not([type=checkbox])";
const rowOf = (element) => element.closest("tr, .draft");

export function press(element) {
  if (element.matches("button")) element.disabled = false;
  if (!element.matches(TYPING)) return element.click();
  element.focus();
  if (element.matches("input")) element.select();
  if (element.matches("textarea")) element.setSelectionRange(element.value.length, element.value.length);
}

function move(selector, by) {
  const stops = all(selector), focused = document.activeElement;
  const at = stops.includes(focused) ? stops.indexOf(focused) : stops.findIndex((stop) => rowOf(stop)?.contains(focused));
  stops[Math.max(0, Math.min(stops.length - 1, at + by))]?.focus();
}

// A note begun while the next case loads goes into that case's box, where its letters decide nothing.
function typeAhead(key) {
  const typed = tab.get("ahead", null);
  if (typed === null ? key === "n" : key.length === 1) tab.set("ahead", typed === null ? "" : typed + key);
}

let chord = "";
function act(key) {
  const focused = document.activeElement, by = { j: 1, k: -1 }[key];
  const keyed = (name, within) => all(`[data-${name}]`, within).find((e) => e.getAttribute(`data-${name}`) === key);
  const target = (rowOf(focused) && keyed("row-key", rowOf(focused))) || keyed("key");
  if (key === "g") chord = "g ";
  else if (by && focused.matches("[data-step]")) move("[data-step]", by);
  else if (target) press(target);
  else if (by) move("[data-row]", by);
  else if (key === "/" && one('[data-key="g c"]')) {
    tab.set("arrival", { search: true });
    leave(() => `${one('[data-key="g c"]').href}&show=all`);
  } else if (key === "e") unfoldAll();
  else return false;
  return true;
}

document.addEventListener("keydown", (event) => {
  const focused = document.activeElement, { key } = event;
  if (event.isComposing || !key || ["Shift", "Control", "Alt", "AltGraph", "Meta"].includes(key)) return;
  if (key === "Enter" && (event.ctrlKey || event.metaKey || focused.matches("select"))) {
    event.preventDefault();
    if (focused.id === "note") one('[data-key="j"]').click();
    else focused.form?.requestSubmit();
    return;
  }
  if (one("dialog[open]")) return;
  if (key === "Escape") {
    event.preventDefault();
    point(false);
    const row = focused.matches(TYPING) && rowOf(focused);
    return row ? one("[data-row]", row).focus() : focused.blur();
  }
  // AltGr, which many keyboards need for [ and ], arrives as Ctrl and Alt together.
  if (focused.matches(TYPING) || event.metaKey || (event.ctrlKey && !event.altKey)) return;
  if (event.altKey && !event.ctrlKey && /^\w$/.test(key)) return;
  if (document.body.ariaBusy) return typeAhead(key);
  if (event.repeat && !"jk".includes(key)) return;
  const keys = chord + key;
  chord = "";
  if (act(keys)) event.preventDefault();
});
