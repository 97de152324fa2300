// Keeps a click from going to what it was not meant for.

/** How long a button takes no click after an update has moved it. */
const SETTLING = 1000;
/** The reader may stop a post that hangs, and try again. The daemon knows a form that it has had. */
const LONGEST_SENDING = 5000;

/**
 * An offer that comes with an update is folded, since the reader may be about to press the one that it replaces.
 * @param {Document} page
 */
export function foldOffers(page) {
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
export function placesOfButtons() {
  return new Map([...document.querySelectorAll("main .action button")].map((it) => [it, it.getBoundingClientRect()]));
}

/**
 * When rows come and go, one's button takes the place of another's.
 * @param {Map<Element, DOMRect>} before
 */
export function holdMovedButtons(before) {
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
export function trackPointer(event) {
  // A finger does not rest on the page.
  pointer = event.pointerType === "touch" ? { x: -1, y: -1 } : { x: event.clientX, y: event.clientY };
  for (const [button, hold] of underPointer) {
    if (isPointedAt(button.getBoundingClientRect())) continue;
    hold.cancel();
    underPointer.delete(button);
  }
}

/** Whether a form is on its way, so that this page is about to be left. */
export let isSending = false;

/** @param {SubmitEvent} event */
export function sendOnce(event) {
  if (!(event.target instanceof Element && event.target.matches(".action"))) return;
  if (isSending) return event.preventDefault();
  isSending = true;
  event.submitter?.setAttribute("aria-busy", "true");
  setTimeout(() => (isSending = false), LONGEST_SENDING);
}
