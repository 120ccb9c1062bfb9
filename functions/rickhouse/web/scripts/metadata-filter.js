// The metadata filter: an input for a key, and a select that lists the key's values with their entry counts.

import { api } from "rickhouse/api.js";
import { renderField } from "rickhouse/components.js";
import { MAX_PAGE_SIZE } from "rickhouse/config.js";
import { createElement, replaceChildren } from "rickhouse/dom.js";

/** `selected` is the `metadata` URL parameter. It and each option's value are the API argument as JSON. */
export function createMetadataFilter(selected) {
  const keyInput = createElement("input", { type: "text", autocomplete: "off", placeholder: "Such as owner" });
  keyInput.value = parseFirstKey(selected);
  const select = createElement(
    "select",
    { name: "metadata" },
    new Option("Any", ""),
    selected && new Option(selected, selected, true, true),
  );
  const notice = createElement("p", { class: "metadata-notice", hidden: true });
  keyInput.addEventListener("input", () => (select.value = ""));

  async function updateCounts(filters, signal) {
    const key = keyInput.value.trim();
    const request = { ...filters, group_by: `metadata.${key}`, limit: MAX_PAGE_SIZE };
    const reply = key ? await api.listEntries(request, signal).catch((error) => ({ error })) : {};
    if (signal.aborted) return;
    const groups = (reply.groups ?? []).filter((group) => group.value !== null);
    const options = groups.map(({ value, count, value_truncated }) =>
      // A truncated value would match no entry.
      Object.assign(new Option(`${value} (${count})`, JSON.stringify({ [key]: value })), { disabled: value_truncated }),
    );
    const { value } = select;
    if (value && !options.some((option) => option.value === value)) options.unshift(select.selectedOptions[0]);
    replaceChildren(select, new Option("Any", ""), options).value = value;
    const isTruncated = reply.total_groups > MAX_PAGE_SIZE;
    const message =
      reply.error?.message ??
      (isTruncated ? `Only the ${groups.length} most frequent values are listed.` : "") +
        (key && !groups.length ? `No matching entry has a value for “${key}”.` : "");
    replaceChildren(notice, message).hidden = !message;
  }

  const elements = [renderField("Metadata key", keyInput), renderField("Metadata value", select), notice];
  return { elements, updateCounts };
}

function parseFirstKey(json) {
  try {
    return Object.keys(JSON.parse(json))[0] ?? "";
  } catch {
    // The parameter is absent, or the search reports that it is invalid.
    return "";
  }
}
