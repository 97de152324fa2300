// Makes a page like a newer one, without taking anything from the reader.

const ROWS = "[data-rows]";
const CONTROLS = ":is(a, button, summary, input, select, textarea, label, pre)";

/**
 * What two nodes must share for one to be patched into the other. A form never turns into one that does something
 * else, and a link never into one that leads elsewhere.
 * @param {Node} node
 */
function identity(node) {
  if (!(node instanceof Element)) return node.nodeName;
  const marks = ["id", "action", "href", "name"].map((name) => node.getAttribute(name));
  return [node.tagName, ...marks, node.id ? "" : node.classList[0]].join(" ");
}

/**
 * What is unfolded, typed, chosen or focused is the reader's business.
 * @param {Element} element
 * @param {string} name
 */
function isTheReaders(element, name) {
  if (name === "value") return element.matches("input:not([type=hidden], [type=checkbox])");
  return name === "hidden" ? element.tagName === "SUMMARY" : ["open", "selected", "checked", "tabindex"].includes(name);
}

class Patch {
  /** Whether it has left a list as it was, and so differs from the newer page. */
  isPartial = false;

  /** @param {boolean} keepsRows Whether rows must stay where they are. */
  constructor(keepsRows) {
    this.keepsRows = keepsRows;
  }

  /**
   * @param {Node} old
   * @param {Node} fresh
   */
  node(old, fresh) {
    if (!(old instanceof Element && fresh instanceof Element)) {
      if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
      return;
    }
    // The next page goes on from the rows that are shown.
    if (this.isPartial && old.matches(".pager")) return;
    for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
      const value = fresh.getAttribute(name);
      if (isTheReaders(old, name) || value === old.getAttribute(name)) continue;
      if (value === null) old.removeAttribute(name);
      else old.setAttribute(name, value);
    }
    if (this.keepsRows && old.matches(ROWS)) this.rows(old, [...fresh.children]);
    else if (old.tagName !== "TEXTAREA") this.children(old, fresh);
  }

  /**
   * @param {Element} old
   * @param {Element} fresh
   */
  children(old, fresh) {
    const spare = Map.groupBy(old.childNodes, identity);
    const pairs = [...fresh.childNodes].map((child) => ({ child, kept: spare.get(identity(child))?.shift() }));
    const left = [...spare.values()].flat();
    const lists = left.flatMap((it) => (it instanceof Element ? [it, ...it.querySelectorAll(ROWS)] : []));
    const emptied = this.keepsRows ? lists.filter((it) => it.matches(ROWS)) : [];
    if (emptied.length > 0) {
      for (const list of emptied) this.rows(list, []);
      for (const { child, kept } of pairs) if (kept) this.node(kept, child);
      return;
    }
    for (const node of left) node.remove();
    let next = old.firstChild;
    for (const { child, kept } of pairs) {
      if (kept) this.node(kept, child);
      if (next && kept === next) next = next.nextSibling;
      else old.insertBefore(kept ?? child, next);
    }
  }

  /**
   * Brings each row up to date in its place. One that has left is dimmed, and only those after the last are added.
   * @param {Element} list
   * @param {Element[]} fresh
   */
  rows(list, fresh) {
    const shown = [...list.children];
    // Those after it may only have been pushed on to the next page.
    const lastOfPage = fresh.length < shown.length ? -1 : shown.findIndex((row) => row.id === fresh.at(-1)?.id);
    for (const [position, row] of shown.entries()) {
      const same = fresh.find((it) => it.id === row.id);
      if (same) this.node(row, same);
      else if (lastOfPage < 0 || position < lastOfPage) row.classList.add("gone");
    }
    const last = fresh.findIndex((it) => it.id === shown.at(-1)?.id);
    if (last >= 0) list.append(...fresh.slice(last + 1));
    const ids = (/** @type {Iterable<Element>} */ rows) => [...rows].map((row) => row.id).join();
    this.isPartial ||= ids(list.children) !== ids(fresh);
  }
}

/** @param {HTMLElement} page */
function isAListInUse(page) {
  const selection = getSelection();
  const hasSelection = selection && !selection.isCollapsed && selection.anchorNode?.parentElement?.closest(ROWS);
  const fields = page.querySelectorAll(`${ROWS} :is(input:not([type=hidden], [type=checkbox]), textarea, select)`);
  const hasTyped = [...fields].some((field) => "value" in field && field.value !== "");
  return !!hasSelection || hasTyped || !!page.querySelector(`${ROWS}:hover, ${ROWS} :is(:focus-visible, input:checked)`);
}

/**
 * Scrolls so that what the reader is pointing at or typing in is where it was. Where that cannot be, it makes room.
 * @param {HTMLElement} page
 * @param {() => void} change
 */
function holdingStill(page, change) {
  const anchor =
    page.querySelector(`${CONTROLS}:hover`) ??
    page.querySelector(`${ROWS} > :hover`) ??
    page.querySelector(`${CONTROLS}:focus-visible`);
  const before = anchor?.getBoundingClientRect().top ?? 0;
  const shift = () => (anchor?.isConnected ? anchor.getBoundingClientRect().top - before : 0);
  const isInView = before > -innerHeight && before < innerHeight;
  change();
  document.body.style.paddingBottom = document.body.style.paddingTop = "";
  if (!isInView || Math.abs(shift()) < 1) return;
  scrollBy(0, shift());
  if (shift() > 0) {
    document.body.style.paddingBottom = `${innerHeight + shift()}px`;
    scrollBy(0, shift());
  } else {
    document.body.style.paddingTop = `${-shift()}px`;
  }
}

/**
 * If what had the focus is gone, the nearest thing around it takes it, and not the top of the page.
 * @param {() => void} change
 */
function keepingFocus(change) {
  const around = [];
  for (let at = document.activeElement; at && at !== document.body; at = at.parentElement) around.push(at);
  change();
  const heir = around.find((it) => it.isConnected);
  if (!(heir instanceof HTMLElement) || heir === document.activeElement) return;
  if (heir.tabIndex < 0) heir.tabIndex = -1;
  heir.focus({ preventScroll: true });
}

/**
 * @param {HTMLElement} old
 * @param {Element} fresh
 * @param {boolean} isAsked Whether the reader has asked for it, so that rows may move.
 * @returns {boolean} Whether a list was left as it was, since it is in use.
 */
export function patch(old, fresh, isAsked) {
  const patch = new Patch(!isAsked && isAListInUse(old));
  keepingFocus(() => (isAsked ? patch.node(old, fresh) : holdingStill(old, () => patch.node(old, fresh))));
  return patch.isPartial;
}
