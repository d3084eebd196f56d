"""Version order and conditions, on the strings that vendors really print."""

import dataclasses
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from pytest_kernrepro.model import Build, Case, Entry, Repro, Signature
from pytest_kernrepro.rules import conditions
from pytest_kernrepro.rules.conditions import Unprobed
from pytest_kernrepro.rules.versions import clauses, key, satisfies

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=100)
releases = st.lists(st.integers(0, 11), min_size=1, max_size=4).map(lambda parts: ".".join(map(str, parts)))
pep440 = st.tuples(releases, st.sampled_from(["", "", ".dev1", "a1", "b2", "rc1", "rc10", ".post1"])).map("".join)
printed = st.tuples(pep440, st.sampled_from(["", "+cpu", "+metax3.5.3.9", "+metax3.10.0.1", "-c600u"])).map("".join)

C500 = Build(
    "metax", "device", "MetaX C500", "80", "3.5.3.20", "3.0.11", "3.10.10", {"torch": "2.8.0+metax3.5.3.9"},
    provides={"triton": "3.0.0"},
)  # fmt: skip


@pytest.mark.parametrize(
    "ascending",
    [
        "3.0.0 3.0.0+metax3.1.0.4 3.0.0+metax3.5.3.9 3.0.0+metax3.10.0.1 3.6.0+metax3.8.0.7",
        "8.0.RC3 8.3.RC1 8.3.rc2 8.3.0 8.5.0 9.0.0-beta.2 9.0.0",
        "23.0.2.1 24.1.rc1 24.1.rc1.b030 24.1.rc1.b100 24.1.rc2 24.1.0 25.0.rc1.1 26.0.rc2",
        "0.4.33 0.4.34.dev20260402+maca 0.4.34 0.4.34.post1",
        "3.6.0+spacemit.a5 3.6.0+spacemit.a10",
        "0.4.0+metax3.5.3torch2.8 0.4.0+metax3.5.3.9torch2.8 0.4.0+metax3.5.3.9torch2.10",
        "2.5.9 2.5.014 2.5.15",
        "3.8.0.3 3.8.0.3-c600u 3.8.0.4",
    ],
)
def test_vendors_versions_are_ordered(ascending):
    assert all(key(low) < key(high) for low, high in pairwise(ascending.split()))


@pytest.mark.parametrize(
    ("version", "true", "false"),
    [
        (
            "3.5.3.20",
            ">=3.5.3.18,<3.8 | >= 3.5 < 3.6 | 3.5 | 3.5.* | ~=3.5.1 | !=3.5.3",
            "3.50 | ==3.5 | !=3.5.* | ~=3.4.1",
        ),
        ("3.10.0", "3.10 | ==3.10 | 3.10.0.0 | 3.1* | v3.10", "3.1 | 3.1.* | >3.10"),
        (
            "3.0.0+metax3.7.2.0",
            "==3.0.0 | <=3.0 | *+metax* | 3.0.0+metax3.7 | >3.0.0+metax3.5.3.9",
            ">3.0.0 | 3.0.0+corex",
        ),
        ("8.3.RC2", "8.3 | 8.3.rc | ==8.3.0rc2 | <8.3 | >8.3.RC1", "8.3.RC1 | >=8.3"),
    ],
)
def test_specs(version, true, false):
    assert [spec for spec in true.split("|") if not satisfies(version, spec.strip())] == []
    assert [spec for spec in false.split("|") if satisfies(version, spec.strip())] == []


@pytest.mark.parametrize("spec", ["=>3", "=3", ">=", ">=3.*", "3.1,3.2", ">=3 or <2", "^3.1", "~=3", ">=new", "≥3"])
def test_a_spec_that_could_be_misread_is_refused(spec):
    with pytest.raises(ValueError):
        clauses(spec)


@seeded
@given(pep440, pep440)
def test_the_order_is_pep_440s(one, other):
    assert (key(one) < key(other)) == (Version(one) < Version(other))
    assert (key(one) == key(other)) == (Version(one) == Version(other))


@seeded
@given(releases, st.sampled_from(["<", "<=", "==", "!=", ">=", ">"]), releases)
def test_final_releases_satisfy_what_pip_says(version, sign, bound):
    assert satisfies(f"{version}+metax3.5", sign + bound) == (version in SpecifierSet(sign + bound))


@seeded
@given(printed, printed)
def test_a_bound_leaves_no_gap_and_no_overlap(version, bound):
    assert [satisfies(version, sign + bound) for sign in ("<", "==", ">")].count(True) == 1
    assert satisfies(version, f"<{bound}") != satisfies(version, f">={bound}")


@seeded
@given(st.lists(st.text("0123456789.+-rcabdev²x ", max_size=12), min_size=3, max_size=3))
def test_any_texts_can_be_sorted(texts):
    low, middle, high = sorted(texts, key=key)
    assert key(low) <= key(middle) <= key(high)


@pytest.mark.parametrize(
    ("arch", "true", "false"),
    [
        ("80", "80 sm_80 SM80 8.0 compute_80 sm_8* 8.* >=7.5 <sm_100 !=gfx942", "8 86 <70 >=gfx900"),
        ("90a", ">=90 <=90 90 sm_90a", ">90"),
        ("120", ">=9.0 12.0", "<70 12"),
        ("gfx90a", ">gfx908 <gfx942 GFX90A gfx9*", "<70 >=70 gfx908 gfx90"),
        ("gfx942:sramecc+:xnack-", "gfx942 <gfx1100", "gfx950"),
        ("Ascend910B4", "ascend910b4 Ascend910B Ascend910*", "Ascend310* >=70"),
        ("x86_64", "x86_64", "<70 >=70"),
    ],
)
def test_arch(arch, true, false):
    build = dataclasses.replace(C500, arch=arch)
    held = [spec for spec in f"{true} {false}".split() if conditions.holds({"arch": (spec,)}, build, "s")]
    assert held == true.split()


def test_names_take_globs_in_any_case():
    assert conditions.holds({"vendor": ("amd", "MetaX"), "device": ("*c5??",), "stack": ("LAB-*",)}, C500, "lab-1")
    assert not conditions.holds({"device": ("C500",)}, C500, "lab-1")


def test_what_a_stack_lacks_is_false():
    assert not conditions.holds({"jax": ("<99",)}, C500, "s")
    assert not conditions.holds({"sdk": ("!=1",)}, dataclasses.replace(C500, sdk=""), "s")


@seeded
@given(st.permutations(["sdk", "driver", "torch", "python"]), st.lists(st.sampled_from("TF?"), min_size=2, max_size=2))
def test_a_false_key_decides_before_an_unprobed_one_in_any_order(order, states):
    facts = {
        name: {"T": "2", "F": "0.5", "?": None}[state] for name, state in zip(("sdk", "driver"), states, strict=True)
    }
    arguments = dict.fromkeys(order, (">=1",)), dataclasses.replace(C500, **facts), "s"
    if "?" in states and "F" not in states:
        with pytest.raises(Unprobed, match="could not be probed"):
            conditions.holds(*arguments)
    else:
        assert conditions.holds(*arguments) == ("F" not in states)


def test_a_hardware_vendor_without_a_mode_means_its_device():
    entry = Entry(Signature(hang=True), {"vendor": ("metax", "cpu")})
    assert conditions.applies(entry, C500, "s")
    assert conditions.applies(entry, Build("cpu", "interpret"), "s")
    compiling = dataclasses.replace(C500, mode="compile")
    assert not conditions.applies(entry, compiling, "s")
    assert conditions.applies(dataclasses.replace(entry, when={**entry.when, "mode": ("*",)}), compiling, "s")


def test_one_fixed_that_holds_outweighs_one_that_is_unprobed():
    build = dataclasses.replace(C500, sdk=None)
    assert conditions.is_fixed(Entry(Signature(), fixed=({"sdk": (">1",)}, {"triton": (">=3",)})), build, "s")
    with pytest.raises(Unprobed):
        conditions.is_fixed(Entry(Signature(), fixed=({"sdk": (">1",)}, {"triton": (">=4",)})), build, "s")


@pytest.mark.parametrize(
    ("header", "reason"),
    [
        ({"dependencies": ("Torch==2.8.0", "triton>=3", "jax; python_version < '3.9'")}, None),
        ({"dependencies": ("jax",), "requires": {"sdk": (">1",)}}, "needs jax, which this stack lacks"),
        ({"dependencies": ("triton>=3.1",)}, "needs triton>=3.1; this stack has 3.0.0"),
        ({"requires": {"vendor": ("amd", "cpu")}}, "needs vendor amd or cpu; this stack has metax"),
        ({"requires_python": ">=3.11"}, "needs python >=3.11; this stack has 3.10.10"),
    ],
)
def test_why_a_case_is_skipped(header, reason):
    build = dataclasses.replace(C500, sdk=None)
    assert conditions.unmet(Repro("r", Path("r.py"), "", **header), Case(), build, "s") == reason
