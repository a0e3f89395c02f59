"""Writing and reading one Parquet file in bounded memory, with each repeated text stored once."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.fs
import pyarrow.parquet as pq

from rerail.archive.tables import COLUMNS, Row, Table
from rerail.errors import BadState

GROUP_ROWS = 122_880  # DuckDB's unit of parallel work
GROUP_BYTES = 8 * 2**20  # of distinct values
BUFFER_ROWS = 8192

TEXT = pa.dictionary(pa.int32(), pa.string())
_TYPES = {
    "VARCHAR": pa.string(),
    "TEXT": TEXT,
    "BIGINT": pa.int64(),
    "DOUBLE": pa.float64(),
    "BOOLEAN": pa.bool_(),
    "VARCHAR[]": pa.list_(pa.string()),
    "UBIGINT[]": pa.list_(pa.uint64()),
}
SCHEMAS = {table: pa.schema({name: _TYPES[kind] for name, kind in own.items()}) for table, own in COLUMNS.items()}


class ParquetWriter:
    """Takes rows or Arrow tables. Small inputs are joined into full row groups."""

    def __init__(self, path: Path, table: Table) -> None:
        self.path, self.table = path, table
        self.rows, self.oldest, self.newest = 0, float("inf"), 0.0
        self._schema = schema = SCHEMAS[table]
        self._buffer: list[Row] = []
        self._texts: dict[str, str] = {}
        self._text_columns = [index for index, field in enumerate(schema) if field.type == TEXT]
        self._buffer_bytes = 0
        self._group: list[pa.Table] = []
        self._group_bytes = 0
        encodings = {"seq": "DELTA_BINARY_PACKED"} if table == "events" else {}
        encodings |= {name: "BYTE_STREAM_SPLIT" for name in ("ts", "started", "ended") if name in schema.names}
        leaves = [f"{field.name}.list.element" if pa.types.is_list(field.type) else field.name for field in schema]
        self._file = pq.ParquetWriter(
            path,
            schema,
            compression="zstd",
            compression_level=6,
            use_dictionary=[name for name in leaves if name not in encodings],
            dictionary_pagesize_limit=2**30,
            column_encoding=encodings,
            write_statistics=[field.name for field in schema if field.type != TEXT and field.name != "goal"],
            store_schema=False,
            filesystem=pa.fs.LocalFileSystem(),
        )

    def add(self, row: Row, size: int = 0) -> None:
        """`size` is what the row holds besides its text columns, if that can be much."""
        values = list(row)
        for index in self._text_columns:
            if (text := values[index]) is not None:
                if text not in self._texts:
                    self._texts[text] = text
                    size += len(text)
                values[index] = self._texts[text]
        self._buffer.append(tuple(values))
        self._buffer_bytes += size
        if len(self._buffer) >= BUFFER_ROWS or self._buffer_bytes >= GROUP_BYTES:
            self._flush_buffer()

    def add_table(self, rows: pa.Table) -> None:
        if not rows:
            return
        times = pc.min_max(rows["archived"]).as_py()
        self.oldest, self.newest = min(self.oldest, times["min"]), max(self.newest, times["max"])
        self.rows += len(rows)
        if sum(map(len, self._group)) + len(rows) > GROUP_ROWS or self._group_bytes >= GROUP_BYTES:
            self._flush_group()
        self._group.append(rows)
        self._group_bytes += sum(_distinct_bytes(column) for column in rows.columns)

    def close(self) -> None:
        self._flush_buffer()
        self._flush_group()
        self._file.close()

    def _flush_buffer(self) -> None:
        if self._buffer:
            columns = zip(self._schema.types, zip(*self._buffer, strict=True), strict=True)
            arrays = [_text_array(values) if kind == TEXT else pa.array(values, kind) for kind, values in columns]
            self._buffer, self._texts, self._buffer_bytes = [], {}, 0
            self.add_table(pa.Table.from_arrays(arrays, schema=self._schema))

    def _flush_group(self) -> None:
        if self._group:
            joined = pa.concat_tables(self._group).unify_dictionaries().combine_chunks()
            arrays = [_pruned(column.chunk(0)) if column.type == TEXT else column for column in joined.columns]
            self._file.write_table(pa.Table.from_arrays(arrays, schema=self._schema), row_group_size=len(joined))
            self._group, self._group_bytes = [], 0


def read_groups(
    path: Path, table: Table, columns: list[str] | None = None, groups: list[int] | None = None
) -> Iterator[pa.Table]:
    schema = SCHEMAS[table]
    texts = [field.name for field in schema if field.type == TEXT]
    try:
        with pa.OSFile(str(path)) as source, pq.ParquetFile(source, read_dictionary=texts) as file:
            for group in range(file.num_row_groups) if groups is None else groups:
                rows = file.read_row_group(group, columns, use_threads=False)
                yield rows if columns else rows.cast(schema)
    except (OSError, pa.ArrowInvalid) as error:
        raise BadState(f"{path} cannot be read: {error}") from None


def _text_array(values: tuple[str | None, ...]) -> pa.Array:
    places: dict[str, int] = {}
    indices = [None if text is None else places.setdefault(text, len(places)) for text in values]
    return pa.DictionaryArray.from_arrays(pa.array(indices, pa.int32()), pa.array(list(places), pa.string()))


def _distinct_bytes(column: pa.ChunkedArray) -> int:
    if column.type == TEXT:
        return sum(chunk.dictionary.nbytes for chunk in column.chunks)
    return int(column.nbytes) // 4  # numbers and names shrink when they are encoded


def _pruned(texts: pa.DictionaryArray) -> pa.Array:
    """Without the values that no row uses. Parquet would store them, so the text of an expired row would stay."""
    used = texts.indices.dictionary_encode()
    return pa.DictionaryArray.from_arrays(used.indices, texts.dictionary.take(used.dictionary))
