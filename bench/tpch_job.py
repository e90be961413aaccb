"""Prints the results of TPC-H on Spark, or its generated classes: tpch_job.py TABLES PASSES|code."""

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


def generated_classes(spark: SparkSession, query: str) -> list[str]:
    explained: str = spark.sql(f"EXPLAIN CODEGEN {query}").collect()[0][0]
    code = "\n".join(line for line in explained.splitlines() if line.startswith("/* "))
    # The classes of subqueries are listed in an order that differs between any two runs.
    return sorted(text.strip() for text in code.split("/* 001 */"))


def result(spark: SparkSession, query: str, description: str) -> list[str]:
    spark.sparkContext.setJobDescription(description)
    return sorted(str(row) for row in spark.sql(query).collect())


def main() -> None:
    tables, task = sys.argv[1:]
    spark = SparkSession.Builder().master("local[2]").config(map=dict(SETTINGS)).getOrCreate()
    use_tables(spark, tables)
    if task == "code":
        # An adaptive plan has no code until it runs.
        spark.conf.set("spark.sql.adaptive.enabled", "false")
        answers = [generated_classes(spark, query) for query in QUERIES]
    else:
        for turn in range(1, int(task) + 1):
            answers = [result(spark, query, f"pass {turn} Q{number}") for number, query in enumerate(QUERIES, 1)]
    print(json.dumps(answers))
    spark.stop()


if __name__ == "__main__":
    main()
