"""Runs a real OpenID Connect provider on loopback, and signs in to it without a browser.

An `account` is a dictionary of the claims to put in access tokens: `sub`, and any others, such as `email`,
`email_verified` and `groups`. The provider supports the scopes in `infra/oidc_provider.mjs`.
"""

import base64
import hashlib
import json
import secrets
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlencode, urljoin, urlsplit

import jwt
import requests
from cryptography.hazmat.primitives.asymmetric import rsa

from infra.oidc_provider import install_oidc_provider
from tests.support.servers import TIMEOUT_SECONDS, send_request

# A public client whose redirect URI is the root path of any loopback port. Use `register_client` for others.
PAGE_CLIENT_ID = "rickhouse-page"
REDIRECT_URI = "http://127.0.0.1/"


@dataclass(frozen=True)
class OidcProvider:
    issuer: str
    signing_key: rsa.RSAPrivateKey
    key_id: str

    def save_account(self, account):
        """Create or replace the account that the login form accepts as `account["sub"]`."""
        assert send_request("PUT", f"{self.issuer}/accounts", json=account).status == 204

    def register_client(self, redirect_uri):
        """Register a public client for exactly `redirect_uri`, and return its id."""
        metadata = {
            "redirect_uris": [redirect_uri],
            "token_endpoint_auth_method": "none",
            "grant_types": ["authorization_code", "refresh_token"],
        }
        response = send_request("POST", f"{self.issuer}/reg", json=metadata)
        assert response.status == 201, response.data
        return response.json()["client_id"]

    def authorize(self, authorization_url, account):
        """Log in as `account` and consent. Return the URL that the provider redirects the client to."""
        self.save_account(account)
        url = authorization_url
        with requests.Session() as session:
            session.trust_env = False
            while url.startswith(f"{self.issuer}/"):
                if urlsplit(url).path.startswith("/interaction/"):
                    response = session.post(
                        url, {"sub": account["sub"]}, allow_redirects=False, timeout=TIMEOUT_SECONDS
                    )
                else:
                    response = session.get(url, allow_redirects=False, timeout=TIMEOUT_SECONDS)
                assert response.is_redirect, response.text
                url = urljoin(url, response.headers["Location"])
        return url

    def complete_sign_in(self, authorization_url, account):
        """Call `authorize`, then request the client's redirect URI, as a browser does."""
        return send_request("GET", self.authorize(authorization_url, account))

    def fetch_access_token(self, account, resource, scope="rickhouse"):
        """Return a JWT for `account` with the audience `resource`, from the authorization code flow."""
        verifier = secrets.token_urlsafe(32)
        challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).rstrip(b"=")
        client = {"client_id": PAGE_CLIENT_ID, "redirect_uri": REDIRECT_URI, "resource": resource}
        pkce = {"code_challenge": challenge, "code_challenge_method": "S256"}
        query = urlencode(client | pkce | {"response_type": "code", "scope": scope})
        callback = dict(parse_qsl(urlsplit(self.authorize(f"{self.issuer}/auth?{query}", account)).query))
        assert "code" in callback, callback
        grant = {"grant_type": "authorization_code", "code": callback["code"], "code_verifier": verifier}
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        response = send_request(
            "POST", f"{self.issuer}/token", headers=headers, body=urlencode(client | grant)
        )
        assert response.status == 200, response.data
        return response.json()["access_token"]

    def alter_token(self, token, **changes):
        """Return `token` with `changes` to its claims, signed with `signing_key`. None removes a claim."""
        claims = jwt.decode(token, options={"verify_signature": False}) | changes
        claims = {name: value for name, value in claims.items() if value is not None}
        key = jwt.Key.load(self.signing_key, "RS256")
        return jwt.encode(claims, key, "RS256", headers=jwt.get_unverified_header(token))


@contextmanager
def run_oidc_provider(access_token_seconds=3600):
    """Yield an `OidcProvider` on a free port, with a new signing key."""
    signing_key, key_id = rsa.generate_private_key(65537, 2048), secrets.token_hex(8)
    jwk = jwt.algorithms.RSAAlgorithm.to_jwk(signing_key, as_dict=True)
    # The provider publishes `key_ops`, and "sign" alone would forbid verification with the public key.
    del jwk["key_ops"]
    options = {
        "signing_key": jwk | {"kid": key_id, "alg": "RS256", "use": "sig"},
        "page_client_id": PAGE_CLIENT_ID,
        "access_token_seconds": access_token_seconds,
    }
    command = ["node", install_oidc_provider()]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            with process.stdin:
                json.dump(options, process.stdin)
            issuer = process.stdout.readline().strip()
            assert issuer.startswith("http://"), f"The provider printed {issuer!r} instead of its issuer URL."
            yield OidcProvider(issuer, signing_key, key_id)
        finally:
            process.terminate()
