// Renders the view that the URL fragment selects.

import { createAbortSource } from "rickhouse/api.js";
import { replaceChildren } from "rickhouse/dom.js";
import { renderEditorView } from "rickhouse/editor.js";
import { renderEntryView } from "rickhouse/entry.js";
import { loadRegion, renderNotFound, renderPlaceholder } from "rickhouse/feedback.js";
import { renderChangesView } from "rickhouse/history.js";
import { getCurrentRoute, setDocumentTitle } from "rickhouse/navigation.js";
import { renderOverviewView } from "rickhouse/overview.js";
import { renderReviewView } from "rickhouse/review.js";
import { renderSearchView } from "rickhouse/search.js";
import { loadStatus, refreshStatus, storeStatus } from "rickhouse/status.js";
import { signIn } from "rickhouse/token.js";

const createViewSignal = createAbortSource();

export async function showRoute() {
  if (getCurrentRoute().name === "sign-in") await signIn(getCurrentRoute().id);
  const views = {
    search: renderSearchView,
    entry: renderEntryView,
    new: renderEditorView,
    edit: renderEditorView,
    review: renderReviewView,
    overview: renderOverviewView,
    changes: renderChangesView,
  };
  const route = getCurrentRoute();
  const signal = createViewSignal();
  const main = replaceChildren(document.querySelector("main"), renderPlaceholder());
  for (const link of document.querySelectorAll(".site-header nav a")) {
    link.ariaCurrent = link.id === `nav-${route.name}` ? "page" : null;
  }
  setDocumentTitle("");
  await loadRegion(
    main,
    signal,
    async () => {
      if (storeStatus) refreshStatus();
      else await loadStatus();
      return Object.hasOwn(views, route.name)
        ? views[route.name](route, signal)
        : renderNotFound("There is no such page");
    },
    showRoute,
  );
  if (signal.aborted) return;
  scrollTo(0, 0);
  (main.querySelector("[data-first-focus]") ?? main).focus({ preventScroll: true });
  main.querySelector(".highlighted")?.scrollIntoView({ block: "center" });
}
