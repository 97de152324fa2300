// Keeps what was typed into a form that was not sent, while this tab signs in again or sends another.

const KEY = "drafts";

/** @type {EventTarget | null} */
let sent = null;

/** Each under a name that stands for one field of one form, such as that of one gate, for one subject. */
function fields() {
  const subject = document.querySelector(".subject")?.textContent;
  return [...document.querySelectorAll("#page .action :is(input:not([type]), textarea)")].flatMap((field) => {
    if (!(field instanceof HTMLInputElement || field instanceof HTMLTextAreaElement)) return [];
    const place = [subject, field.closest("[id]")?.id, field.form?.getAttribute("action"), field.name];
    return [{ field, name: place.join(" ") }];
  });
}

/** @returns {Record<string, string>} */
function saved() {
  return JSON.parse(sessionStorage.getItem(KEY) ?? "{}");
}

function save() {
  const drafts = saved();
  for (const { field, name } of fields()) {
    if (field.value === "" || field.form === sent) delete drafts[name];
    else drafts[name] = field.value;
  }
  const isSigningOut = sent instanceof Element && sent.closest(".account");
  sessionStorage.setItem(KEY, JSON.stringify(isSigningOut ? {} : drafts));
}

export function keepDrafts() {
  addEventListener("submit", (event) => (sent = event.target));
  addEventListener("pagehide", save);
  const drafts = saved();
  for (const { field, name } of fields()) {
    if (field.value !== "" || !(name in drafts)) continue;
    field.value = drafts[name];
    // What is sent must be seen.
    field.closest(".way")?.setAttribute("open", "");
  }
}
