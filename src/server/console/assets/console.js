// @ts-check
// Keeps live pages up to date, and shows times as distances from now. Everything else works without it.

const SHORTEST_PAUSE = 1000;
const LONGEST_PAUSE = 5000;
const PATIENCE = 30000;
/** How long a button takes no click after an update has moved it. */
const SETTLING = 1000;
/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60], ["second", 1]];
const distances = new Intl.RelativeTimeFormat("en");

/** @param {Document} page */
function showDistances(page) {
  for (const time of page.querySelectorAll("time")) {
    const seconds = (Date.parse(time.dateTime) - Date.now()) / 1000;
    const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? ["second", 1];
    const text = seconds > -60 && seconds < 1 ? "just now" : distances.format(Math.round(seconds / size), unit);
    if (time.textContent !== text && !Number.isNaN(seconds)) time.textContent = text;
  }
}

/**
 * What two nodes must share for one to be patched into the other. A form never turns into one that does something
 * else.
 * @param {Node} node
 * @returns {string}
 */
function identity(node) {
  return node instanceof Element ? `${node.tagName} ${node.id} ${node.getAttribute("action")}` : node.nodeName;
}

/**
 * Makes `old` like `fresh`, and leaves alone what is the same. So focus, selection and typed text are kept.
 * @param {Node} old
 * @param {Node} fresh
 */
function patch(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    // What is unfolded is the reader's choice.
    const isFolding = name === "open" || (name === "hidden" && old.tagName === "SUMMARY");
    if (isFolding || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const spare = Map.groupBy(old.childNodes, identity);
  const pairs = [...fresh.childNodes].map((child) => ({ child, kept: spare.get(identity(child))?.shift() }));
  for (const left of [...spare.values()].flat()) left.remove();
  let next = old.firstChild;
  for (const { child, kept } of pairs) {
    if (kept) patch(kept, child);
    if (next && kept === next) next = next.nextSibling;
    else old.insertBefore(kept ?? child, next);
  }
}

/**
 * An offer that comes with an update is folded, since the reader may be about to press the one that it replaces.
 * @param {Document} page
 */
function foldOffers(page) {
  for (const summary of page.querySelectorAll(".offer > summary")) {
    summary.removeAttribute("hidden");
    summary.parentElement?.removeAttribute("open");
  }
}

let pointer = { x: -1, y: -1 };
/** @type {Map<Element, Animation>} Buttons that have slid under the pointer. They take no click until it leaves. */
const underPointer = new Map();

/** @param {DOMRect | undefined} box */
function isPointedAt(box) {
  return !!box && pointer.x >= box.left && pointer.x <= box.right && pointer.y >= box.top && pointer.y <= box.bottom;
}

/** @returns {Map<Element, DOMRect>} */
function placesOfButtons() {
  return new Map([...document.querySelectorAll("main .action button")].map((it) => [it, it.getBoundingClientRect()]));
}

/**
 * When rows come and go, one's button takes the place of another's.
 * @param {Map<Element, DOMRect>} before
 */
function holdMovedButtons(before) {
  for (const [button, box] of placesOfButtons()) {
    const old = before.get(button);
    if (old && Math.hypot(old.x - box.x, old.y - box.y) < box.height / 2) continue;
    const hold = button.animate({ pointerEvents: ["none", "none"], opacity: [0.6, 0.6] }, SETTLING);
    if (isPointedAt(box) && !isPointedAt(old) && !underPointer.has(button)) {
      hold.pause();
      underPointer.set(button, hold);
    }
  }
}

/** @param {PointerEvent} event */
function trackPointer(event) {
  // A finger does not rest on the page.
  pointer = event.pointerType === "touch" ? { x: -1, y: -1 } : { x: event.clientX, y: event.clientY };
  for (const [button, hold] of underPointer) {
    if (isPointedAt(button.getBoundingClientRect())) continue;
    hold.cancel();
    underPointer.delete(button);
  }
}

let isSending = false;

/**
 * A second post would be refused, and its answer would hide that the first went through.
 * @param {SubmitEvent} event
 */
function sendOnce(event) {
  if (!(event.target instanceof Element && event.target.matches(".action"))) return;
  if (isSending) return event.preventDefault();
  isSending = true;
  // The reader may stop a post that hangs, and try again.
  setTimeout(() => (isSending = false), LONGEST_PAUSE);
}

/** @param {HTMLElement} main */
async function follow(main) {
  let [pause, last] = [SHORTEST_PAUSE / 2, ""];
  while (main.hasAttribute("data-live")) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    if (document.hidden) continue;
    const began = performance.now();
    const text = await fetchAgain();
    document.getElementById("offline")?.toggleAttribute("hidden", text !== null);
    pause = Math.min(Math.max(pause * 1.5, SHORTEST_PAUSE), LONGEST_PAUSE);
    if (text !== null && text !== last) {
      const page = new DOMParser().parseFromString(text, "text/html");
      showDistances(page);
      foldOffers(page);
      const places = placesOfButtons();
      patch(main, page.querySelector("main") ?? main);
      holdMovedButtons(places);
      document.title = page.title;
      [pause, last] = [SHORTEST_PAUSE, text];
    }
    // A page that is slow to make is asked for less often.
    pause = Math.max(pause, Math.min(5 * (performance.now() - began), PATIENCE));
  }
}

/** @returns {Promise<string | null>} This page as it is now, or null if the daemon does not answer. */
async function fetchAgain() {
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE) });
    // The session has ended, a permission is gone, or the run is.
    if (response.redirected || [401, 403, 404].includes(response.status)) location.reload();
    return response.ok ? await response.text() : null;
  } catch {
    return null;
  }
}

// The notice of an action is for this once, not for a reload or a copied link.
if (document.getElementById("notice")) history.replaceState(null, "", location.pathname);
showDistances(document);
setInterval(() => showDistances(document), SHORTEST_PAUSE);
addEventListener("pointermove", trackPointer);
addEventListener("pointerdown", trackPointer);
addEventListener("submit", sendOnce);
const main = document.querySelector("main");
if (main) follow(main);
