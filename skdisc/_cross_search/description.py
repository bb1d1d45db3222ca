"""Describes the terms that a search chose."""

import numpy as np

from skdisc._core.descriptions.blocks import Copied, Resolution, Term
from skdisc._core.descriptions.description import Description
from skdisc._core.layout import START, Layout
from skdisc._cross_search.term_table import FIRST_COLUMN, FIRST_KEY, TermTable


def describe(table: TermTable, layout: Layout, crosses: list[tuple[str, ...]]) -> Description:
    """The last fields of `layout` are the `crosses`, and the others the input's."""
    state, n_kept = table.state, len(layout.names) - len(crosses)
    runs = layout.runs[layout.runs[:, START] < table.n_columns]
    inputs = Layout(table.n_columns, runs, layout.n_numbered, layout.names[:n_kept])
    copied = Copied(range(table.n_columns), starts=state["runs"][:, 0], scales=state["run_scales"])
    terms = [_term(table, number, inputs) for number in range(len(table.widths))]
    named = dict(zip(layout.names[n_kept:], crosses, strict=True))
    return Description(layout, blocks=(copied, *terms), inputs=inputs, crosses=named)


def _term(table: TermTable, number: int, inputs: Layout) -> Term:
    members = []
    for source, size, merged in table.members(number).tolist():
        field, groups = int(table.state["fields"][source]), None
        if merged >= 0:
            groups = table.state["merges"][merged : merged + np.diff(inputs.spans(field)).sum()]
        members.append(Resolution(field, size, groups, float(table.state["centres"][source])))
    keys = None
    if table.listed[number]:
        first, last = table.key_starts[number : number + 2]
        keys = table.keys[first:last] - table.terms[number, FIRST_KEY]
    columns = range(*table.terms[number : number + 2, FIRST_COLUMN].tolist())
    return Term(columns, number, tuple(members), keys, float(table.state["term_scales"][number]))
