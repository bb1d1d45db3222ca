"""Keeps to `max_crosses`. A cross takes no slot if a larger one has all its fields."""

from collections.abc import Iterable

from skdisc._additive.rows.fields import Views
from skdisc._additive.terms.term import Term

Cross = tuple[int, ...]


class Slots:
    def __init__(self, views: Views, max_crosses: float, crosses: Iterable[Cross]) -> None:
        self.views, self.max_crosses = views, max_crosses
        self.filled: set[Cross] = set()
        self.hosts: dict[Cross, Cross] = {}  # the larger cross that each could be part of
        for cross in crosses:
            self.take(cross)

    def _parts(self, cross: Cross) -> list[Cross]:
        """Without one field, which has to leave a term as it is if all its values are merged."""
        return [
            cross[:at] + cross[at + 1 :]
            for at, place in enumerate(cross)
            if len(cross) > 2 and self.views.fields[place].whole_view >= 0
        ]

    def holds(self, cross: Cross) -> bool:
        return cross in self.filled or cross in self.hosts

    def has_room(self, cross: Cross) -> bool:
        if len(self.filled) < self.max_crosses or len(cross) == 1 or self.holds(cross):
            return True
        return not self.filled.isdisjoint(self._parts(cross))

    def take(self, cross: Cross) -> None:
        if cross not in self.hosts:
            self.filled.add(cross)
        for part in self._parts(cross):
            self.filled.discard(part)
            self.hosts.setdefault(part, cross)

    def merge(self, terms: list[Term]) -> None:
        """Move the terms of the weakest crosses into larger ones, until few enough are left."""
        crosses: dict[Cross, list[Term]] = {}
        for term in terms:
            if len(term.views) > 1:
                crosses.setdefault(self.views.cross_of(term.views), []).append(term)
        guests = crosses.keys() - self.filled
        for cross in sorted(guests, key=lambda c: (len(c), sum(t.gain for t in crosses[c]), c)):
            if len(crosses) <= self.max_crosses:
                return
            (added,) = set(self.hosts[cross]) - set(cross)
            for term in crosses[cross]:
                term.views = tuple(sorted((*term.views, self.views.fields[added].whole_view)))
            crosses[self.hosts[cross]] += crosses.pop(cross)
