// The search filters. Each control's `name` is the API argument that it sets.

import { api } from "rickhouse/api.js";
import { renderField } from "rickhouse/components.js";
import { FILTER_NAMES, MAX_PAGE_SIZE } from "rickhouse/config.js";
import { createElement, replaceChildren } from "rickhouse/dom.js";
import { createMetadataFilter } from "rickhouse/metadata-filter.js";
import { formatIdentifier } from "rickhouse/text.js";

const SELECT_FACET_LABELS = { project: "Project", entry_type: "Type" };
// These facets may have thousands of values, so each is a text input that suggests the most frequent.
const INPUT_FACET_LABELS = { author: "Author", tags: "Tag" };
const STATUS_LABELS = {
  "": "Not archived",
  active: "Active",
  pending_review: "Pending review",
  archived: "Archived",
  any: "Any",
};

export function createFilterPanel(parameters) {
  const renderDateField = (name, label) => renderField(label, createElement("input", { name, type: "date" }));
  const renderCheckbox = (name, label, value = "true") =>
    createElement("label", { class: "toggle" }, createElement("input", { name, type: "checkbox", value }), label);
  const metadataFilter = createMetadataFilter(parameters.get("metadata"));
  const activeCountBadge = createElement("span", { class: "count" });
  const clearButton = createElement(
    "button",
    { type: "button", class: "link-button", onclick: clearFilters },
    "Clear filters",
  );
  const filters = createElement(
    "details",
    { class: "filters", open: matchMedia("(min-width: 52rem)").matches },
    createElement("summary", {}, "Filters ", activeCountBadge),
    createElement(
      "div",
      {},
      Object.entries(SELECT_FACET_LABELS).map(([name, label]) =>
        renderField(label, renderFacetSelect(name, parameters.get(name))),
      ),
      Object.entries(INPUT_FACET_LABELS).map(([name, label]) => [
        renderField(label, createElement("input", { name, list: name, autocomplete: "off", placeholder: "Any" })),
        createElement("datalist", { id: name }),
      ]),
      metadataFilter.elements,
      renderField(
        "Status",
        createElement(
          "select",
          { name: "status" },
          Object.entries(STATUS_LABELS).map(([value, label]) => new Option(label, value)),
        ),
      ),
      renderDateField("date_from", "From"),
      renderDateField("date_to", "Until"),
      renderDateField("as_of", "As of"),
      renderCheckbox("expand_graph", "Follow links"),
      clearButton,
    ),
  );

  // A filter that no control can represent gets its own checkbox. Other parameters, such as `utm_source`, are ignored.
  const unassignedControls = new Map([...filters.querySelectorAll("[name]")].map((control) => [control.name, control]));
  for (const [name, value] of [...parameters].filter(([name]) => FILTER_NAMES.includes(name))) {
    const control = unassignedControls.get(name);
    unassignedControls.delete(name);
    if (control?.type === "checkbox") control.checked = value === control.value;
    else if (control) control.value = value;
    if (control?.value === value) continue;
    clearButton.before(renderCheckbox(name, `${formatIdentifier(name)}: ${value}`, value));
    clearButton.previousSibling.firstChild.checked = true;
  }

  /** Each option's count is the number of entries that match it and all the other filters. */
  function updateCounts({ expand_graph: _, expand_hops: __, ...selected }, signal) {
    const omitFilter = (name) => ({ ...selected, [name]: [] });
    for (const name of Object.keys(SELECT_FACET_LABELS))
      updateFacetCounts(filters.querySelector(`select[name=${name}]`), omitFilter(name), signal);
    metadataFilter.updateCounts(omitFilter("metadata"), signal);
    for (const name of Object.keys(INPUT_FACET_LABELS))
      updateSuggestions(filters.querySelector(`datalist#${name}`), omitFilter(name), signal);
  }

  const controls = [...filters.querySelectorAll("input, select")];
  const getStateProperty = (control) => (control.type === "checkbox" ? "checked" : "value");

  function showActiveCount() {
    const count = controls.filter((control) => control.name && control[getStateProperty(control)]).length;
    replaceChildren(activeCountBadge, String(count)).hidden = clearButton.hidden = !count;
  }

  function clearFilters() {
    for (const control of controls) control[getStateProperty(control)] = "";
    controls[0].focus();
    filters.dispatchEvent(new Event("input", { bubbles: true }));
  }

  filters.addEventListener("input", showActiveCount);
  showActiveCount();
  return { element: filters, updateCounts };
}

export function renderFacetSelect(name, selected) {
  return createElement(
    "select",
    { name },
    new Option("Any", ""),
    selected && new Option(selected, selected, true, true),
  );
}

export async function updateFacetCounts(select, filters, signal) {
  const groups = await fetchFacetValues(select.name, signal, filters, Infinity);
  if (signal.aborted) return;
  const selected = select.value;
  // The order must not depend on the selection, or the arrow keys would alternate between two options.
  const counts = new Map(groups.map(({ value, count }) => [value, count]));
  if (selected && !counts.has(selected)) counts.set(selected, 0);
  replaceChildren(
    select,
    new Option("Any", ""),
    [...counts].map(([value, count]) => new Option(`${value} (${count})`, value)),
  ).value = selected;
}

async function updateSuggestions(datalist, filters, signal) {
  const groups = await fetchFacetValues(datalist.id, signal, filters);
  if (signal.aborted) return;
  replaceChildren(
    datalist,
    groups.map(({ value, count }) => new Option(`${value} (${count})`, value)),
  );
}

/**
 * Returns the `maxCount` most frequent `groupBy` values with their counts. A failure is ignored: views work without
 * the values, and report their own errors.
 */
export async function fetchFacetValues(groupBy, signal, filters, maxCount = MAX_PAGE_SIZE) {
  const groups = [];
  for (let offset = 0; offset < maxCount; offset += MAX_PAGE_SIZE) {
    const request = { ...filters, group_by: groupBy, limit: MAX_PAGE_SIZE, offset };
    const page = await api.listEntries(request, signal).then(
      (reply) => reply.groups,
      () => [],
    );
    groups.push(...page);
    if (page.length < MAX_PAGE_SIZE) break;
  }
  return groups.filter((group) => group.value);
}
