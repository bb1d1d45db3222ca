# Enumerates the crosses of any row: `gather_row`, `count_crosses` for the size, `emit_crosses`.
#
# A cross of k fields has an entry for each way to take one of the row's entries from each field,
# whose value is their product. The combinations are visited as an odometer counts (Knuth, The Art
# of Computer Programming, vol. 4A, section 7.2.1.1). Only crossed fields exist here, numbered
# from 0.
#
# The structs up to `CrossRules` mirror the tables of `skdisc._crosses.cross_tables`, which explains
# them. A module that uses this file calls `cnp.import_array()`.
cimport numpy as cnp
from libc.float cimport DBL_MAX, DBL_MIN, FLT_MAX, FLT_MIN
from libc.math cimport NAN, fabs, frexp, isfinite, ldexp
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport qsort

from skdisc._core.arrays cimport (
    Csr,
    column_at,
    pointer,
    row_start,
    set_column,
    set_value,
    value_at,
)
from skdisc._core.hashing cimport mix64


cdef enum:  # which fields are crossed
    LISTED = 0
    PAIRS = 1  # a block of columns for every two fields
    POOLED = 2  # one block for all pairs

cdef enum:  # how a combination gets its column
    EXACT = 0
    HASHED = 1
    XOR = 2

cdef enum:  # what a sink has received
    UNTIDY = 1  # maybe unsorted, repeated or zero entries
    OVERFLOWED = 2


cdef struct Span:
    int64_t start, stop, field, step, position

cdef struct Cross:
    int64_t start, size, rule, first_member, order

cdef struct Member:
    int64_t field, last_position, repeats, stride

cdef struct PooledField:
    int64_t rank, n_later, origin

cdef struct CrossRules:
    int64_t mode, n_spans, n_crosses, n_fields, max_order
    const Span* spans
    const Cross* crosses
    const Member* members
    const PooledField* pool


cdef struct Entry:
    int64_t field, position, column
    double value

cdef struct Group:  # a row's entries in one field
    int64_t field, first, end

cdef struct Level:  # one wheel of the odometer, with the key and product of those before it
    int64_t first, end, at
    uint64_t key
    double product

cdef struct CrossRow:
    Entry* entries
    Group* groups
    Level* levels
    int64_t* group_of_field  # stale where the group is another field's, so it is never cleared
    int64_t n_entries, n_groups
    bint moderate

cdef struct Sink:
    Csr rows  # only its entries are written
    int64_t at
    int flags


cdef inline const int64_t* table_of(object table) except NULL:
    return <int64_t*>pointer(table, cnp.NPY_INT64, 0)


cdef inline CrossRules plan_of(object tables) except *:
    """The arrays of a `CrossTables`, which the caller keeps alive."""
    cdef CrossRules plan
    plan.mode, plan.n_fields, plan.max_order = tables.mode, tables.n_fields, tables.max_order
    plan.n_spans, plan.n_crosses = len(tables.spans), len(tables.crosses)
    plan.spans = <const Span*>table_of(tables.spans)
    plan.crosses = <const Cross*>table_of(tables.crosses)
    plan.members = <const Member*>table_of(tables.members)
    plan.pool = <const PooledField*>table_of(tables.pool)
    return plan


cdef inline size_t scratch_bytes(const CrossRules* plan, int64_t longest_row) noexcept nogil:
    return (
        longest_row * (sizeof(Entry) + sizeof(Group))
        + plan.max_order * sizeof(Level)
        + plan.n_fields * sizeof(int64_t)
    )


cdef inline CrossRow cross_row_on(
    char* scratch, const CrossRules* plan, int64_t longest_row
) noexcept nogil:
    """One thread's working space, on `scratch_bytes` that start out as zeros."""
    cdef CrossRow row
    row.entries = <Entry*>scratch
    row.groups = <Group*>(row.entries + longest_row)
    row.levels = <Level*>(row.groups + longest_row)
    row.group_of_field = <int64_t*>(row.levels + plan.max_order)
    row.n_entries = row.n_groups = 0
    row.moderate = True
    return row


cdef inline const Span* span_reaching(
    const CrossRules* plan, const Span* span, int64_t column
) noexcept nogil:
    """The first span from `span` on that stops after `column`. The last span always does."""
    cdef int64_t half, n
    span += span.stop <= column
    if span.stop > column:
        return span
    n = plan.spans + plan.n_spans - span
    while n > 1:
        half = n >> 1
        span += half if span[half - 1].stop <= column else 0
        n -= half
    return span


cdef inline int compare_entries(const void* left, const void* right) noexcept nogil:
    cdef const Entry* a = <const Entry*>left
    cdef const Entry* b = <const Entry*>right
    if a.field != b.field:
        return -1 if a.field < b.field else 1
    return (a.column > b.column) - (a.column < b.column)


cdef inline void sort_by_field(Entry* entries, int64_t n) noexcept nogil:
    cdef int64_t i, j
    cdef Entry moving
    if n > 48:
        qsort(entries, n, sizeof(Entry), compare_entries)
        return
    for i in range(1, n):
        moving = entries[i]
        j = i
        while j > 0 and entries[j - 1].field > moving.field:
            entries[j] = entries[j - 1]
            j -= 1
        entries[j] = moving


cdef inline bint is_moderate(double value) noexcept nogil:
    """No product of two such values leaves float32's normal range."""
    return (fabs(value) > 1e-18) & (fabs(value) < 1e18)


cdef inline void gather_row(
    const CrossRules* plan, const Csr* rows, int64_t number, CrossRow* row
) noexcept nogil:
    """Group the entries of a canonical row by field, leaving out those that are never crossed."""
    cdef const Span* span = plan.spans
    cdef Entry* entries = row.entries
    cdef Group* groups = row.groups
    cdef int64_t k, column, field, previous = -1, n = 0, n_groups = 0
    cdef bint in_order = True, moderate = True
    cdef double value
    for k in range(row_start(rows, number), row_start(rows, number + 1)):
        column = column_at(rows, k)
        span = span_reaching(plan, span, column)
        if column < span.start:
            continue
        field, value = span.field + span.step * (column - span.start), value_at(rows, k)
        entries[n] = Entry(field, span.position + (column - span.start), column, value)
        in_order &= field >= previous
        moderate &= is_moderate(value)
        previous = field
        n += 1
    if not in_order:
        sort_by_field(entries, n)
    previous = -1
    for k in range(n):
        field = entries[k].field
        if field != previous:
            groups[n_groups].field, groups[n_groups].first = field, k
            if plan.mode != POOLED:
                row.group_of_field[field] = n_groups
            n_groups += 1
            previous = field
        groups[n_groups - 1].end = k + 1
    row.n_entries, row.n_groups, row.moderate = n, n_groups, moderate


cdef inline const Group* find_group(const CrossRow* row, int64_t field) noexcept nogil:
    cdef int64_t group = row.group_of_field[field]
    if group < row.n_groups and row.groups[group].field == field:
        return row.groups + group
    return NULL


cdef inline double count_cross(
    const Member* members, int64_t order, const CrossRow* row
) noexcept nogil:
    cdef const Group* group
    cdef int64_t t, repeat = 0
    cdef double count = 1
    for t in range(order):
        group = find_group(row, members[t].field)
        if group == NULL:
            return 0
        count *= group.end - group.first + repeat
        if repeat:
            count /= repeat + 1
        repeat = repeat + 1 if members[t].repeats > 1 else 0
    return count


cdef inline double count_crosses(const CrossRules* plan, const CrossRow* row) noexcept nogil:
    """How many entries `emit_crosses` writes: a double, exact for any count that fits in memory."""
    cdef int64_t i
    cdef double count = 0
    if plan.mode == LISTED:
        for i in range(plan.n_crosses):
            count += count_cross(
                plan.members + plan.crosses[i].first_member, plan.crosses[i].order, row
            )
    elif row.n_groups == row.n_entries:
        count = 0.5 * row.n_entries * (row.n_entries - 1)
    else:
        for i in range(row.n_groups):
            count += <double>row.groups[i].first * (row.groups[i].end - row.groups[i].first)
    return count


cdef inline uint64_t multisets(uint64_t n, int64_t size) noexcept nogil:
    """The ways to pick `size` of `n` things with repeats: C(n + size - 1, size).

    No step exceeds the result by much.
    """
    cdef uint64_t i, count = n
    for i in range(2, <uint64_t>size + 1):
        count = count // i * (n + i - 1) + count % i * (n + i - 1) // i
    return count


cdef inline uint64_t extend_key(
    int64_t rule, uint64_t key, const Member* member, const Entry* entry
) noexcept nogil:
    """A combination's key, which starts at 0, after one more entry.

    An exact key is the number of combinations that come later; cross_tables.py derives it.
    """
    if rule == HASHED:
        return mix64(key ^ <uint64_t>entry.column)
    if rule == XOR:
        return key ^ <uint64_t>entry.column
    return key + member.stride * multisets(member.last_position - entry.position, member.repeats)


cdef inline int64_t hashed_column(const Cross* cross, uint64_t key) noexcept nogil:
    cdef uint64_t size = cross.size
    # Scaling the top half of the key saves a division (Lemire, 2019, "Fast random integer
    # generation in an interval").
    return cross.start + <int64_t>(key % size if size >> 32 else (key >> 32) * size >> 32)


cdef inline int64_t column_of_key(const Cross* cross, uint64_t key) noexcept nogil:
    if cross.rule == HASHED:
        return hashed_column(cross, key)
    return <int64_t>key if cross.rule == XOR else cross.start + (cross.size - 1 - <int64_t>key)


cdef inline bint is_ordinary(const Sink* sink, double value) noexcept nogil:
    if sink.rows.is_float64:
        return DBL_MIN <= fabs(value) <= DBL_MAX
    return FLT_MIN <= fabs(value) <= FLT_MAX


cdef inline void flag_extreme(Sink* sink, double value, bint from_finite) noexcept nogil:
    cdef double stored = value if sink.rows.is_float64 else <float>value
    if stored == 0:
        sink.flags |= UNTIDY
    elif from_finite and not isfinite(stored):
        sink.flags |= OVERFLOWED


cdef inline void put(Sink* sink, int64_t column, double value) noexcept nogil:
    set_column(&sink.rows, sink.at, column)
    set_value(&sink.rows, sink.at, value)
    sink.at += 1


cdef inline double extreme_product(const CrossRow* row, int64_t order, Sink* sink) noexcept nogil:
    """The product at the odometer's position, with no overflow or underflow on the way."""
    cdef double factor, product = 1
    cdef int64_t t, exponent = 0
    cdef int shift
    cdef bint finite = True
    for t in range(order):
        factor = row.entries[row.levels[t].at].value
        finite = finite and isfinite(factor)
        if finite:
            product *= frexp(factor, &shift)
            exponent += shift
            product = frexp(product, &shift)
            exponent += shift
        else:
            product *= factor
    product = ldexp(product, <int>max(-9999, min(exponent, 9999)))
    flag_extreme(sink, product, finite)
    return product


cdef inline void emit_cross(
    const CrossRules* plan, const Cross* cross, const CrossRow* row, Sink* sink
) noexcept nogil:
    """Every combination of one cross, in the order of its exact columns."""
    cdef const Member* members = plan.members + cross.first_member
    cdef const Group* group
    cdef const Entry* entry
    cdef Level* levels = row.levels
    cdef int64_t t, at, last = cross.order - 1, before = sink.at
    cdef uint64_t key
    cdef double product
    for t in range(cross.order):
        group = find_group(row, members[t].field)
        if group == NULL:
            return
        levels[t].first, levels[t].end = group.first, group.end
    levels[0].at, levels[0].key, levels[0].product = levels[0].first, 0, 1
    t = 0
    while t >= 0:
        while t < last:
            entry = row.entries + levels[t].at
            product = levels[t].product * entry.value
            levels[t + 1].key = extend_key(cross.rule, levels[t].key, members + t, entry)
            # NaN sends a product that has lost digits to `extreme_product`.
            levels[t + 1].product = product if fabs(product) >= DBL_MIN else NAN
            levels[t + 1].at = levels[t].at if members[t].repeats > 1 else levels[t + 1].first
            t += 1
        for at in range(levels[last].at, levels[last].end):
            key = extend_key(cross.rule, levels[last].key, members + last, row.entries + at)
            product = levels[last].product * row.entries[at].value
            if not is_ordinary(sink, product):
                levels[last].at = at
                product = extreme_product(row, cross.order, sink)
            put(sink, column_of_key(cross, key), product)
        t -= 1
        while t >= 0 and levels[t].at + 1 == levels[t].end:
            t -= 1
        if t >= 0:
            levels[t].at += 1
    if cross.rule == XOR or (cross.rule == HASHED and sink.at > before + 1):
        sink.flags |= UNTIDY


cdef inline int64_t pairs_origin(const CrossRules* plan, int64_t field) noexcept nogil:
    """Adding a later field to this gives the number of their cross."""
    return (field * (2 * plan.n_fields - field - 1) >> 1) - field - 1


cdef inline void emit_simple_pairs(
    const CrossRules* plan, const CrossRow* row, Sink* sink
) noexcept nogil:
    """The usual row: moderate values, at most one in a field. It has one entry in each block."""
    cdef Csr out = sink.rows  # a local copy stays in registers
    cdef const Entry* entries = row.entries
    cdef const Cross* crosses = plan.crosses
    cdef const Cross* cross
    cdef int64_t i, j, origin, column, position, at = sink.at, n = row.n_entries
    cdef uint64_t key
    cdef double value
    for i in range(n - 1):
        origin, key = pairs_origin(plan, entries[i].field), mix64(entries[i].column)
        position, value = entries[i].position, entries[i].value
        for j in range(i + 1, n):
            cross = crosses + (origin + entries[j].field)
            if cross.rule == HASHED:
                column = hashed_column(cross, mix64(key ^ <uint64_t>entries[j].column))
            else:
                column = cross.start + entries[j].position
                column += position * plan.members[cross.first_member].stride
            set_column(&out, at, column)
            set_value(&out, at, value * entries[j].value)
            at += 1
    sink.at = at


cdef inline void emit_pooled_pairs(
    const CrossRules* plan, const CrossRow* row, Sink* sink
) noexcept nogil:
    """Every two entries of different fields, all in one block."""
    cdef const Cross* cross = plan.crosses
    cdef const Entry* entries = row.entries
    cdef const PooledField* left
    cdef int64_t group, i, j, column, origin = 0
    cdef uint64_t key = 0
    cdef double product
    for group in range(row.n_groups - 1):
        for i in range(row.groups[group].first, row.groups[group].end):
            if cross.rule == EXACT:
                left = plan.pool + entries[i].field
                origin = cross.start + left.origin + entries[i].position * left.n_later
            else:
                key = extend_key(cross.rule, 0, NULL, entries + i)
                sink.flags |= UNTIDY
            for j in range(row.groups[group].end, row.n_entries):
                if cross.rule == EXACT:
                    column = origin + plan.pool[entries[j].field].rank + entries[j].position
                else:
                    column = column_of_key(cross, extend_key(cross.rule, key, NULL, entries + j))
                product = entries[i].value * entries[j].value
                if not is_ordinary(sink, product):
                    row.levels[0].at, row.levels[1].at = i, j
                    product = extreme_product(row, 2, sink)
                put(sink, column, product)


cdef inline void emit_crosses(
    const CrossRules* plan, const CrossRow* row, Sink* sink
) noexcept nogil:
    """Append a gathered row's crosses to `sink`, whose flags then say if they are canonical."""
    cdef int64_t i, j, origin
    if plan.mode == LISTED:
        for i in range(plan.n_crosses):
            emit_cross(plan, plan.crosses + i, row, sink)
    elif plan.mode == POOLED:
        emit_pooled_pairs(plan, row, sink)
    elif row.moderate and row.n_groups == row.n_entries:
        emit_simple_pairs(plan, row, sink)
    else:
        for i in range(row.n_groups):
            origin = pairs_origin(plan, row.groups[i].field)
            for j in range(i + 1, row.n_groups):
                emit_cross(plan, plan.crosses + (origin + row.groups[j].field), row, sink)
