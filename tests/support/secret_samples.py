"""Keys and tokens in the forms in which people paste them. All are made up."""

import base64
import json
import random
import re

_RANDOM = random.Random(7)


def _encode(size, encoder=base64.b64encode):
    return encoder(_RANDOM.randbytes(size)).decode().strip()


_BODY = _encode(1218)
PEM = "\n".join(["-----BEGIN PRIVATE KEY-----", *re.findall(".{1,64}", _BODY), "-----END PRIVATE KEY-----\n"])
KEY = {"type": "service_account", "project_id": "acme-ml", "private_key": PEM, "client_email": "a@acme-ml.example"}
TOKEN = "ya29." + _encode(120, base64.urlsafe_b64encode)
_REFRESH_TOKEN = "1//" + _encode(45, base64.urlsafe_b64encode)
_ENCODED_KEY = base64.b64encode(json.dumps(KEY, indent=2).encode()).decode()
_MUNGE_KEY = _encode(128, base64.encodebytes)
_RAY_TOKEN = _RANDOM.randbytes(32).hex()
_JWT = "eyJhbGciOiJSUzI1NiJ9." + _encode(30, base64.urlsafe_b64encode) + "." + _encode(30, base64.urlsafe_b64encode)

# Each form, and the part of it that must not show.
SECRETS = {
    "key": (json.dumps(KEY, indent=2), _BODY),
    "key in quotes": (f"'{json.dumps(KEY)}'", _BODY),
    "key as a dictionary": (KEY, _BODY),
    "key in base64": (_ENCODED_KEY, _ENCODED_KEY),
    "private key": (PEM, _BODY),
    "user's credential": (json.dumps({"type": "authorized_user", "refresh_token": _REFRESH_TOKEN}), _REFRESH_TOKEN),
    "access token": (TOKEN, TOKEN),
    "header": (f"Bearer {TOKEN}", TOKEN),
    "token in a list": ([TOKEN], TOKEN),
    "token in a dictionary": ({"name": TOKEN}, TOKEN),
    "identity token": (_JWT, _JWT),
    "munge key": (_MUNGE_KEY, _MUNGE_KEY),
    "ray token": (_RAY_TOKEN, _RAY_TOKEN),
}


def shows(secret, output):
    """Whether any 12 characters of it in a row do, in any case and however the output is wrapped."""
    secret, output = ("".join(text.lower().split()) for text in (secret, output))
    return any(secret[start : start + 12] in output for start in range(0, len(secret) - 11, 4))
