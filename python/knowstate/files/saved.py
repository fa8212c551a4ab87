"""Saving and loading, between the package's objects and the schema."""

from collections.abc import Mapping, Sequence
from functools import singledispatch
from typing import Any

import msgspec
import numpy as np

from knowstate import __version__, bkt, blim, limits
from knowstate.bitsets import BitSets
from knowstate.bkt.fitted import Setup as BktSetup
from knowstate.bkt.rates import PARTS, RATES, Classes, Part, Rates, Variant
from knowstate.bkt.verdict import Checks
from knowstate.blim.fitted import Setup as BlimSetup
from knowstate.blim.model import RATES as BLIM_RATES
from knowstate.building import Skills
from knowstate.errors import InputError
from knowstate.files import schema
from knowstate.labels import Array, index_of, require_distinct, text_of
from knowstate.responses import Responses, from_strings, to_strings
from knowstate.results import Path
from knowstate.rules import Rules
from knowstate.search import Search, make_search
from knowstate.structure import Structure
from knowstate.tables.sources import read_bytes
from knowstate.tables.write import replacing


def save(thing: object, path: Path) -> None:
    file = schema.File(
        format="knowstate", version=schema.VERSION, written_by=__version__, content=_store(thing)
    )
    with replacing(path) as opened:
        opened.write(msgspec.json.encode(file) + b"\n")


def load(path: Path) -> Any:
    """Open a structure, model, fit, tracker or adaptive test that `.save(path)` wrote."""
    text = read_bytes(path).removeprefix(b"\xef\xbb\xbf")
    try:
        version = msgspec.json.decode(text, type=schema.Envelope).version
        if 1 <= version <= schema.VERSION:
            return _restore(msgspec.json.decode(text, type=schema.File).content)
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is damaged, or is no file that knowstate saved: {error}"
        ) from None
    advice = "; it comes from a newer knowstate, so upgrade" * (version > schema.VERSION)
    raise InputError(
        f"{path} has format version {version}, and this knowstate reads versions 1 to "
        f"{schema.VERSION}{advice}"
    )


@singledispatch
def _store(thing: object) -> Any:
    raise NotImplementedError(type(thing))


@singledispatch
def _restore(saved: object) -> Any:
    raise NotImplementedError(type(saved))


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise InputError(otherwise)


def _labels(labels: Any) -> list[Any]:
    """Text, numbers and None stay; any other label becomes the text that it is matched by."""
    plain = (label.item() if isinstance(label, np.number | np.bool_) else label for label in labels)
    return [
        label
        if label is None
        or type(label) in (str, int, bool)
        or (type(label) is float and np.isfinite(label))
        else text_of(label)
        for label in plain
    ]


def _named(names: Sequence[str], rows: Array) -> dict[str, Any]:
    return dict(zip(names, rows.tolist(), strict=True))


def _rows(named: Mapping[str, Any], names: Sequence[str], length: int | None = None) -> Array:
    _require(named.keys() == set(names), f"expected the rates {', '.join(names)}")
    _require(
        length is None or all(len(row) == length for row in named.values()),
        f"each rate needs {length} entries",
    )
    return np.array([named[name] for name in names])


def _sets(bits: BitSets) -> list[str]:
    return to_strings(bits.unpack().view(np.int8)).tolist()


def _members(strings: list[str], universe: int) -> Array:
    members = from_strings(strings, universe)
    _require(members.size and members.min() >= 0, "a set must be a string of 0s and 1s")
    return members


def _store_rules(rules: Rules, search: Search, options: Any) -> schema.Rules:
    return schema.Rules(
        table=_named(rules.rates, rules.table),
        ties=_named(rules.rates, rules.leaders),
        options=options,
        **search._asdict(),
    )


def _restore_rules(
    saved: schema.Rules, rates: tuple[str, ...], labels: Sequence[Any]
) -> tuple[Rules, Search]:
    rules = Rules(
        rates, _rows(saved.table, rates, len(labels)), _rows(saved.ties, rates, len(labels))
    )
    leaders = rules.leaders
    is_sound = (leaders <= np.arange(len(labels))).all() and (
        np.take_along_axis(leaders, leaders, 1) == leaders
    ).all()
    _require(is_sound, "a tie must point to the first of its group")
    rules.check(labels, "label", saved.monotone)
    return rules, make_search(*(getattr(saved, name) for name in Search._fields))


@_store.register
def _store_structure(structure: Structure) -> schema.Structure:
    own = structure.skills
    skills = own and schema.Skills(
        names=_labels(own.names), certain=_sets(own.certain), possible=_sets(own.possible)
    )
    return schema.Structure(
        items=_labels(structure.items),
        named=structure.named,
        states=_sets(structure.bits),
        skills=skills,
        notes=list(structure.notes),
    )


@_restore.register
def _restore_structure(saved: schema.Structure) -> Structure:
    plain, skills = Structure.of_states(saved.items, _members(saved.states, len(saved.items))), None
    _require(len(plain) == len(saved.states), "a state is repeated")
    if own := saved.skills:
        _require(len(own.certain) == len(own.possible) == len(plain), "each state needs its skills")
        certain, possible = (
            BitSets.pack(_members(sets, len(own.names))) for sets in (own.certain, own.possible)
        )
        skills = Skills(tuple(own.names), certain, possible)
    return Structure.of_bits(
        plain.items, plain.bits.words, named=saved.named, skills=skills, notes=tuple(saved.notes)
    )


@_store.register
def _store_blim_model(model: blim.Model) -> schema.BlimModel:
    return schema.BlimModel(
        structure=_store(model.structure),
        probability=model.probability.tolist(),
        **_named(BLIM_RATES, model.rates),
    )


@_restore.register
def _restore_blim_model(saved: schema.BlimModel) -> blim.Model:
    slip, guess = _rows(
        {"slip": saved.slip, "guess": saved.guess}, BLIM_RATES, len(saved.structure.items)
    )
    return blim.Model(
        _restore(saved.structure), slip=slip, guess=guess, probability=saved.probability
    )


_BLIM_RESULTS = ("log_likelihood", "g2", "x2", "iterations", "stop_reason", "starts_agreeing")


@_store.register
def _store_blim_fit(fit: blim.Fit) -> schema.BlimFit:
    patterns, counts, weights = fit.booklets.patterns, fit.booklets.counts, fit.responses.weights
    if weights is not None:
        patterns, counts = fit.responses.answers, fit.responses.counts
    return schema.BlimFit(
        model=_store_blim_model(fit),
        rules=_store_rules(fit.setup.rules, fit.setup.search, fit.setup.options),
        method=fit.setup.method,  # type: ignore[arg-type]
        solver=fit.setup.solver,  # type: ignore[arg-type]
        patterns=to_strings(patterns).tolist(),
        counts=counts.tolist(),
        weights=None if weights is None else weights.tolist(),
        notes=list(fit.responses.notes),
        dropped=fit.responses.dropped,
        evidence=_named(BLIM_RATES, fit.evidence),
        **{name: getattr(fit, name) for name in _BLIM_RESULTS},
    )


@_restore.register
def _restore_blim_fit(saved: schema.BlimFit) -> blim.Fit:
    model = _restore_blim_model(saved.model)
    items = model.structure.items
    _require(
        len(saved.patterns)
        == len(saved.counts)
        == len(saved.counts if saved.weights is None else saved.weights),
        "each pattern needs its count",
    )
    answers = from_strings(saved.patterns, len(items))
    responses = Responses(
        answers,
        np.array(saved.counts),
        items,
        model.structure.named,
        None,
        tuple(saved.notes),
        tuple(saved.dropped.items()),
        None if saved.weights is None else np.array(saved.weights),
    )
    _require(responses.students, "the fit has no students")
    setup = BlimSetup(
        *_restore_rules(saved.rules, BLIM_RATES, items),
        saved.method,
        saved.solver,
        tuple(saved.rules.options),
    )
    evidence = _rows(saved.evidence, BLIM_RATES, len(items))
    return blim.Fit(
        model.structure,
        model.point,
        responses,
        setup,
        evidence,
        **{name: getattr(saved, name) for name in _BLIM_RESULTS},
    )


@_store.register
def _store_adaptive_test(test: blim.AdaptiveTest) -> schema.AdaptiveTest:
    answers = list(zip(_labels(test.answers), test.answers.values(), strict=True))
    return schema.AdaptiveTest(
        model=_store(test.model),
        confidence=test.confidence,
        max_items=test.max_items,
        answers=answers,
    )


@_restore.register
def _restore_adaptive_test(saved: schema.AdaptiveTest) -> blim.AdaptiveTest:
    return blim.AdaptiveTest(
        _restore(saved.model),
        confidence=saved.confidence,
        max_items=saved.max_items,
        answers=saved.answers,
    )


def _names(part: Part) -> list[str]:
    return [RATES[rate] for rate in part.rates]


@_store.register
def _store_bkt_model(model: bkt.Model) -> schema.BktModel:
    skills, values, fallback, variants = model.rates
    stored = {
        f"by_{part.keyword}": variant
        and schema.Variant(
            column=variant.classes.column,
            skills=variant.classes.skills.tolist(),
            classes=_labels(variant.classes.labels),
            rates=_named(_names(part), variant.values.T),
        )
        for part, variant in zip(PARTS, variants, strict=True)
    }
    return schema.BktModel(
        skills=_labels(skills),
        rates=_named(RATES, values.T),
        fallback=_named(RATES, fallback),
        notes=() if isinstance(model, bkt.Fit) else model.notes,
        **stored,
    )


def _restore_variant(saved: schema.Variant | None, part: Part, skills: int) -> Variant | None:
    if saved is None:
        return None
    _require(
        len(saved.skills) == len(saved.classes) > 0 and max(saved.skills) < skills,
        "each class needs its skill",
    )
    require_distinct(
        (f"{skill} / {label}" for skill, label in zip(saved.skills, saved.classes, strict=True)),
        "class",
        "the model",
    )
    classes = Classes(saved.column, np.array(saved.skills), np.array(saved.classes, object))
    return Variant(classes, _rows(saved.rates, _names(part), len(saved.skills)).T)


@_restore.register
def _restore_bkt_model(saved: schema.BktModel) -> bkt.Model:
    count = limits.whole("the number of skills", len(saved.skills), 1, limits.MOST["skills"])
    _require(
        len(set(map(str, saved.skills))) == count and "" not in saved.skills, "a skill is repeated"
    )
    variants = tuple(
        _restore_variant(getattr(saved, f"by_{part.keyword}"), part, count) for part in PARTS
    )
    return bkt.Model.of_rates(
        Rates(
            index_of(saved.skills),
            _rows(saved.rates, RATES, count).T,
            _rows(saved.fallback, RATES),
            variants,
        ),
        saved.notes,
    )


@_store.register
def _store_bkt_fit(fit: bkt.Fit) -> schema.BktFit:
    rules, search, strengths, are_learned, options = fit.setup
    return schema.BktFit(
        model=_store_bkt_model(fit),
        rules=_store_rules(rules, search, options),
        priors_are_learned=are_learned,
        shrinkage=_named(rules.rates, strengths),
        log_likelihood=fit.log_likelihood,
        class_evidence={
            name: trials
            for part, cells in zip(PARTS, fit.class_evidence, strict=True)
            if cells is not None
            for name, trials in _named(_names(part), cells.T).items()
        },
        evidence=_named(rules.rates, fit.evidence),
        sizes=fit.sizes.tolist(),
        climbs=[(int(iterations), not stop, gap) for iterations, stop, gap in fit.climbs.tolist()],
        notes=list(fit.notes),
        checks=fit.checks
        and schema.Checks(
            **{name: values.tolist() for name, values in fit.checks._asdict().items()}
        ),
        scored=None if fit.scored == (fit.log_likelihood, fit.sizes[:, 1].sum()) else fit.scored,
    )


@_restore.register
def _restore_bkt_fit(saved: schema.BktFit) -> bkt.Fit:
    rates, skills = _restore_bkt_model(saved.model).rates, saved.model.skills
    names = RATES if "forget" in saved.rules.table else RATES[:-1]
    _require(
        len(saved.sizes) == len(saved.climbs) == len(skills),
        "each skill needs its sizes and its climb",
    )
    rules, search = _restore_rules(saved.rules, names, skills)
    checks = Checks(*map(np.array, msgspec.structs.astuple(saved.checks))) if saved.checks else None
    _require(
        all(len(values) == len(skills) for values in checks or ()), "each skill needs its checks"
    )
    return bkt.Fit(
        rates,
        tuple(saved.notes),
        BktSetup(
            rules,
            search,
            _rows(saved.shrinkage, names),
            saved.priors_are_learned,
            tuple(saved.rules.options),
        ),
        saved.log_likelihood,
        class_evidence=tuple(
            _rows(
                {name: saved.class_evidence.get(name, ()) for name in _names(part)},
                _names(part),
                len(variant.values),
            ).T
            if variant
            else None
            for part, variant in zip(PARTS, rates.variants, strict=True)
        ),
        evidence=_rows(saved.evidence, names, len(skills)),
        sizes=np.array(saved.sizes),
        climbs=np.array(
            [(iterations, not converged, gap) for iterations, converged, gap in saved.climbs]
        ),
        checks=checks,
        scored=saved.scored or (saved.log_likelihood, sum(size[1] for size in saved.sizes)),
    )


@_store.register
def _store_tracker(tracker: bkt.Tracker) -> schema.Tracker:
    return schema.Tracker(model=_store(tracker.model), beliefs=tracker._entries())


@_restore.register
def _restore_tracker(saved: schema.Tracker) -> bkt.Tracker:
    _require(
        all(abs(known + unknown - 1) < 1e-6 for _, _, known, unknown, _ in saved.beliefs),
        "a belief's two chances must sum to 1",
    )
    return bkt.Tracker(_restore(saved.model), saved.beliefs)
