// Sets a page up, with what the page before it left for it.
import { several } from "./acts.js";
import { press } from "./keys.js";
import { followProgress } from "./progress.js";
import { all, one, tab, toast } from "./page.js";

const SLOWEST_DOUBLE_CLICK = 1000;

addEventListener("pageshow", (event) => { if (event.persisted) location.reload(); });

for (const table of all("table.rows")) {
  const names = all("thead th", table).flatMap((head) => Array(head.colSpan).fill(head.textContent.trim()));
  for (const cell of all("tbody td", table)) {
    if (names[cell.cellIndex]) cell.dataset.label = names[cell.cellIndex];
    cell.classList.toggle("blank", !cell.textContent.trim() && !cell.children.length);
  }
}
all("[data-unfold-all]").forEach((button) => (button.hidden = !one(".folded")));

const arrival = tab.get("arrival", {});
tab.drop("arrival");
if (arrival.say) toast(arrival.say);
if (arrival.several && several) several.checked = true;
if (arrival.search) one("[type=search]")?.focus();

// The second click of a slow double click would land on a case that nobody has read, or undo a second act.
const wait = (arrival.clickedAt ?? 0) + SLOWEST_DOUBLE_CLICK - Date.now();
if (wait > 0) {
  const buttons = all("form[data-post]:not(dialog *) button:not([type=button]), [data-undo]");
  buttons.forEach((button) => (button.disabled = true));
  setTimeout(() => buttons.forEach((button) => (button.disabled = false)), wait);
}

const ahead = tab.get("ahead", null);
tab.drop("ahead");
if (ahead !== null && one("#note")) {
  press(one("#note"));
  one("#note").value += ahead;
  if (ahead) one("#note").dispatchEvent(new Event("input"));
}
one("input[autofocus]:not(dialog *)")?.select();
if (arrival.view) {
  all(".folded").forEach((text, n) => { if (arrival.view.open[n]) text.classList.add("open"); });
  scrollTo(0, arrival.view.top);
} else one("[data-opens]")?.scrollIntoView({ block: "center" });
if (one("[data-refresh]")) setTimeout(() => location.reload(), 2000);
if (one("#progress")) followProgress();
document.body.dataset.ready = "";
