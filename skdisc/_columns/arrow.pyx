"""Opens an Arrow C stream and shows its buffers as NumPy arrays, without needing pyarrow."""

import numpy as np

cimport cython
cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int64_t

cnp.import_array()


# The three structs are fixed by Arrow's C data interface.
cdef struct ArrowSchema:
    const char* format
    const char* name
    const char* metadata
    int64_t flags
    int64_t n_children
    ArrowSchema** children
    ArrowSchema* dictionary
    void (*release)(ArrowSchema*) noexcept
    void* private_data


cdef struct ArrowArray:
    int64_t length
    int64_t null_count
    int64_t offset
    int64_t n_buffers
    int64_t n_children
    const void** buffers
    ArrowArray** children
    ArrowArray* dictionary
    void (*release)(ArrowArray*) noexcept
    void* private_data


cdef struct ArrowArrayStream:
    int (*get_schema)(ArrowArrayStream*, ArrowSchema*) noexcept
    int (*get_next)(ArrowArrayStream*, ArrowArray*) noexcept
    const char* (*get_last_error)(ArrowArrayStream*) noexcept
    void (*release)(ArrowArrayStream*) noexcept
    void* private_data


@cython.auto_pickle(False)
cdef class Array:
    """One chunk of a column, or a part of one that keeps its parent alive."""

    cdef ArrowArray array
    cdef Array parent

    def __dealloc__(self):
        if self.array.release != NULL:
            self.array.release(&self.array)

    @property
    def length(self):
        return self.array.length

    @property
    def offset(self):
        return self.array.offset

    @property
    def n_buffers(self):
        return self.array.n_buffers

    @property
    def has_nulls(self):
        return (
            self.array.null_count != 0
            and self.array.n_buffers > 0
            and self.array.buffers[0] != NULL
        )

    def inner(self):
        """A dictionary's values or a list's items."""
        cdef Array part = Array()
        if self.array.dictionary == NULL and self.array.n_children != 1:
            raise ValueError("The Arrow array does not match its type.")
        part.array = (self.array.dictionary if self.array.dictionary else self.array.children[0])[0]
        part.array.release, part.parent = NULL, self
        return part

    def buffer(self, int64_t number, dtype, int64_t start, int64_t stop):
        """Items `start` to `stop` of a buffer."""
        cdef int64_t size = np.dtype(dtype).itemsize
        cdef cnp.npy_intp n_bytes = (stop - start) * size
        if n_bytes == 0:
            return np.empty(0, dtype)
        if not (0 <= number < self.array.n_buffers and 0 <= start < stop) or (
            self.array.buffers[number] == NULL
        ):
            raise ValueError("The Arrow array does not match its type.")
        view = cnp.PyArray_SimpleNewFromData(
            1, &n_bytes, cnp.NPY_UINT8, <char*>self.array.buffers[number] + start * size
        )
        cnp.set_array_base(view, self)
        items = view.view(dtype)
        return items if items.flags.aligned else items.copy()


cdef tuple describe(const ArrowSchema* schema):
    code = schema.format.decode()
    if schema.dictionary != NULL:
        return code, describe(schema.dictionary)
    return code, describe(schema.children[0]) if schema.n_children == 1 else None


cdef int check(ArrowArrayStream* stream, int status) except -1:
    cdef const char* message
    if status != 0:
        message = stream.get_last_error(stream)
        cause = message.decode("utf-8", "replace") if message else f"error {status}"
        raise ValueError(f"Reading an Arrow stream failed: {cause}")
    return 0


def read_stream(capsule):
    """The type, as (format, the type of the dictionary or items or None), and the chunks."""
    cdef ArrowArrayStream* stream = <ArrowArrayStream*>PyCapsule_GetPointer(
        capsule, "arrow_array_stream"
    )
    cdef ArrowSchema schema
    cdef Array chunk
    if stream.release == NULL:
        raise ValueError("The Arrow stream has already been read.")
    check(stream, stream.get_schema(stream, &schema))
    try:
        arrow_type = describe(&schema)
    finally:
        schema.release(&schema)
    chunks = []
    while True:
        chunk = Array()
        check(stream, stream.get_next(stream, &chunk.array))
        if chunk.array.release == NULL:
            return arrow_type, chunks
        chunks.append(chunk)
