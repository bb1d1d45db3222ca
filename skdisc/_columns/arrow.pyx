"""Opens an Arrow C stream and shows its buffers as NumPy arrays, without needing pyarrow."""

import numpy as np

cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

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

    def inner(self, int64_t number=0):
        """A dictionary's values, a list's items or a member of a struct."""
        cdef Array part = Array()
        if self.array.dictionary == NULL and not 0 <= number < self.array.n_children:
            raise ValueError("The Arrow array does not match its type.")
        if self.array.dictionary != NULL:
            part.array = self.array.dictionary[0]
        else:
            part.array = self.array.children[number][0]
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


cdef dict read_metadata(const char* at):
    """The number of pairs, then each key and value after its length."""
    cdef int32_t n_pairs = 0, length
    cdef list texts = []
    if at != NULL:
        memcpy(&n_pairs, at, 4)
        at += 4
    for _ in range(2 * n_pairs):
        memcpy(&length, at, 4)
        texts.append((at + 4)[:length])
        at += 4 + length
    return dict(zip(texts[::2], texts[1::2]))


cdef tuple describe(const ArrowSchema* schema):
    inner, extension = None, None
    if schema.dictionary != NULL:
        inner = describe(schema.dictionary)
    elif schema.n_children > 0:
        inner = describe(schema.children[0])
    if schema.metadata != NULL:
        metadata = read_metadata(schema.metadata)
        if name := metadata.get(b"ARROW:extension:name"):
            extension = name.decode("utf-8", "replace"), metadata.get(b"ARROW:extension:metadata")
    return schema.format.decode(), inner, extension


def read_type(capsule):
    """(format, the type of the dictionary or first child, the extension's name and metadata)."""
    return describe(<ArrowSchema*>PyCapsule_GetPointer(capsule, "arrow_schema"))


cdef int check(ArrowArrayStream* stream, int status) except -1:
    cdef const char* message
    if status != 0:
        message = stream.get_last_error(stream)
        cause = message.decode("utf-8", "replace") if message else f"error {status}"
        raise ValueError(f"Reading an Arrow stream failed: {cause}")
    return 0


def read_stream(capsule):
    """The type, as `read_type` gives it, and the chunks."""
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
