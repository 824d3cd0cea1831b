"""The manual's test vectors, against the SDK and against a second site that follows only the page's words."""

import hashlib
import hmac
import json
import math
import re
import struct
from fractions import Fraction
from itertools import count
from pathlib import Path

import numpy as np
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from fedmill_client.site.secure.steps import Secrets
from fedmill_client.wire.secure import shamir
from fedmill_client.wire.secure.crypto import Identity
from tests.support.secure_rounds import Round, Site, addressed_to

PAGE = (Path(__file__).parents[2] / "docs" / "secure-protocol.md").read_text()
VECTORS = json.loads(re.search(r"```json\n(.*?)```", PAGE, re.DOTALL)[1])
TASK, DELTAS, BERGEN, D = (VECTORS[name] for name in ("task", "deltas", "bergen", "D"))
NAMES = sorted(DELTAS)


def secret(site, kind):
    return bytes.fromhex(f"{NAMES.index(site) + 1}{['identity', 'seed', 'box', 'mask'].index(kind) + 1}" * 32)


def test_the_sdk_gives_the_vectors(monkeypatch):
    model, sites = {"n": np.zeros(1, np.int64), "w": np.zeros(3, np.float32)}, {}
    for name, given in DELTAS.items():
        fixed = Secrets(*(secret(name, kind).hex() for kind in ("seed", "box", "mask")))
        monkeypatch.setattr(Secrets, "fresh", lambda fixed=fixed: fixed)
        deltas = {tensor: np.array(given[tensor], values.dtype) for tensor, values in model.items()}
        identity = Identity(secret(name, "identity"))
        sites[name] = Site(TASK, model, deltas, given["examples"], delta=True, name=name, identity=identity)
    offers = [site.offer.to_json() for site in sites.values()]
    boxes = {name: site.boxes(offers) for name, site in sites.items()}
    files = {name: site.upload(addressed_to(name, boxes)) for name, site in sites.items()}
    confirmations = {name: site.confirmation(NAMES) for name, site in sites.items()}
    reveals = {name: site.shares(confirmations) for name, site in sites.items()}
    sums = Round(sites["bergen"].steps.encoding, NAMES, files, reveals).sums()

    assert (offers[0], confirmations["bergen"]) == (BERGEN["offer"], BERGEN["confirmation"])
    assert files["bergen"].hex().endswith(BERGEN["masked_data"])
    assert BERGEN["sharers"].encode() in files["bergen"]
    assert {name: values.tolist() for name, values in sums.items()} == VECTORS["sum"]
    held = sites["oslo"].steps.open_boxes(addressed_to("oslo", boxes) | {"bergen": BERGEN["box"]}, "")
    assert held["bergen"].startswith(BERGEN["seed_shares"][1])
    assert shamir.join(dict(enumerate(map(bytes.fromhex, BERGEN["seed_shares"]), 1))) == secret(
        "bergen", "seed"
    )


def encoded(value):
    if value is None or isinstance(value, bool):
        return {None: b"n", True: b"t", False: b"f"}[value]
    if isinstance(value, dict):
        return struct.pack(">cI", b"o", len(value)) + b"".join(
            encoded(k) + encoded(value[k]) for k in sorted(value)
        )
    if isinstance(value, list):
        return struct.pack(">cI", b"l", len(value)) + b"".join(map(encoded, value))
    if isinstance(value, float) and value % 1:
        return struct.pack(">cd", b"d", value)
    tag, text = (b"s", value.encode()) if isinstance(value, str) else (b"i", b"%d" % value)
    return struct.pack(">cI", tag, len(text)) + text


def label(*values):
    return encoded(["fedmill secure 1", *values])


def hashed(*values):
    return hashlib.sha256(label(*values)).hexdigest()


def derived(material, *values):
    return hmac.digest(hmac.digest(bytes(32), material, "sha256"), label(*values) + b"\x01", "sha256")


def key(site, kind):
    return (Ed25519PrivateKey if kind == "identity" else X25519PrivateKey).from_private_bytes(
        secret(site, kind)
    )


def agreed(kind, other):
    return key("bergen", kind).exchange(key(other, kind).public_key())


def offer_of(site):
    listed = re.search(r"`fields` is an object of the task's (.*?), with null", PAGE, re.DOTALL)[1]
    fields = {name: TASK.get(name) for name in re.findall(r"`(\w+)`", listed)}
    order = re.findall(r'"(\w+)":', json.dumps(list(fields.values())))
    public = {
        kind: key(site, kind).public_key().public_bytes_raw().hex() for kind in ("identity", "box", "mask")
    }
    offer = {
        "site": site,
        "examples": DELTAS[site]["examples"],
        "identity": public["identity"],
        "box_key": public["box"],
        "mask_key": public["mask"],
        "seed_hash": hashed("seed", secret(site, "seed").hex()),
        "exponents": {"weights": math.floor(math.log2(max(map(abs, DELTAS[site]["w"])))) + 1},
        "context": hashed("context", fields, None, VECTORS["layout"], order),
    }
    return offer | {"signature": key(site, "identity").sign(label("offer", offer)).hex()}


def test_the_pages_words_give_the_messages():
    assert encoded(VECTORS["E"]["of"]).hex() == VECTORS["E"]["is"]
    assert offer_of("bergen") == BERGEN["offer"]
    assert hashed("offers", [offer_of(site) for site in NAMES]) == D
    assert hashed("sharers", D, NAMES) == BERGEN["sharers"]
    assert key("bergen", "identity").sign(label("confirmation", D, NAMES)).hex() == BERGEN["confirmation"]
    box_key, box = derived(agreed("box", "oslo"), "box", D, "bergen", "oslo"), bytes.fromhex(BERGEN["box"])
    assert box_key.hex() == BERGEN["box_key"]
    assert AESGCM(box_key).decrypt(box[:12], box[12:], None)[:33].hex() == BERGEN["seed_shares"][1]
    first, second, third = (int(share, 16) for share in BERGEN["seed_shares"])
    assert (3 * first - 3 * second + third) % (2**256 + 297) == int.from_bytes(secret("bergen", "seed"))


def test_the_pages_words_give_the_masked_upload():
    total = sum(given["examples"] for given in DELTAS.values())
    bound = sum(
        Fraction(2) ** offer_of(site)["exponents"]["weights"] * DELTAS[site]["examples"] for site in NAMES
    )
    step = next(s for s in count(-99) if bound / total <= Fraction(2) ** (s + 31) * (1 - Fraction(1, 2**20)))
    own = DELTAS["bergen"]
    numbers = [(own["n"][0] * own["examples"], 8 * math.ceil((64 + 1 + total.bit_length()) / 64))]
    numbers += [
        (round(Fraction(delta) * own["examples"] / total / Fraction(2) ** step), 4) for delta in own["w"]
    ]
    keys = [derived(secret("bergen", "seed"), "self mask", D, "bergen")]
    keys += [derived(agreed("mask", other), "pair mask", D, "bergen", other) for other in NAMES[1:]]
    streams = [Cipher(algorithms.AES(one), modes.CTR(bytes(16))).encryptor() for one in keys]
    data = b""
    for number, width in numbers:
        number += sum(int.from_bytes(stream.update(bytes(width)), "little") for stream in streams)
        data += (number % 256**width).to_bytes(width, "little")
    assert (keys[0].hex(), keys[1].hex()) == (BERGEN["self_mask_key"], BERGEN["pair_mask_key"])
    assert (step, data.hex()) == (VECTORS["s"], BERGEN["masked_data"])
