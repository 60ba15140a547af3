// Forms with data-post go to /api as JSON. Other controls say what they do by a data attribute.
import { forget } from "./forms.js";
import { note } from "./note.js";
import { all, one, post, remember, tab, toast } from "./page.js";

// While the page is on its way out, keys are ignored: nobody should decide a case that they have not seen.
export async function leave(work) {
  if (document.body.ariaBusy) return;
  document.body.ariaBusy = "true";
  try {
    await note.flush();
    const to = await work();
    if (to && new URL(to, location).href !== location.href) location.assign(to);
    else {
      const open = all(".folded").map((text) => text.classList.contains("open"));
      tab.set("arrival", { ...tab.get("arrival", {}), view: { open, top: scrollY } });
      location.reload();
    }
    // The browser's stop button leaves us here.
    setTimeout(() => (document.body.ariaBusy = null), 30000);
  } catch (error) {
    document.body.ariaBusy = null;
    tab.drop("ahead");
    toast(error.message, true);
  }
}

async function fieldsOf(form, submitter) {
  const fields = Object.create(null);
  for (let [name, value] of new FormData(form, submitter)) {
    if (value instanceof File) {
      fields[`${name}.name`] = [value.name];
      value = await new Promise((resolve, reject) => {
        const reader = Object.assign(new FileReader(), { onload: () => resolve(reader.result.split(",")[1] ?? ""), onerror: reject });
        reader.readAsDataURL(value);
      });
    }
    (fields[name] ??= []).push(value);
  }
  return fields;
}

export const several = one("[name=several]");
let clickedAt = 0;

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.dataset.post) return;
  event.preventDefault();
  leave(async () => {
    if (form.dataset.busy) toast(form.dataset.busy);
    const fields = await fieldsOf(form, event.submitter);
    const staying = several?.checked && (fields.mode || fields.typed);
    const answer = await post(form.dataset.post, staying ? { ...fields, several: "on" } : fields);
    forget(form);
    if (form.dataset.post === "name") document.cookie = `review_author=${encodeURIComponent(fields.author)}; path=/; max-age=31536000; samesite=lax`;
    remember(answer.undo, answer.say.split("\n")[0]);
    tab.set("arrival", { say: answer.say, several: Boolean(staying), clickedAt });
    return staying ? null : (answer.go ?? form.dataset.then);
  });
});

function undo() {
  leave(async () => {
    const acts = tab.get("undo", []);
    const last = acts.pop();
    if (!last) throw new Error("There is nothing to undo in this tab.");
    const answer = await post("undo", { ids: last.ids, what: last.what }).catch((error) => {
      // An act that can never be undone must not stand in the way of those before it.
      if (error.cause === 400) tab.set("undo", acts);
      throw error;
    });
    tab.set("undo", acts);
    tab.set("arrival", { say: answer.say, clickedAt });
    return last.at;
  });
}

// Where the browser allows no copying, as over plain HTTP from another machine, the link opens the text.
function copy(address) {
  const text = fetch(address).then(async (response) => {
    if (!response.ok) throw new Error();
    return new Blob([await response.text()], { type: "text/plain" });
  });
  navigator.clipboard.write([new ClipboardItem({ "text/plain": text })]).then(
    () => toast("Copied. Give it to whoever will fix it, or to a coding agent."),
    () => location.assign(address),
  );
}

export function point(on) {
  document.body.classList.toggle("pointing", on);
  if (one("#pointing")) one("#pointing").hidden = !on;
  if (!on) return;
  // The page stays where it is, unless no step is on the screen.
  const shown = all(".trace li").filter(isOnScreen);
  const steps = shown.length ? shown : all(".trace li");
  const step = steps.find((li) => li.matches(".wrong")) ?? steps.find((li) => li.matches(":target")) ?? steps[0];
  one("[data-step]", step).focus({ preventScroll: shown.length > 0 });
}

function isOnScreen(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > Math.max(0, one(".top").getBoundingClientRect().bottom) && top < innerHeight;
}

export function unfoldAll() {
  const opening = Boolean(one(".folded:not(.open)"));
  all(".folded").forEach((text) => text.classList.toggle("open", opening));
}

document.addEventListener("click", (event) => {
  if (event.detail) clickedAt = Date.now();
  const target = event.target.closest("a[href], button, .pointing .trace li");
  if (!target) return;
  const data = target.dataset;
  if ("discard" in data) {
    forget(target.closest("form"));
    target.closest("form").reset();
  }
  if (data.open) {
    const dialog = document.getElementById(data.open);
    if ("fill" in data) one("[readonly]", dialog).value = data.fill;
    dialog.showModal();
    document.activeElement.select?.();
  } else if ("close" in data) target.closest("dialog").close();
  else if ("undo" in data) undo();
  else if ("point" in data) point(data.point !== "stop");
  else if ("unfoldAll" in data) unfoldAll();
  else if ("copy" in data && navigator.clipboard) {
    event.preventDefault();
    copy(target.href);
  } else if (target.matches("li")) one("[data-step]", target).click();
  else if (target.matches(".unfold")) target.previousElementSibling.classList.toggle("open");
  else if (target.matches("a:not([download], [target], [data-jump])") && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    leave(() => target.href);
  }
});
