"""A plan as one SELECT: its scores, their link, and the names of its columns."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sqlglot import ErrorLevel, exp

from skdisc.export._fields import Choices, Code, Input, refusal
from skdisc.export._plan import Head, Plan
from skdisc.export._sql.engines import Engine, find_engine
from skdisc.export._sql.fields import Fields, check_text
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
    text,
)
from skdisc.export._sql.tables import Tables

_LARGEST_EXPONENT = 700  # PostgreSQL raises an error where exp underflows


def write_query(plan: Plan, table: list[str], dialect: str, keep: list[str]) -> str:
    engine = find_engine(dialect)
    offset = [] if plan.head.offset is None else [plan.head.offset]
    _check_names(dict.fromkeys([*(f.input.name for f in plan.fields), *keep, *offset]), engine)
    for part in table:
        _check_length(part, engine, "table name", "Pass another name, such as a view's.")
    stages = Stages(engine)
    outputs = [(column, stages.define(raw(column))) for column in keep]
    predictions = _predictions(plan.head, _scores(plan, Fields(stages)), stages)
    for column, _ in predictions:
        _check_length(column, engine, "output column", "Shorten that class in y, and fit again.")
    outputs += predictions
    _check_names([column for column, _ in outputs], engine)
    query = stages.select(outputs, table)
    # Nodes are shared within the tree, and some dialects rewrite it, so sqlglot must copy it.
    return query.sql(dialect, copy=not engine.orders_text, unsupported_level=ErrorLevel.RAISE)


def _check_length(name: str, engine: Engine, what: str, fix: str) -> None:
    """PostgreSQL would silently cut a long name short, and might then read another column."""
    size = len(check_text(name, name).encode())
    if not 0 < size <= engine.longest_name:
        problem = f"has {size} bytes, but this dialect allows {engine.longest_name}"
        raise ValueError(f"The {what} {name!r} {problem if size else 'is empty'}. {fix}")


def _check_names(names: Iterable[str], engine: Engine) -> None:
    seen: dict[str, str] = {}
    for name in names:
        _check_length(name, engine, "column name", "Rename it.")
        key = name.lower() if engine.folds_case else name
        if key in seen:
            reason = f"the query could not tell it from another column, {seen[key]!r}"
            raise refusal(name, reason, "Rename one of them.")
        seen[key] = name


def _scores(plan: Plan, fields: Fields) -> list[Node]:
    tables = Tables(fields)
    terms = [[cast(real(value), "double") for value in plan.intercept]]
    terms += [tables.terms(table) for table in plan.tables]
    for field in plan.fields:  # even without weights, these may refuse a row
        if isinstance(field, Code) and isinstance(field.rule, Choices) and field.rule.strict:
            fields.position(field)
    if plan.head.offset is not None:
        offset = fields.double(Input(plan.head.offset, "numbers"))
        fields.unless_finite(offset)
        terms.append([offset])
    scores = [combine(exp.Add, own) for own in zip(*terms, strict=True)]
    if fields.faults:
        is_sound = apply(exp.EQ, fields.define(combine(exp.Add, fields.faults)), integer(0))
        scores = [case([(is_sound, score)], exp.Null()) for score in scores]
    return list(map(fields.define, scores))


def _exp(node: Node) -> Node:
    return case([(apply(exp.LT, node, real(-_LARGEST_EXPONENT)), real(0))], exp.Exp(this=node))


def _sigmoid(score: Node) -> Node:
    odds = apply(exp.Add, real(1), _exp(exp.Neg(this=exp.Paren(this=score))))
    vanishes = apply(exp.LT, score, real(-_LARGEST_EXPONENT))
    return case([(vanishes, real(0))], apply(exp.Div, real(1), odds))


def _predictions(head: Head, scores: list[Node], stages: Stages) -> list[tuple[str, Node]]:
    first = scores[0]
    if head.classes is None:
        links = {"identity": lambda score: score, "exp": _exp, "sigmoid": _sigmoid}
        return [("prediction", links[head.link](first))]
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
        return text(check_text(value, "prediction"))
    reason = f"the class {value!r} is neither a number nor text"
    raise refusal("prediction", reason, "Convert y to text, and fit again.")
