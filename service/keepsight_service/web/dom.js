// What the parts of the page share.

const COLORS = ["#ffd60a", "#3ee6a0", "#ff8fd0", "#62d5ff", "#ff9f5a", "#c4a7ff"];

export const byId = (id) => document.getElementById(id);
export const fromTemplate = (id) => byId(id).content.firstElementChild.cloneNode(true);
export const colorOf = (id) => COLORS[(id - 1) % COLORS.length];
export const percent = (share) => `${Math.round(100 * share)}%`;
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
export const TITLES = { "fssl-ct": "FSSL-CT", "sparse-pf": "Sparse-PF" };

/** Leaves equal text alone, which a screen reader would otherwise announce again. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** One element of a parent for each key, kept between frames so that it keeps the focus. */
export class Children {
  #elements = new Map();
  #parent;
  #create;

  constructor(parent, create) {
    this.#parent = parent;
    this.#create = create;
  }

  /** Add and remove elements to match `keys`, and return each key with its element. */
  match(keys) {
    const wanted = new Set(keys);
    for (const [key, element] of this.#elements) {
      if (wanted.has(key)) continue;
      element.remove();
      this.#elements.delete(key);
    }
    let following = null;
    for (const key of [...wanted].reverse()) {
      if (!this.#elements.has(key)) this.#elements.set(key, this.#parent.insertBefore(this.#create(key), following));
      following = this.#elements.get(key);
    }
    return this.#elements;
  }
}
