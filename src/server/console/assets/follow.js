// Keeps a page up to date, and says so when it cannot.

import { foldOffers, holdMovedButtons, isSending, placesOfButtons } from "./clicks.js";
import { patch } from "./patch.js";
import { showDistances } from "./times.js";

const FIRST_PAUSE = 500;
const PAUSE_AFTER_FAILURE = 2000;
const PATIENCE = 30000;
/** A page may be slow to make, so a daemon that is frozen is told by a request that takes it no time. */
const PULSE = 2000;
const PULSE_PATIENCE = 3000;

/** @type {Set<"page" | "pulse">} */
const failing = new Set();

/** @param {number} milliseconds */
function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/**
 * @param {"page" | "pulse"} what
 * @param {string} address
 * @returns {Promise<{response: Response, text: string} | null>} Null if the daemon does not answer.
 */
async function ask(what, address) {
  const signal = AbortSignal.timeout(what === "page" ? PATIENCE : PULSE_PATIENCE);
  const answer = await fetch(address, { signal, headers: { "x-refresh": document.body.dataset.once ?? "" } })
    .then(async (response) => (response.status < 500 ? { response, text: await response.text() } : null))
    .catch(() => null);
  if (answer) failing.delete(what);
  else failing.add(what);
  document.getElementById("offline")?.toggleAttribute("hidden", failing.size === 0);
  return answer;
}

export async function feelPulse() {
  for (;;) {
    await sleep(PULSE);
    if (!document.hidden) await ask("pulse", "/ui/pulse");
  }
}

/**
 * @param {HTMLElement} page
 * @param {string} text
 * @param {boolean} isAsked
 */
function show(page, text, isAsked) {
  const fresh = new DOMParser().parseFromString(text, "text/html");
  showDistances(fresh);
  foldOffers(fresh);
  // Someone else may have signed in, in another tab.
  const [bar, freshBar] = [document, fresh].map((it) => it.getElementById("bar"));
  if (bar && freshBar) patch(bar, freshBar, true);
  const places = placesOfButtons();
  const isBehind = patch(page, fresh.getElementById("page") ?? page, isAsked);
  holdMovedButtons(places);
  document.getElementById("behind")?.toggleAttribute("hidden", !isBehind);
  document.title = fresh.title;
  dispatchEvent(new Event("updated"));
}

/** @param {HTMLElement} page */
export async function follow(page) {
  const behind = document.getElementById("behind");
  let [pause, last] = [page.hasAttribute("data-unfinished") ? 0 : FIRST_PAUSE, ""];
  behind?.addEventListener("click", () => {
    show(page, last, true);
    document.querySelector("main")?.focus({ preventScroll: true });
  });
  while (page.dataset.live) {
    await sleep(document.hidden || isSending ? FIRST_PAUSE : pause);
    if (document.hidden || isSending) continue;
    const answer = await ask("page", page.dataset.live);
    pause = Number(answer?.response.headers.get("x-refresh-after") ?? PAUSE_AFTER_FAILURE);
    if (!answer || isSending) continue;
    const ifGone = document.getElementById("if-gone");
    if (answer.response.status === 404 && ifGone) return page.replaceChildren(...ifGone.children);
    // The session has ended, a permission is gone, or what the page is about.
    if (answer.response.redirected || !answer.response.ok) return location.reload();
    if (answer.text !== last || !behind?.hidden) show(page, answer.text, false);
    last = answer.text;
  }
}
