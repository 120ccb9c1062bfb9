// The search view. The form's fields are mirrored in the URL's parameters, so any search can be shared.

import { createAbortSource, sleep } from "rickhouse/api.js";
import { SEARCH_DEBOUNCE_MS } from "rickhouse/config.js";
import { createElement, getElement, replaceChildren } from "rickhouse/dom.js";
import { loadRegion } from "rickhouse/feedback.js";
import { createFilterPanel } from "rickhouse/filters.js";
import { buildSearchHref, setDocumentTitle } from "rickhouse/navigation.js";
import { renderRecentEntries, renderSearchResults } from "rickhouse/results.js";
import { storeStatus, watchEntryCount } from "rickhouse/status.js";

export function renderSearchView({ parameters }, viewSignal) {
  const createSearchSignal = createAbortSource(viewSignal);
  const query = createElement("input", {
    id: "query",
    name: "q",
    type: "search",
    value: parameters.get("q"),
    autocomplete: "off",
    placeholder: "Ask in plain words",
    "aria-label": "Search",
    "data-first-focus": true,
  });
  const summary = createElement("p", { class: "summary", role: "status" });
  const results = createElement("div", { class: "results-region" });
  const filterPanel = createFilterPanel(parameters);
  const form = createElement(
    "form",
    { class: "search", role: "search" },
    createElement("h1", { class: "visually-hidden" }, "Search"),
    createElement("div", { class: "query" }, query),
    filterPanel.element,
    createElement("section", { class: "results-section", "aria-label": "Results" }, summary, results),
  );

  let pendingSearch;
  let isWatchingEntryCount = false;

  function runSearch(delay = 0) {
    const signal = createSearchSignal();
    const formEntries = [...new FormData(form)].filter(([, value]) => value.trim());
    const { q, ...filters } = toRequestArguments(formEntries);
    const position = history.state;
    const initialEntryCount = storeStatus.store.entry_count;
    getElement("nav-search").href = buildSearchHref(formEntries);
    pendingSearch = loadRegion(results, signal, async () => {
      await sleep(delay, signal);
      // After the debounce delay, since Safari rate-limits `replaceState`.
      history.replaceState(history.state, "", buildSearchHref(formEntries));
      setDocumentTitle(q);
      filterPanel.updateCounts(filters, signal);
      try {
        const rendered = await (q
          ? renderSearchResults(q, filters, signal, position?.rowCount)
          : renderRecentEntries(filters, signal, position?.rowCount));
        if (rendered.isStoreEmpty) watchImport(initialEntryCount);
        replaceChildren(summary, rendered.summary);
        return rendered.content;
      } catch (error) {
        if (!signal.aborted) replaceChildren(summary);
        throw error;
      }
    }).then(() => position && !signal.aborted && restorePosition(position));
  }

  /** The empty state suggests an import, so the results follow the entry count until the user starts to read them. */
  function watchImport(entryCount) {
    if (isWatchingEntryCount) return;
    isWatchingEntryCount = true;
    const isReading = () => scrollY > 0 || results.contains(document.activeElement);
    watchEntryCount(entryCount, () => isReading() || runSearch(), viewSignal).catch(() => {});
  }

  /** Saves the list's state in the history entry before a link is followed, for back navigation. */
  function savePosition({ target }) {
    const link = target.closest("a[href]");
    if (!link) return;
    const rowCount = results.querySelectorAll("h2 a").length;
    history.replaceState({ openedHash: link.hash, rowCount, scrollY, areFiltersOpen: filterPanel.element.open }, "");
  }

  function restorePosition(position) {
    filterPanel.element.open = position.areFiltersOpen;
    const openedLink = [...results.querySelectorAll("h2 a")].find((link) => link.hash === position.openedHash);
    openedLink?.focus({ preventScroll: true });
    scrollTo(0, position.scrollY);
  }

  form.addEventListener("input", (event) => {
    // The saved list position belongs to the previous search.
    if (history.state) history.replaceState(null, "");
    runSearch(event.target.matches("[type=search], [type=text], [list]") ? SEARCH_DEBOUNCE_MS : 0);
  });
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("keydown", (event) => handleResultNavigation(event, query, results, pendingSearch));
  addEventListener("click", savePosition, { signal: viewSignal });
  runSearch();
  return form;
}

/** Converts [name, value] pairs to an object. A repeated name becomes an array. */
function toRequestArguments(pairs) {
  const groups = Object.entries(Object.groupBy(pairs, ([name]) => name));
  return Object.fromEntries(
    groups.map(([name, group]) => [name, group.length > 1 ? group.map(([, value]) => value) : group[0][1]]),
  );
}

async function handleResultNavigation(event, query, results, pendingSearch) {
  const getFocusTargets = () => [query, ...results.querySelectorAll("h2 a")];
  const step = { ArrowDown: 1, ArrowUp: -1, Enter: event.target === query ? 1 : 0 }[event.key];
  if (!step || event.isComposing || !getFocusTargets().includes(event.target)) return;
  event.preventDefault();
  // The previous query's rows are about to be replaced, which would lose the focus.
  if (results.ariaBusy) await pendingSearch;
  if (!results.ariaBusy) getFocusTargets()[getFocusTargets().indexOf(event.target) + step]?.focus();
}
