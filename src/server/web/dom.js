// Builds elements. A string always becomes text, never markup.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {Child[]} children Those that are false, null or undefined are left out.
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child !== false && child != null));
  return made;
}

/**
 * An element of index.html.
 * @template {HTMLElement} [Type=HTMLElement]
 * @param {string} id
 * @param {new () => Type} [type]
 * @returns {Type}
 */
export function byId(id, type) {
  const found = document.getElementById(id);
  if (!(found instanceof (type ?? HTMLElement))) {
    throw new Error(`the page has no element #${id} of the expected type`);
  }
  return /** @type {Type} */ (found);
}

/**
 * @param {string} label
 * @param {() => void} onclick
 * @param {Partial<HTMLButtonElement>} properties
 */
export function button(label, onclick, properties = {}) {
  return element("button", { type: "button", className: "quiet", onclick, ...properties }, label);
}

/**
 * Sets CSS variables, which the security policy allows where it forbids a style attribute.
 * @template {HTMLElement} Type
 * @param {Type} target
 * @param {Record<string, number | string>} variables By their names without the dashes.
 */
export function styled(target, variables) {
  for (const [name, value] of Object.entries(variables)) {
    target.style.setProperty(`--${name}`, String(value));
  }
  return target;
}

/**
 * Replaces only the children that differ, so that a selection or the focus survives in the others.
 * @param {HTMLElement} parent
 * @param {Node[]} children
 */
export function updateChildren(parent, children) {
  const old = [...parent.childNodes];
  children.forEach((child, index) => {
    if (index >= old.length) {
      parent.append(child);
    } else if (!old[index].isEqualNode(child)) {
      old[index].replaceWith(child);
    }
  });
  old.slice(children.length).forEach((child) => child.remove());
}
