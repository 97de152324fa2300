// Live pages, times as distances from now, and a few conveniences. Everything else works without it.

import { sendOnce, trackPointer } from "./clicks.js";
import { keepDrafts } from "./drafts.js";
import { feelPulse, follow } from "./follow.js";
import { showDistances } from "./times.js";

/**
 * An address is shorter without the filters that were left blank.
 * @param {FormDataEvent} event
 */
function leaveOutBlanks({ target, formData }) {
  if (!(target instanceof HTMLFormElement) || target.method !== "get") return;
  const entries = [...formData];
  for (const [name] of entries) formData.delete(name);
  for (const [name, value] of entries) if (value !== "") formData.append(name, value);
}

/** @param {EventTarget | null} changed */
function keepSelectAllTrue(changed) {
  const all = document.getElementById("select-all");
  if (!(all instanceof HTMLInputElement)) return;
  const boxes = [...document.querySelectorAll("input[name=run]")].filter((it) => it instanceof HTMLInputElement);
  if (changed === all) for (const box of boxes) box.checked = all.checked;
  all.checked = boxes.every((box) => box.checked);
  all.indeterminate = !all.checked && boxes.some((box) => box.checked);
}

// The page that says why a form has failed is not to be posted again by a reload.
if (document.body.dataset.address) history.replaceState(null, "", document.body.dataset.address);
showDistances(document);
setInterval(() => showDistances(document), 1000);
addEventListener("pointermove", trackPointer);
addEventListener("pointerdown", trackPointer);
addEventListener("submit", sendOnce);
addEventListener("formdata", (event) => event instanceof FormDataEvent && leaveOutBlanks(event));
for (const type of ["change", "updated"]) addEventListener(type, (event) => keepSelectAllTrue(event.target));
keepSelectAllTrue(null);
const page = document.getElementById("page");
if (page && document.body.dataset.once) {
  feelPulse();
  follow(page);
  keepDrafts();
}
