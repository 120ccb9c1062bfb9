// Constants that several modules share. `pageData` comes from the server: see `web/page.py`.

const pageData = JSON.parse(document.getElementById("page-data").textContent);

export const ENTRY_TYPES = pageData.entry_types;
export const DEFAULT_ENTRY_TYPE = pageData.default_entry_type;
// The API arguments that the search view accepts as URL parameters.
export const FILTER_NAMES = pageData.filter_names;
export const RANKING = pageData.ranking;
export const TITLE_LENGTH = pageData.title_length;
// The OIDC provider's endpoints and the page's client id, or null if the page has no client.
export const SIGN_IN_CONFIG = pageData.sign_in_config;

export const API_ROOT = location.origin + location.pathname.replace(/\/+$/, "");

// The API's maximum `limit` for a search or a history page, and for a list.
export const MAX_RESULTS = pageData.max_results;
export const MAX_PAGE_SIZE = pageData.max_page_size;

export const SEARCH_DEBOUNCE_MS = 120;
