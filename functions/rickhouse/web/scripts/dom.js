// Element construction. A string child always becomes a text node, so entry text is never parsed as HTML.

export const getElement = (id) => document.getElementById(id);

export function createElement(tag, attributes, ...children) {
  return initializeElement(document.createElement(tag), attributes, children);
}

export function createSvgElement(tag, attributes, ...children) {
  return initializeElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** A function in `attributes` becomes an event listener. `false`, `null` and `undefined` are skipped. */
function initializeElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.replace(/^on/, ""), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return replaceChildren(element, children);
}

/** Replaces the children of `element` and returns it. Falsy children are skipped, so `condition && child` works. */
export function replaceChildren(element, ...children) {
  const fragment = new DocumentFragment();
  for (const child of children.flat(Infinity)) if (child) fragment.append(child);
  element.replaceChildren(fragment);
  return element;
}
