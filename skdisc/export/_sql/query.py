"""A formula as one SELECT: its scores, their link, and the names of its columns."""

import math
import re
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
from sqlglot import exp

from skdisc.export._fields import Choices, Code, Input, refusal
from skdisc.export._formula import Formula, Head
from skdisc.export._sql.engines import Engine, find_engine
from skdisc.export._sql.fields import MAX_SIZE, Fields, check_text
from skdisc.export._sql.stages import Stages, raw
from skdisc.export._sql.syntax import (
    Node,
    apply,
    balanced,
    call,
    case,
    cast,
    combine,
    integer,
    is_null,
    real,
)
from skdisc.export._sql.tables import GridTerms

# Outside this range, some engines abort the whole query in EXP.
_MIN_EXPONENT, _MAX_EXPONENT = -700, math.log(sys.float_info.max)


def write_query(
    formula: Formula, table: list[str], dialect: str, keep: list[str], max_bytes: int | None
) -> str:
    engine = find_engine(dialect)
    others = [name for name in (formula.head.offset, formula.head.exposure) if name is not None]
    columns = dict.fromkeys([*(f.input.name for f in formula.fields), *keep, *others])
    _check_names(columns, engine)
    for part in table:
        _check_name(part, engine, "table name", "Pass another name, such as a view's.")
    stages = Stages(engine, [*columns, *table])
    outputs = [(column, stages.define(raw(column))) for column in keep]
    predictions = _predictions(formula.head, _scores(formula, Fields(stages)), stages)
    for column, _ in predictions:
        _check_name(column, engine, "output column", "Rename that class in y, and fit again.")
    outputs += predictions
    _check_names([column for column, _ in outputs], engine)
    query = engine.write(stages.select(outputs, table))
    size, limit = len(query.encode()), engine.max_bytes if max_bytes is None else max_bytes
    if size > limit:
        raise ValueError(
            f"The query has {size:,} bytes, but the limit for {dialect!r} is {limit:,}. Fit a "
            "model with fewer categories, bins or crosses. If your server takes longer queries, "
            "pass its limit as max_bytes."
        )
    return query


def _check_name(name: str, engine: Engine, what: str, fix: str) -> None:
    """PostgreSQL would silently cut a long name short, and might then read another column."""
    size = len(check_text(name, name).encode())
    if not 0 < size <= engine.max_name_bytes:
        problem = f"has {size} bytes, but this dialect allows {engine.max_name_bytes}"
        raise ValueError(f"The {what} {name!r} {problem if size else 'is empty'}. {fix}")
    if engine.forbidden_in_names and (found := re.search(engine.forbidden_in_names, name)):
        problem = f"has {found[0]!r}, which {engine.dialect!r} does not allow there"
        raise ValueError(f"The {what} {name!r} {problem}. {fix}")


def _check_names(names: Iterable[str], engine: Engine) -> None:
    seen: dict[str, str] = {}
    for name in names:
        _check_name(name, engine, "column name", "Rename it.")
        key = name.lower() if engine.folds_case else name
        if key in seen:
            reason = f"the query could not tell it from another column, {seen[key]!r}"
            raise refusal(name, reason, "Rename one of them.")
        seen[key] = name


def _scores(formula: Formula, fields: Fields) -> list[Node]:
    terms = [[cast(real(value), "double") for value in formula.intercept]]
    terms += GridTerms(fields, formula.fields).terms(formula.grids)
    for field in formula.fields:  # even without weights, these may refuse a row
        if isinstance(field, Code) and isinstance(field.rule, Choices) and field.rule.strict:
            fields.position(field)
    if formula.head.offset is not None:
        offset = fields.double(Input(formula.head.offset, "numbers"))
        fields.unless_within(offset, MAX_SIZE)
        terms.append([offset])
    if formula.head.exposure is not None:
        terms.append([_log_exposure(formula.head.exposure, fields)])
    scores = [combine(exp.Add, own) for own in zip(*terms, strict=True)]
    if fields.faults:
        is_sound = apply(exp.EQ, fields.define(combine(exp.Add, fields.faults)), integer(0))
        scores = [case([(is_sound, score)], exp.Null()) for score in scores]
    return list(map(fields.define, scores))


def _log_exposure(column: str, fields: Fields) -> Node:
    """It joins the score, as a product could overflow. That of 0 outweighs all other terms."""
    exposure = fields.double(Input(column, "numbers"))
    fields.unless_within(exposure, sys.float_info.max)
    fields.fault(apply(exp.LT, exposure, real(0)))
    return case([(apply(exp.GT, exposure, real(0)), exp.Ln(this=exposure))], real(-4 * MAX_SIZE))


def _exp(node: Node) -> Node:
    return case([(apply(exp.LT, node, real(_MIN_EXPONENT)), real(0))], exp.Exp(this=node))


def _sigmoid(score: Node) -> Node:
    odds = apply(exp.Add, real(1), _exp(exp.Neg(this=exp.Paren(this=score))))
    vanishes = apply(exp.LT, score, real(_MIN_EXPONENT))
    return case([(vanishes, real(0))], apply(exp.Div, real(1), odds))


def _mean(score: Node, link: str, engine: Engine) -> Node:
    if link == "exp":
        return case([(apply(exp.GT, score, real(_MAX_EXPONENT)), engine.infinity())], _exp(score))
    return _sigmoid(score) if link == "sigmoid" else score


def _predictions(head: Head, scores: list[Node], stages: Stages) -> list[tuple[str, Node]]:
    first = scores[0]
    if head.classes is None:
        return [("prediction", _mean(first, head.link, stages.engine))]
    classes = [c.item() if isinstance(c, np.generic) else c for c in head.classes.tolist()]
    labels = [_label(value, stages.engine) for value in classes]
    if len(scores) == 1:
        wins = [apply(exp.LTE, first, real(0))]
        probabilities = [_sigmoid(exp.Neg(this=first)), _sigmoid(first)]
    else:
        top = stages.define(balanced(lambda *two: call(stages.engine.greatest, *two), scores))
        wins = [apply(exp.EQ, score, top) for score in scores[:-1]]
        shares = [_exp(apply(exp.Sub, score, top)) for score in scores]
        total = stages.define(combine(exp.Add, shares))
        probabilities = [apply(exp.Div, share, total) for share in shares]
    label = case([(is_null(first), exp.Null()), *zip(wins, labels, strict=False)], labels[-1])
    names = [f"probability_{value}" for value in classes]
    return [("prediction", label), *zip(names, probabilities, strict=True)]


def _label(value: Any, engine: Engine) -> Node:
    if isinstance(value, bool):
        return exp.Boolean(this=value) if engine.has_booleans else integer(int(value))
    if isinstance(value, int):
        return integer(value)
    if isinstance(value, float):
        return engine.exact(value)
    if isinstance(value, str):
        return engine.text(check_text(value, "prediction"))
    reason = f"the class {value!r} is neither a number nor text"
    raise refusal("prediction", reason, "Convert y to text, and fit again.")
