// Keeps the progress of paid work up to date, and goes on to its result.
import { one, tab, toast } from "./page.js";

const PAUSE = 500;

export async function followProgress() {
  let box = one("#progress");
  const wasRunning = !("ended" in box.dataset);
  while (!("ended" in box.dataset)) {
    await new Promise((resolve) => setTimeout(resolve, PAUSE));
    const text = await fetch(box.dataset.from).then((response) => response.text(), () => null);
    if (text === null) {
      toast("The app does not answer. Is `eval-pipeline ui` or `review` still running?", true);
      continue;
    }
    const fresh = one("#progress", new DOMParser().parseFromString(text, "text/html"));
    if (!fresh) return location.reload();
    box.replaceWith(fresh);
    box = fresh;
  }
  // Somebody who has just clicked a link is on their way already.
  if (document.body.ariaBusy) return;
  if (box.dataset.then) {
    tab.set("arrival", { say: box.dataset.ended });
    location.replace(box.dataset.then);
  } else if (wasRunning) location.reload();
}
