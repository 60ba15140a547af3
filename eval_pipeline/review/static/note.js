import { one, post, remember, shelf, toast } from "./page.js";

const unsent = shelf("localStorage");

// Each keystroke is kept in the browser at once. The server gets the note after a pause, which doubles with
// every save so that a long note takes few lines of annotations.jsonl, and on leaving the box or the page.
export const note = (() => {
  const box = one("#note");
  const draft = [...crypto.getRandomValues(new Uint8Array(12))].map((n) => n.toString(16).padStart(2, "0")).join("");
  let latest = null, version = 0, saved = 0, pause = 800, timer, kept = true, sending = null;
  const status = (text) => (one("#saved").textContent = text);

  async function send(fields) {
    const answer = await post("note", fields);
    if (unsent.get(fields.draft)?.version === fields.version) unsent.drop(fields.draft);
    return answer;
  }

  function flush() {
    clearTimeout(timer);
    if (saved === version) return Promise.resolve();
    if (sending?.version === version) return sending.done;
    const sent = version;
    const done = send(latest).then(
      (answer) => {
        remember(answer.undo, `your note on case ${latest.id}.`, draft);
        saved = Math.max(saved, sent);
        if (saved === version) status("saved");
      },
      (error) => {
        status(kept ? "kept in this browser, not saved yet" : "not saved");
        toast(error.message, true);
        timer = setTimeout(flush, 5000);
        sending = null;
      },
    );
    sending = { version: sent, done };
    return done;
  }

  async function recover() {
    let shown = false;
    for (const fields of unsent.keys().map((key) => unsent.get(key)).filter((f) => f && f.draft !== draft)) {
      await send(fields);
      shown ||= fields.id === box?.form.elements.id.value;
    }
    if (shown && !version && !document.body.ariaBusy) location.reload();
  }

  box?.addEventListener("input", () => {
    latest = { ...Object.fromEntries(new FormData(box.form)), draft, version: String(++version) };
    kept = unsent.set(draft, latest);
    status("typing…");
    clearTimeout(timer);
    timer = setTimeout(() => { pause = Math.min(2 * pause, 15000); flush(); }, pause);
  });
  box?.addEventListener("blur", flush);
  addEventListener("pagehide", flush);
  document.addEventListener("visibilitychange", flush);
  addEventListener("beforeunload", (event) => { if (saved !== version && !kept) event.preventDefault(); });
  recover().catch((error) => toast(`A note is kept in this browser, but not saved yet. ${error.message}`, true));
  return { flush };
})();
