// Callers choose the text of keys, so text reaches the page only as text nodes, never as markup.

/** @type {(selector: string, within?: ParentNode) => HTMLElement} */
export const find = (selector, within = document) => /** @type {HTMLElement} */ (within.querySelector(selector));

/** @param {string} selector */
export const input = (selector) => /** @type {HTMLInputElement} */ (find(selector));

/** @param {string} name */
export const copy = (name) =>
  document.importNode(/** @type {HTMLTemplateElement} */ (find(`#${name}-template`)).content, true);

/** @type {(tag: string, className: string, ...children: (Node | string)[]) => HTMLElement} */
export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

/**
 * Sets texts by selector. Those that are the same stay, so that a selection survives and alerts are not read twice.
 * @param {ParentNode} within
 * @param {Record<string, string>} texts
 */
export function write(within, texts) {
  for (const [selector, text] of Object.entries(texts)) {
    const target = find(selector, within);
    if (target.textContent !== text) target.textContent = text;
  }
}

/** @type {(within: ParentNode, tone: string, text: string) => void} */
export function setPill(within, tone, text) {
  find(".pill", within).className = `pill ${tone}`;
  write(within, { ".pill": text });
}

/** @type {(within: ParentNode, part: number) => void} */
export const setBar = (within, part) =>
  find(".bar", within).style.setProperty("--part", String(Math.min(1, part || 0)));

/**
 * Shows one row for each item. Rows are reused, which keeps the keyboard's focus.
 * @type {<T>(selector: string, template: string, items: T[], fill: (row: HTMLElement, item: T) => void) => void}
 */
export function list(selector, template, items, fill) {
  const parent = find(selector);
  while (parent.children.length > items.length) parent.lastElementChild?.remove();
  while (parent.children.length < items.length) parent.append(find("*", copy(template)));
  for (const [index, item] of items.entries()) fill(/** @type {HTMLElement} */ (parent.children[index]), item);
}
