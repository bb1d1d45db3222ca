"""Builds ONNX nodes from arithmetic on tensors, and runs them over a batch in chunks of rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

ML_DOMAIN = "ai.onnx.ml"

# Of a chunk's largest tensor. More pays for each node less often, and falls out of the cache.
_VALUES_PER_CHUNK = 1 << 17
_MIN_ROWS, _MAX_ROWS = 8, 4096
_MAX_BYTES = 2**31 - 2**26  # of constants; a protocol buffer holds 2 GB, nodes included


def element_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value of a graph. The other operand may be an array or a number, which takes its dtype."""

    graph: "Graph"
    name: str
    dtype: np.dtype

    def op(self, kind: str, *others: Any, dtype: Any = None, **attributes: Any) -> "Tensor":
        return self.graph.add(kind, [self, *others], dtype or self.dtype, **attributes)

    def pair(self, kind: str, other: Any, dtype: Any = None, **attributes: Any) -> "Tensor":
        other = self.graph.operand(other, self.dtype)
        if self.dtype == np.uint64 and kind in ("Add", "Mul", "Equal"):
            # onnxruntime has these for uint64 only from 1.21. In int64 they give the same bits.
            signed = self.cast(np.int64).op(kind, other.cast(np.int64), dtype=dtype)
            return signed.cast(dtype or np.uint64)
        return self.op(kind, other, dtype=dtype, **attributes)

    def __add__(self, other: Any) -> "Tensor":
        return self.pair("Add", other)

    def __sub__(self, other: Any) -> "Tensor":
        return self.pair("Sub", other)

    def __mul__(self, other: Any) -> "Tensor":
        return self.pair("Mul", other)

    def __truediv__(self, other: Any) -> "Tensor":
        """Integers are rounded towards zero."""
        return self.pair("Div", other)

    def __mod__(self, other: Any) -> "Tensor":
        return self.pair("Mod", other)

    def __matmul__(self, other: Any) -> "Tensor":
        return self.pair("MatMul", other)

    def __xor__(self, other: Any) -> "Tensor":
        return self.pair("BitwiseXor", other)

    def __rshift__(self, bits: int) -> "Tensor":
        return self.pair("BitShift", bits, direction="RIGHT")

    def __and__(self, other: Any) -> "Tensor":
        return self.pair("And", other)

    def __or__(self, other: Any) -> "Tensor":
        return self.pair("Or", other)

    def __invert__(self) -> "Tensor":
        return self.op("Not")

    def __neg__(self) -> "Tensor":
        return self.op("Neg")

    def __abs__(self) -> "Tensor":
        return self.op("Abs")

    def __lt__(self, other: Any) -> "Tensor":
        return self.pair("Less", other, bool)

    def __gt__(self, other: Any) -> "Tensor":
        return self.pair("Greater", other, bool)

    def __ge__(self, other: Any) -> "Tensor":
        return self.pair("GreaterOrEqual", other, bool)

    def equals(self, other: Any) -> "Tensor":
        return self.pair("Equal", other, bool)

    def is_nan(self) -> "Tensor":
        return self.op("IsNaN", dtype=bool)

    def is_finite(self) -> "Tensor":
        return abs(self) < np.inf

    def where(self, kept: "Tensor", otherwise: Any) -> "Tensor":
        other = self.graph.operand(otherwise, self.dtype)
        return self.graph.add("Where", [kept, self, other], self.dtype)

    def clip(self, low: Any, high: Any) -> "Tensor":
        return self.pair("Max", low).pair("Min", high)

    def cast(self, dtype: Any) -> "Tensor":
        return self if self.dtype == dtype else self.op("Cast", dtype=dtype, to=element_type(dtype))

    def take(self, indices: Any, axis: int = 0) -> "Tensor":
        return self.op("Gather", self.graph.operand(indices, np.int64), axis=axis)

    def reshape(self, *shape: int) -> "Tensor":
        return self.op("Reshape", np.array(shape))

    def with_axis(self, axis: int) -> "Tensor":
        return self.op("Unsqueeze", np.array([axis]))

    def transpose(self, *axes: int) -> "Tensor":
        return self.op("Transpose", perm=axes or (1, 0))

    def sum(self, axis: int, keep: bool = False) -> "Tensor":
        return self.op("ReduceSum", np.array([axis]), keepdims=int(keep))

    def max(self, axis: int, keep: bool = False) -> "Tensor":
        return self.op("ReduceMax", np.array([axis]), keepdims=int(keep))

    def look_up(self, keys: Sequence[Any], values: Sequence[int], default: int) -> "Tensor":
        """Through a hash table, whose keys are int64 or bytes."""
        if not keys:  # an attribute cannot be empty
            keys, values = [b"" if self.dtype == object else 0], [default]
        listed = {"keys_strings" if self.dtype == object else "keys_int64s": keys}
        settings: dict[str, Any] = {"values_int64s": values, "default_int64": default, **listed}
        return self.graph.add("LabelEncoder", [self], np.int64, domain=ML_DOMAIN, **settings)


def concatenate(tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    first, *others = tensors
    return first.op("Concat", *others, axis=axis) if others else first


def upright(values: Any, dtype: Any = None) -> np.ndarray:
    """One value for each line of a (lines, rows) tensor."""
    return np.array(values, dtype).reshape(-1, 1)


class Graph:
    """Nodes in the order in which they run, and their constants."""

    def __init__(self, names: Iterator[str]) -> None:
        self.names = names
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._n_bytes = 0
        self._scalars: dict[tuple[str, bytes], Tensor] = {}

    @classmethod
    def beside(cls, taken: Iterable[str]) -> "Graph":
        """One whose own names differ from these."""
        prefix = "_" * (1 + max((len(n) - len(n.lstrip("_")) for n in taken), default=0))
        return cls(f"{prefix}{number}" for number in count())

    def add(
        self, kind: str, inputs: Sequence[Any], dtype: Any, output: str = "", **attributes: Any
    ) -> Tensor:
        names = [self.operand(each).name for each in inputs]
        output = output or next(self.names)
        attributes.setdefault("name", output)  # onnxruntime 1.20 cannot fuse nodes that have none
        self.nodes.append(helper.make_node(kind, names, [output], **attributes))
        return Tensor(self, output, np.dtype(dtype))

    def operand(self, value: Any, dtype: Any = None) -> Tensor:
        return value if isinstance(value, Tensor) else self.constant(np.asarray(value, dtype))

    def constant(self, array: np.ndarray) -> Tensor:
        key = array.dtype.str, array.tobytes() if array.ndim == 0 else b""
        if key in self._scalars:
            return self._scalars[key]
        self._n_bytes += array.nbytes
        if self._n_bytes > _MAX_BYTES:
            raise ValueError(
                "The model's weights exceed the 2 GB that an ONNX file holds. Use fewer hashed "
                "columns or narrower layers."
            )
        tensor = Tensor(self, next(self.names), array.dtype)
        self.constants.append(numpy_helper.from_array(array, tensor.name))
        if array.ndim == 0:
            self._scalars[key] = tensor
        return tensor


class Chunk(Graph):
    """The body of a loop over a batch's rows, so that a long batch needs little memory.

    Its tensors have a column for each row of the chunk, unless they are said to be by row.
    """

    def __init__(self, outer: Graph) -> None:
        super().__init__(outer.names)
        self.outer = outer
        self._n_rows, self._size = (Tensor(outer, next(self.names), np.dtype("i8")) for _ in "ab")
        self._turn = Tensor(self, next(self.names), np.dtype(np.int64))
        self._start = (self._turn * self._size).pair("Min", self._inside(self._n_rows) - self._size)
        self._stop = self._start + self._size
        self._checks: list[Tensor] = []
        self._values_per_row = 1

    def _inside(self, tensor: Tensor) -> Tensor:
        return Tensor(self, tensor.name, tensor.dtype)

    def read(self, columns: Sequence[Tensor]) -> Tensor:
        """A line for each of the outer graph's (rows, 1) tensors."""
        self.will_hold(len(columns))
        whole = self._inside(concatenate(columns, axis=1))
        uneven = ~whole.op("Shape", dtype=np.int64, end=1).equals(self._n_rows)
        self.fail_if(uneven, "The inputs have different numbers of rows")
        return whole.op("Slice", self._start, self._stop).transpose()

    def repeated(self, values: Any, dtype: Any) -> Tensor:
        """A line for each value, which every row has."""
        return self.constant(upright(values, dtype)).op("Expand", self._size)

    def operand(self, value: Any, dtype: Any = None) -> Tensor:
        # onnxruntime drops arithmetic with a lone number that is 0 once rounded to float32.
        is_lone = isinstance(value, np.ndarray) and value.shape == (1, 1)
        if is_lone and 0 < abs(float(value[0, 0])) < 1e-37:
            return self.repeated(value, dtype)
        return super().operand(value, dtype)

    def will_hold(self, values_per_row: int) -> None:
        self._values_per_row = max(self._values_per_row, values_per_row)

    def fail_if(self, bad: Tensor, message: str) -> None:
        """ONNX has no assertion, but an index out of range stops a run with its node's name."""
        n_bad = bad.cast(np.int64).op("ReduceSum", keepdims=0)
        name = f"{message} (check {len(self._checks) + 1})"
        self._checks.append(self.add("Gather", [np.zeros(1), n_bad], np.float64, name=name))

    def run(self, first_input: Tensor, by_row: Tensor, width: int) -> Tensor:
        """Close the loop, and give the outer graph the result for all rows.

        The chunks have one size, so the last one overlaps the one before it.
        """
        if self._checks:  # which would be pruned if nothing used them
            by_row = by_row + self.add("Sum", self._checks, np.float64)
        outer = self.outer
        most = min(max(_VALUES_PER_CHUNK // self._values_per_row, _MIN_ROWS), _MAX_ROWS)
        n_rows = outer.add("Shape", [first_input], np.int64, self._n_rows.name, start=0, end=1)
        n_turns = ((n_rows + (most - 1)) / most).pair("Max", 1)
        size = outer.add("Div", [n_rows + n_turns - 1, n_turns], np.int64, self._size.name)
        going = Tensor(self, next(self.names), np.dtype(bool))
        inputs = [describe(self._turn, []), describe(going, [])]
        outputs = [describe(going.op("Identity"), []), describe(by_row, [None, width])]
        body = helper.make_graph(self.nodes, "chunk", inputs, outputs, self.constants)
        turns = n_turns.op("Squeeze")
        joined = outer.add("Loop", [turns, True], by_row.dtype, body=body).reshape(-1, width)
        last = (n_turns - 1) * size
        before = joined.op("Slice", np.array([0]), last)
        rest = joined.op("Slice", last + n_turns * size - n_rows, n_turns * size)
        return concatenate([before, rest])


def describe(tensor: Tensor, shape: Sequence[Any], text: str = "") -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(tensor.name, element_type(tensor.dtype), shape, text)
