"""Runs TPC-H on Spark: tpch_job.py SMALL_TABLES TABLES PASSES. It prints each query's generated code and result."""

import json
import sys
from pathlib import Path

from pyspark.sql import SparkSession

QUERIES = [file.read_text() for file in sorted(Path(__file__).with_name("tpch").glob("*.sql"))]
SETTINGS = {
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.memory": "3g",
    "spark.sql.shuffle.partitions": "4",
}


def use_tables(spark: SparkSession, folder: str) -> None:
    for table in sorted(Path(folder).glob("*.parquet")):
        spark.read.parquet(str(table)).createOrReplaceTempView(table.stem)


def generated_code(spark: SparkSession, query: str) -> list[str]:
    explained: str = spark.sql(f"EXPLAIN CODEGEN {query}").collect()[0][0]
    return [line for line in explained.splitlines() if line.startswith("/* ")]


def main() -> None:
    small, tables, passes = sys.argv[1:]
    spark = SparkSession.Builder().master("local[2]").config(map=dict(SETTINGS)).getOrCreate()
    # An adaptive plan has no code until it runs, and explaining one that is not runs its broadcasts.
    use_tables(spark, small)
    spark.conf.set("spark.sql.adaptive.enabled", "false")
    code = [generated_code(spark, query) for query in QUERIES]
    spark.conf.unset("spark.sql.adaptive.enabled")
    use_tables(spark, tables)
    results = {}
    for turn in range(1, int(passes) + 1):
        for number, query in enumerate(QUERIES, 1):
            spark.sparkContext.setJobDescription(f"pass {turn} Q{number}")
            results[number] = sorted(str(row) for row in spark.sql(query).collect())
    print(json.dumps({"code": code, "results": results}))
    spark.stop()


if __name__ == "__main__":
    main()
