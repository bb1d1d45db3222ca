"""The layers."""

import copy
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
def _description(cls: type[T]) -> type[T]:
    """Compared by identity, which is what makes a layer shared."""
    return dataclass(frozen=True, eq=False, repr=False)(cls)


@_description
class Layer:
    """The base of every layer."""

    name: str | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        for key, value in list(vars(self).items()):
            if key == "parents":
                value = tuple(value) if isinstance(value, list | tuple) else (value,)
            elif not callable(value):
                value = copy.deepcopy(value)  # the caller's later changes must not reach it
            object.__setattr__(self, key, value)

    def __repr__(self) -> str:
        shown = []
        for item in sorted(fields(self), key=lambda item: item.name == "name"):
            value = getattr(self, item.name)
            if item.name == "parents":
                text = repr(value[0] if len(value) == 1 else list(value))
                shown.append(text if len(text) < 1000 else "...")
            elif type(value) is not type(item.default) or value != item.default:
                shown.append(f"{item.name}={value!r}")
        return f"{type(self).__name__}({', '.join(shown)})"


@_description
class Data(Layer):
    _: KW_ONLY
    columns: Any = None
    fields: Any = None


@_description
class Child(Layer):
    parents: Any


@_description
class SparseData(Data):
    """All or some columns of X, as sparse rows. They keep the order that they have in X.

    Parameters
    ----------
    columns : list, slice or mask, optional
        The columns to read, by position or, if X is a frame, by name. By default, all of them.
    fields : list of str or int, optional
        The fields to read, by name or by number, instead of `columns`.
    name : str, optional
        A name by which to read the layer after `fit`. Errors quote it too.

    Examples
    --------
    >>> from skdisc import nn
    >>> nn.SparseData(fields=["price"])
    SparseData(fields=['price'])
    """


@_description
class DenseData(Data):
    """All or some columns of X, as dense rows. They keep the order that they have in X.

    Parameters
    ----------
    columns : list, slice or mask, optional
        The columns to read, by position or, if X is a frame, by name. By default, all of them.
    fields : list of str or int, optional
        The fields to read, by name or by number, instead of `columns`.
    name : str, optional
        A name by which to read the layer after `fit`. Errors quote it too.

    Examples
    --------
    >>> from skdisc import nn
    >>> nn.DenseData(fields=["price"])
    DenseData(fields=['price'])
    """


@_description
class Linear(Child):
    """A weighted sum of the parents' columns for each unit.

    Parameters
    ----------
    parents : layer or list of layers
        Sparse, dense or both; they are concatenated.
    width : int, optional
        The number of units. Leave it out for the last layer, whose width follows from y.
    intercept : bool, default=True
        Whether each unit has an intercept.
    alpha : float, array of shape (n_inputs,) or "auto", optional
        This layer's own penalty, instead of the estimator's.
    l1_ratio : float, optional
        The share of this layer's penalty that is L1, instead of the estimator's.
    positive : bool, default=False
        Whether to keep the weights at or above zero.
    prior_coef : array of shape (n_inputs, width), optional
        The weights that the L2 penalty pulls toward, instead of zero. With one unit it may be 1-D.
    optimizer, learning_rate : optional
        Settings for this layer alone, instead of the estimator's.
    name : str, optional
        A name by which to read the layer after `fit`. Errors quote it too.

    Examples
    --------
    >>> from skdisc import nn
    >>> nn.Linear(nn.SparseData(), 64)
    Linear(SparseData(), width=64)
    """

    width: int | None = None
    _: KW_ONLY
    intercept: bool = True
    alpha: Any = None
    l1_ratio: float | None = None
    positive: bool = False
    prior_coef: Any = None
    optimizer: str | None = None
    learning_rate: float | str | None = None


@_description
class SparseLookup(Child):
    """Learn a vector (an embedding) for each column, and pool those of each row.

    A row's columns are the ids to look up, and its values are their weights. A row without entries
    gives zeros. Without `weight_init`, an id not seen in training has a vector of zeros.

    Parameters
    ----------
    parents : layer or list of layers
        Sparse layers; they are concatenated.
    inner_shape : int or tuple of int, default=16
        The shape of one id's entry in the table. The layer's output is flattened.
    reducer : {"sum", "mean", "max", "logsumexp", "logmeanexp"}, default="sum"
        How the vectors are pooled, as in `skdisc.segment_reduce`.
    per_field : bool, default=False
        Whether to pool each field separately, and concatenate the results in the fields' order.
    weight_init : array-like or callable, optional
        The table to start from, whose shape then replaces `inner_shape`. Or a function that makes
        it, given its shape and a NumPy generator.
    optimizer, learning_rate : optional
        Settings for this layer alone, instead of the estimator's.
    name : str, optional
        A name by which to read the layer after `fit`. Errors quote it too.

    Examples
    --------
    >>> from skdisc import nn
    >>> nn.SparseLookup(nn.SparseData(), 8, "mean")
    SparseLookup(SparseData(), inner_shape=8, reducer='mean')
    """

    inner_shape: Any = 16
    reducer: str = "sum"
    _: KW_ONLY
    per_field: bool = False
    weight_init: Any = None
    optimizer: str | None = None
    learning_rate: float | str | None = None


@_description
class SparseKernelExpander(Child):
    """Crosses of the parents' fields, made row by row and never stored.

    Parameters
    ----------
    parents : layer or list of layers
        Sparse layers; they are concatenated.
    crosses : str, list of tuples of str, or None, default="pairs"
        The crosses, as in `skdisc.SparseKernelExpander`.
    fields : "columns", array-like of int, or mapping, optional
        Which of the parents' columns form each field. By default, the parents' own fields.
    out_bits : int, default=20
        The crosses together get at most ``2**out_bits`` columns, beyond which they are hashed.
    combine : {"mix", "xor"}, default="mix"
        How a combination finds its column, as in `skdisc.SparseKernelExpander`.
    keep_inputs : bool, default=True
        Whether the output also holds the parents' entries.
    name : str, optional
        A name by which to read the layer after `fit`. Errors quote it too.

    Examples
    --------
    >>> from skdisc import nn
    >>> nn.SparseKernelExpander(nn.SparseData(), "age^job")
    SparseKernelExpander(SparseData(), crosses='age^job')
    """

    crosses: Any = "pairs"
    _: KW_ONLY
    fields: Any = None
    out_bits: int = 20
    combine: str = "mix"
    keep_inputs: bool = True


@_description
class DropOut(Child):
    """In training, drop values at random and scale the others by 1 / (1 - rate).

    Parameters
    ----------
    parents : layer or list of layers
        All sparse or all dense; they are concatenated.
    rate : float, default=0.5
        The chance that a value is dropped, below 1.
    name : str, optional
        A name by which to read the layer after `fit`. Errors quote it too.

    Examples
    --------
    >>> from skdisc import nn
    >>> nn.DropOut(nn.SparseData(), 0.1)
    DropOut(SparseData(), rate=0.1)
    """

    rate: float = 0.5


@_description
class Dot(Child):
    """The inner product of two layers, for matrix factorisation and two-tower models.

    Parameters
    ----------
    parents : list of two layers
        Dense, and of one width.
    name : str, optional
        A name by which to read the layer after `fit`. Errors quote it too.

    Examples
    --------
    >>> from skdisc import nn
    >>> nn.Dot([nn.DenseData(columns=[0]), nn.DenseData(columns=[1])])
    Dot([DenseData(columns=[0]), DenseData(columns=[1])])
    """


@_description
class FactorizationMachine(Child):
    """The sum of x[i] * x[j] * (v[i] @ v[j]) over all pairs of a row's entries (Rendle, 2010).

    It gives one number, and has no linear part. ``Linear([data, machine])`` adds one.

    Parameters
    ----------
    parents : layer or list of layers
        Sparse layers, for whose columns it learns its own table of vectors v. Or one `SparseLookup`
        with ``per_field=True``, whose table it then shares. It then sums over the pairs of fields.
    n_factors : int, default=8
        The length of a column's vector. With a shared table, the lookup sets it.
    alpha : float, array of shape (n_inputs,) or "auto", optional
        The table's own penalty, instead of the estimator's.
    optimizer, learning_rate : optional
        Settings for this layer alone. For a shared table, give them to its lookup instead.
    name : str, optional
        A name by which to read the layer after `fit`. Errors quote it too.

    Examples
    --------
    >>> from skdisc import nn
    >>> nn.FactorizationMachine(nn.SparseData(), 4)
    FactorizationMachine(SparseData(), n_factors=4)
    """

    n_factors: int = 8
    _: KW_ONLY
    alpha: Any = None
    optimizer: str | None = None
    learning_rate: float | str | None = None


@_description
class LinearWithPairs(FactorizationMachine):
    """The whole model of the SparseFM estimators, in which the pairs' sum has no weight."""


@_description
class ReLU(Child):
    """The activation max(x, 0).

    Parameters
    ----------
    parents : layer or list of layers
        Dense layers; they are concatenated.
    name : str, optional
        A name by which to read the layer after `fit`. Errors quote it too.

    Examples
    --------
    >>> from skdisc import nn
    >>> nn.ReLU(nn.DenseData())
    ReLU(DenseData())
    """


@_description
class TanH(Child):
    """The activation tanh(x).

    Parameters
    ----------
    parents : layer or list of layers
        Dense layers; they are concatenated.
    name : str, optional
        A name by which to read the layer after `fit`. Errors quote it too.

    Examples
    --------
    >>> from skdisc import nn
    >>> nn.TanH(nn.DenseData())
    TanH(DenseData())
    """


@_description
class SeLU(Child):
    """The activation λx above zero and λα(exp(x) - 1) below: α = 1.67326, λ = 1.05070.

    Parameters
    ----------
    parents : layer or list of layers
        Dense layers; they are concatenated.
    name : str, optional
        A name by which to read the layer after `fit`. Errors quote it too.

    Examples
    --------
    >>> from skdisc import nn
    >>> nn.SeLU(nn.DenseData())
    SeLU(DenseData())
    """


@_description
class SiLU(Child):
    """The activation x / (1 + exp(-x)), a smooth ReLU (Elfwing, Uchibe and Doya, 2018).

    Parameters
    ----------
    parents : layer or list of layers
        Dense layers; they are concatenated.
    name : str, optional
        A name by which to read the layer after `fit`. Errors quote it too.

    Examples
    --------
    >>> from skdisc import nn
    >>> nn.SiLU(nn.DenseData())
    SiLU(DenseData())
    """
