"""Runs TPC-H queries on DuckDB under its own profiler: duck.py DATA QUERIES. It prints each operator kind's seconds."""

import json
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import duckdb


def add_timings(node: dict[str, Any], spent: Counter[str]) -> None:
    spent[node["type"]] += node["timing"]
    for child in node.get("children", []):
        add_timings(child, spent)


def main(data: Path, queries: Path) -> None:
    connection = duckdb.connect()
    for table in data.glob("*.parquet"):
        connection.execute(f"CREATE TABLE {table.stem} AS FROM '{table}'")
    spent: Counter[str] = Counter()
    with tempfile.NamedTemporaryFile(suffix=".json") as output:
        connection.execute(f"SET enable_profiling = 'json'; SET profiling_output = '{output.name}'")
        for query in sorted(queries.glob("*.sql")) * 3:
            connection.execute(query.read_text()).fetchall()  # measured
            profile = json.loads(Path(output.name).read_text())
            add_timings(profile["operator"][0], spent)
    print(json.dumps(spent))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
