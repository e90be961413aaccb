"""A PySpark job of two hashed columns and a join: gate_job.py ROUNDS. The column `token` hashes ROUNDS times."""

import sys

from pyspark.sql import Column, SparkSession
from pyspark.sql import functions as sql

ROWS = 4_000_000


def hashed(column: Column, rounds: int) -> Column:
    for _ in range(rounds):
        column = sql.sha2(column, 512)
    return column


def main(rounds: int) -> None:
    spark = SparkSession.builder.master("local[2]").config("spark.ui.enabled", "false").getOrCreate()
    rows = spark.range(ROWS, numPartitions=2).withColumn("key", sql.col("id") % 1000)
    text = sql.col("id").cast("string")
    columns = rows.select("key", hashed(text, rounds).alias("token"), sql.md5(sql.repeat(text, 50)).alias("digest"))
    joined = columns.join(spark.range(1000).withColumnRenamed("id", "key"), "key")
    joined.groupBy("key").agg(sql.sum(sql.crc32("token") + sql.crc32("digest"))).collect()
    spark.stop()


if __name__ == "__main__":
    main(int(sys.argv[1]))
