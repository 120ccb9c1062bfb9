"""Builds the web page as a single HTML document, so that it works under any path prefix.

Each file in `scripts/` is an ES module. An inline import map resolves `rickhouse/<file name>` to a `data:`
URL with the file's source, so the page needs no build step and no route for static files. Modules import
each other by those bare specifiers, because a relative specifier cannot be resolved against a `data:` URL.
"""

import base64
import hashlib
import json
from dataclasses import dataclass
from functools import lru_cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from string import Template
from typing import get_args
from urllib.parse import quote, urlsplit

from rickhouse.domain import limits
from rickhouse.domain.entry import TITLE_LENGTH
from rickhouse.domain.fields import EntryTypeName
from rickhouse.domain.oauth import Provider
from rickhouse.domain.ranking import INTERACTIVE_RANKING
from rickhouse.messages.entry_fields import EntryInput
from rickhouse.messages.filters import FilterArguments

_PACKAGE_DIRECTORY = files(__package__)
# In cascade order.
_STYLESHEETS = (
    "base",
    "controls",
    "entry",
    "graph",
    "components",
    "review",
    "search",
    "overview",
    "feedback",
)
_SIGN_IN_FIELDS = {"issuer", "client_id", "resource", "scopes", "authorization_endpoint", "token_endpoint"}
# 'strict-dynamic' extends this script's trust to a script element that it creates, and to that element's
# imports, but not to its own `import` statements. The policy therefore need not allow `data:` scripts.
_LOADER = """
const script = document.createElement("script");
script.type = "module";
script.src = import.meta.resolve("rickhouse/main.js");
document.head.append(script);
"""


@dataclass(frozen=True)
class Page:
    html: str
    headers: dict[str, str]


@lru_cache(maxsize=4)
def build_page(provider: Provider | None = None) -> Page:
    """Return the page's HTML and its response headers, including the Content-Security-Policy.

    The page offers to sign in through `provider` if that has a client id.
    """
    if provider and provider.client_id is None:
        return build_page()
    style = "\n".join(_read_file(f"styles/{name}.css") for name in _STYLESHEETS)
    import_map = _build_import_map()
    directives = (
        "default-src 'none'",
        f"script-src {_hash_source(import_map)} {_hash_source(_LOADER)} 'strict-dynamic'",
        f"style-src {_hash_source(style)}",
        _build_connect_directive(provider),
        "img-src data:",
        "base-uri 'none'",
        "form-action 'none'",
        "frame-ancestors 'none'",
    )
    headers = {
        "Content-Type": "text/html; charset=utf-8",
        "Content-Security-Policy": "; ".join(directives),
        "Referrer-Policy": "no-referrer",
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-cache",
    }
    template = Template(_read_file("index.html"))
    html = template.substitute(
        style=style, page_data=_build_page_data(provider), import_map=import_map, loader=_LOADER
    )
    return Page(html, headers)


def _read_file(relative_path: str) -> str:
    return _PACKAGE_DIRECTORY.joinpath(relative_path).read_text("utf-8")


def _build_connect_directive(provider: Provider | None) -> str:
    if provider is None:
        return "connect-src 'self'"
    endpoint = urlsplit(provider.token_endpoint)
    # The endpoint is from the provider's metadata. Quoting keeps it from adding a source or a directive.
    return f"connect-src 'self' {endpoint.scheme}://{quote(endpoint.netloc, safe=':[]')}"


def _build_page_data(provider: Provider | None) -> str:
    """Return, as JSON, the server's constants that `scripts/config.js` exports."""
    page_data = json.dumps(
        {
            "entry_types": get_args(EntryTypeName),
            "default_entry_type": EntryInput.model_fields["entry_type"].default,
            "filter_names": [*FilterArguments.model_fields, "as_of", "expand_graph", "expand_hops"],
            "ranking": INTERACTIVE_RANKING,
            "title_length": TITLE_LENGTH,
            "max_results": limits.MAX_RESULTS,
            "max_page_size": limits.MAX_PAGE_SIZE,
            "sign_in_config": provider.model_dump(include=_SIGN_IN_FIELDS) if provider else None,
        }
    )
    # A literal "</script>" in a value would end the element that contains the JSON.
    return page_data.replace("<", "\\u003c")


def _build_import_map() -> str:
    modules = (file for file in (_PACKAGE_DIRECTORY / "scripts").iterdir() if file.name.endswith(".js"))
    imports = {f"rickhouse/{module.name}": _to_data_url(module) for module in modules}
    return json.dumps({"imports": imports}, sort_keys=True)


def _to_data_url(module: Traversable) -> str:
    # `sourceURL` gives the module its file name in stack traces and in the browser's debugger.
    source = f"{module.read_text('utf-8')}//# sourceURL=rickhouse/{module.name}\n"
    return f"data:text/javascript;base64,{base64.b64encode(source.encode()).decode()}"


def _hash_source(source: str) -> str:
    """Return the CSP hash source that allows an inline element with exactly this text."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
