"""Marks the query ids of an svmlight file, which come where a fit expects weights."""

from typing import Any

import numpy as np


class QueryIds(np.ndarray):
    """Slices and copies keep the mark. What is computed from the ids is a plain array."""

    def __array_wrap__(
        self, array: np.ndarray, context: Any = None, return_scalar: bool = False
    ) -> Any:
        plain = array.view(np.ndarray)
        return plain[()] if return_scalar else plain


def refuse_query_ids(name: str, values: Any) -> None:
    if isinstance(values, QueryIds):
        raise ValueError(
            f"{name} holds the query ids of an svmlight file, which are not weights. Read the file "
            "with query_id=False, or leave the ids out. In fit, they can serve as groups."
        )
