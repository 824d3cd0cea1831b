"""Rosters as people save them, and the policy key that pins one."""

import pytest

from fedmill_client import PolicyError
from fedmill_client.errors import Invalid
from fedmill_client.site.policy import Policy
from fedmill_client.site.policy.secure import Secure
from fedmill_client.site.secure import roster
from fedmill_client.site.secure.keys import Keyring
from fedmill_client.site.state import StateDirectory
from tests.support.mock_coordinator import IDENTITIES

A, B = "a1" * 32, "b2" * 32
TEXT = f"oslo {A}\nbergen {B}\n"
OTHERS = "".join(f"{name} {identity.public}\n" for name, identity in IDENTITIES.items())


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode(),
        TEXT.strip().replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        f"oslo {A}\n".encode("utf-8-sig") + f"bergen {B}\n".encode("utf-8-sig"),
        f"# Troms\u00f8 joins later\n\n  oslo\t{A.upper()}  # ours\n \nbergen\u00a0{B}\noslo {A}".encode(
            "latin-1"
        ).replace(b"\xa0", "\u00a0".encode()),
        f'"oslo";"{A}"\r\n;\r\nbergen,{B},\r\n'.encode(),
    ],
    ids=["plain", "windows", "utf-16", "joined", "typed", "spreadsheet"],
)
def test_a_roster_means_the_same_however_it_was_saved(content):
    assert roster.parse(content, "roster.txt") == {"oslo": A, "bergen": B}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"bodo {A[:-1]}", "line 3: expected a site's name, a space and a key of 64 hex digits"),
        (A, "line 3: expected"),
        (f"oslo {'c' * 64}", "line 3: oslo has another key further up"),
        (f"bodo {B}", "line 3: bodo has the same key as bergen"),
    ],
)
def test_a_bad_line_is_named(line, message):
    with pytest.raises(Invalid, match=f"roster.txt, {message}"):
        roster.parse((TEXT + line).encode(), "roster.txt")


def test_a_name_in_other_letter_case_is_pointed_out():
    assert "has Oslo in other letter case" in roster.mismatch({"Oslo": A}, "oslo", A)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("yes", "must be true, false or keys"),
        ({"minsites": 3}, "unknown key 'minsites'"),
        ({"min_sites": 1}, "min_sites must be a whole number of at least 2"),
        ({"colluders": True}, "colluders must be a whole number"),
        ({"waive_min_cell": "no"}, "waive_min_cell must be true or false"),
        ({"roster": None}, "roster must be the path of a file"),
        ({"roster": "absent.txt"}, "cannot read the roster .*absent.txt"),
        ({"roster": "empty.txt"}, "the roster .*empty.txt lists no site"),
    ],
)
def test_a_bad_policy_is_refused(tmp_path, value, message):
    (tmp_path / "empty.txt").touch()
    with pytest.raises(Invalid, match=f"secure: {message}"):
        Policy.load({"secure": value}, tmp_path)


def test_min_cell_is_waived_only_in_so_many_words():
    policies = [{}, {"secure": True}, {"secure": {"waive_min_cell": True}}]
    assert [Policy.load(policy).rule(Secure).waive_min_cell for policy in policies] == [False, False, True]


@pytest.fixture
def policy(tmp_path):
    (tmp_path / "roster.txt").write_text(OTHERS)
    (tmp_path / "policy.yaml").write_text("secure: {roster: roster.txt}")
    return Policy.load(tmp_path / "policy.yaml")


def test_a_roster_is_read_anew_and_a_broken_one_leaves_the_last_in_force(
    mock, take_part, policy, tmp_path, caplog
):
    (tmp_path / "roster.txt").write_text(OTHERS.replace("bodo", "alta"))
    mock.serve()
    assert "bodo is not in the roster" in take_part(policy=policy).reason
    (tmp_path / "roster.txt").write_text(OTHERS + "cut off")
    mock.serve()
    assert "bodo is not in the roster" in take_part(policy=policy).reason
    assert "line 5: expected" in caplog.text
    (tmp_path / "roster.txt").write_text(OTHERS)
    mock.serve()
    assert take_part(policy=policy).accepted
    assert "invents no sites" not in caplog.text


def test_a_site_that_has_lost_its_key_declines_before_it_trains(mock, take_part, policy, tmp_path, state):
    (tmp_path / "roster.txt").write_text(OTHERS + f"oslo {A}")
    round = mock.serve()
    with pytest.raises(
        PolicyError, match="the roster's key for oslo is not the one in the site's state directory"
    ):
        take_part(policy=policy)
    assert round.sent == []
    (tmp_path / "roster.txt").write_text(
        OTHERS + f"oslo {Keyring(StateDirectory(state), 'oslo').identity().public}"
    )
    assert take_part(policy=policy).accepted


def test_a_damaged_identity_is_not_silently_replaced(state):
    keyring = Keyring(StateDirectory(state), "oslo")
    assert keyring.identity().public == keyring.identity().public
    next(state.glob("secure/*/identity.key")).write_text("")
    with pytest.raises(Invalid, match=r"identity\.key is damaged"):
        keyring.identity()
