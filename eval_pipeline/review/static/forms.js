// What is typed into a form with data-keep stays in the browser until it is sent or cancelled.
import { all, shelf } from "./page.js";

const kept = shelf("localStorage", "form:");
const typed = (form) => all("textarea, select, input:not([type=hidden])", form);
const valueOf = (field) => (field.type === "checkbox" ? field.checked : field.value);

function keyOf(form) {
  const { id, mode, "was.name": name } = Object.fromEntries(new FormData(form));
  return JSON.stringify([location.pathname, form.dataset.post, id, mode, name]);
}

export const forget = (form) => kept.drop(keyOf(form));

for (const form of all("form[data-keep]")) {
  // Edits belong to the form as it was served. Once somebody else has changed what it shows, they would mislead.
  const served = JSON.stringify([...new FormData(form)].filter(([name]) => name !== "run"));
  const earlier = kept.get(keyOf(form));
  if (earlier?.served === served) {
    typed(form).forEach((field, n) => (field[field.type === "checkbox" ? "checked" : "value"] = earlier.values[n]));
  }
  form.addEventListener("input", () => kept.set(keyOf(form), { served, values: typed(form).map(valueOf) }));
}
