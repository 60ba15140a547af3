// What the other scripts share: storage in the browser, messages, requests, and the acts that can be undone.

const suite = document.body.dataset.suite;
export const one = (selector, within = document) => within.querySelector(selector);
export const all = (selector, within = document) => [...within.querySelectorAll(selector)];

export function shelf(kind, topic = "") {
  // Storage can be full or switched off, and the app must work without it.
  const attempt = (action, otherwise) => {
    try { return action(window[kind]) ?? otherwise; } catch { return otherwise; }
  };
  const prefix = `${topic}${suite}/`;
  return {
    get: (key, otherwise) => attempt((s) => JSON.parse(s.getItem(prefix + key)), otherwise),
    set: (key, value) => attempt((s) => s.setItem(prefix + key, JSON.stringify(value)) ?? true, false),
    drop: (key) => attempt((s) => s.removeItem(prefix + key)),
    keys: () => attempt((s) => Object.keys(s).filter((k) => k.startsWith(prefix)), []).map((k) => k.slice(prefix.length)),
  };
}
export const tab = shelf("sessionStorage");

let toastTimer;
export function toast(text, bad = false) {
  const box = one("#toast");
  (one("dialog[open]") ?? document.body).append(box);
  Object.assign(box, { textContent: text, hidden: false, className: bad ? "bad" : "" });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (box.hidden = true), bad ? 15000 : Math.max(4000, 70 * text.length));
}

export async function post(action, fields) {
  const body = JSON.stringify({ ...fields, suite_key: suite });
  const headers = { "content-type": "application/json" };
  // keepalive lets the request outlive the page, but only up to 64 kB.
  const response = await fetch(`/api/${action}`, { method: "POST", headers, body, keepalive: body.length < 8000 })
    .catch(() => { throw new Error("The app does not answer. Is `eval-pipeline ui` or `review` still running?"); });
  const answer = await response.json().catch(() => ({ problems: [`The app answered ${response.status}.`] }));
  if (!response.ok) throw new Error(answer.problems.slice(0, 8).join("\n"), { cause: response.status });
  return answer;
}

// Acts with one `group`, such as the versions of a note, are undone together.
export function remember(ids, what, group) {
  const acts = tab.get("undo", []).slice(-99);
  const earlier = group ? acts.filter((act) => act.group === group).flatMap((act) => act.ids) : [];
  const others = acts.filter((act) => !group || act.group !== group);
  if (ids.length) tab.set("undo", [...others, { ids: [...earlier, ...ids], what, group, at: location.href }]);
}
