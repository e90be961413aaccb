"""A Spark SQL query with a filter, a join, an aggregation and a sort, over generated rows."""

from pyspark.sql import SparkSession
from pyspark.sql import functions as sql


def main() -> None:
    settings = {"spark.ui.enabled": "false", "spark.driver.host": "127.0.0.1", "spark.sql.shuffle.partitions": "4"}
    builder = SparkSession.Builder().master("local[2]").config("spark.driver.bindAddress", "127.0.0.1")
    spark = builder.config(map=dict(settings)).getOrCreate()
    customers = spark.range(50_000).selectExpr("id AS customer", "concat('region-', id % 25) AS region")
    orders = spark.range(20_000_000).selectExpr("pmod(hash(id), 50000) AS customer", "id % 997 / 10 AS price")
    revenue = orders.where("price > 5").join(customers, "customer").groupBy("region").agg(sql.sum("price").alias("sum"))
    print(revenue.orderBy("sum").collect()[-1].region)
    spark.stop()


if __name__ == "__main__":
    main()
