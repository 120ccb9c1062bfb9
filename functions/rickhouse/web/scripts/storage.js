// JSON values in Web Storage. Keys are prefixed with API_ROOT, since several stores may share one origin.

import { API_ROOT } from "rickhouse/config.js";

// Used if Web Storage is blocked or full. These values are lost on reload.
const fallbackStorage = new Map();

export function readStorage(name, storage = "sessionStorage") {
  try {
    return fallbackStorage.has(name)
      ? fallbackStorage.get(name)
      : JSON.parse(window[storage].getItem(`${API_ROOT} ${name}`));
  } catch {
    return null;
  }
}

/** Whether the value of `name` is lost when the page unloads. */
export const isInMemoryOnly = (name) => fallbackStorage.has(name);

/** A `value` of null deletes the key. */
export function writeStorage(name, value, storage = "sessionStorage") {
  fallbackStorage.delete(name);
  try {
    if (value === null) window[storage].removeItem(`${API_ROOT} ${name}`);
    else window[storage].setItem(`${API_ROOT} ${name}`, JSON.stringify(value));
  } catch {
    fallbackStorage.set(name, value);
  }
}
