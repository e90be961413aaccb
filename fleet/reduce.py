"""Reduces a folder of ascribe's profiles to one profile, on Spark: spark-submit reduce.py FOLDER OUTPUT

Events that differ only in their time, or in what --keep leaves out, are added up.
Both paths may be on any file system that Spark reads.
"""

import argparse
import json
from typing import Any
from urllib.parse import unquote

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sql

# Older profiles lack some of their columns.
GROWN = ("queries.parquet", "stages.parquet", "operators.parquet")
FORMAT_VERSION = 1
KEEPABLE = ["thread", "labels", "host", "rank"]
LEVELS = ["live", "native-live", "resident", "memory-limit"]
PATHS = ["code", "operator", "data", "kernel"]
MANIFEST = (
    "format BIGINT, sealed BOOLEAN, run STRUCT<command: ARRAY<STRING>, started: BIGINT, sources: ARRAY<STRING>,"
    " `interval`: BIGINT, engine: STRING, labels: MAP<STRING, STRING>>"
)


class Job:
    def __init__(self, spark: SparkSession, folder: str, output: str, keep: list[str]) -> None:
        self.spark, self.folder, self.output, self.keep = spark, folder, output, keep
        # PySpark has no file operations of its own, and Hadoop's work wherever Spark can write.
        self.context: Any = spark.sparkContext
        manifests = self.files("profile.json").schema(MANIFEST).json(folder, multiLine=True, mode="FAILFAST")
        self.runs = manifests.withColumn("recording", recording()).cache()

    def files(self, name: str) -> Any:
        return self.spark.read.options(recursiveFileLookup=True, pathGlobFilter=name, mergeSchema=name in GROWN)

    def table(self, name: str) -> DataFrame:
        rows: DataFrame = self.files(f"{name}.parquet").parquet(self.folder)
        return rows

    def path(self, text: str) -> tuple[Any, Any]:
        """A path's file system, and the path."""
        path = self.context._jvm.org.apache.hadoop.fs.Path(text)
        return path.getFileSystem(self.context._jsc.hadoopConfiguration()), path

    def write(self, name: str, rows: DataFrame) -> None:
        """ascribe reads one file for each table, where Spark writes a directory."""
        system, draft = self.path(f"{self.output}/_{name}")
        rows.repartition(1).write.parquet(draft.toString(), compression="zstd")
        (part,) = [it.getPath() for it in system.listStatus(draft) if it.getPath().getName().startswith("part-")]
        if not system.rename(part, self.path(f"{self.output}/{name}.parquet")[1]):
            raise SystemExit(f"cannot write {name}.parquet in {self.output}")
        system.delete(draft, True)

    def reduce(self) -> None:
        system, output = self.path(self.output)
        if system.exists(output):
            raise SystemExit(f"{self.output} already exists: name a new directory")
        runs = self.runs.collect()
        sealed = [run for run in runs if run.sealed]
        if not sealed:
            raise SystemExit(f"no finished profile in {self.folder}")
        if any(run.format > FORMAT_VERSION for run in sealed):
            raise SystemExit("a profile has a newer format: take this job from a newer ascribe")
        warnings = {"A recording that was not finished is left out.": len(runs) - len(sealed)}
        warnings["The spans are left out, since they cannot be added up."] = int(self.reduce_events())
        self.write("totals", self.table("totals").groupBy("name").agg(sql.sum("value").alias("value")))
        self.write("diagnostics", self.diagnostics(warnings))
        system, first = self.path(unquote(sealed[0].recording))
        names = [it.getPath().getName() for it in system.listStatus(first)]
        others = {name.removesuffix(".parquet") for name in names if name.endswith(".parquet")}
        for name in sorted(others - {"events", "tracks", "attributes", "totals", "diagnostics"}):
            rows = self.table(name)
            # Spark cannot compare maps.
            self.write(
                name, rows.dropDuplicates([column for column, kind in rows.dtypes if not kind.startswith("map")])
            )
        self.write_manifest([run.run for run in sealed])

    def tracks(self) -> DataFrame:
        """Each track's id, with the row that stands for it and its like."""
        columns = ["process", "role", "name", "host", "rank"]
        latest = self.table("tracks").groupBy("id").agg(sql.max_by(sql.struct(*columns), "revision").alias("row"))

        def kept(column: str, option: str, blank: Column) -> Column:
            return (sql.col(f"row.{column}") if option in self.keep else blank).alias(column)

        rows = latest.select(
            sql.col("id").alias("track"),
            "row.process",
            "row.role",
            kept("name", "thread", sql.lit("")),
            kept("host", "host", sql.lit("")),
            kept("rank", "rank", sql.lit(None).cast("long")),
        )
        return rows.withColumn("id", sql.xxhash64(*columns)).cache()

    def earlier_chunks(self) -> list[str]:
        """Each chunk opens with its levels in full, so only those of a folder's last count."""
        rows: dict[str, list[str]] = {}
        for run in self.runs.collect():
            folder, _, name = run.recording.rpartition("/")
            if run.sealed and name.startswith("chunk-"):
                rows.setdefault(folder, []).append(run.recording)
        return [chunk for row in rows.values() for chunk in sorted(row, key=lambda path: (len(path), path))[:-1]]

    def reduce_events(self) -> bool:
        """Writes events, tracks and attributes. Returns whether there were spans."""
        nothing, zero = sql.create_map().cast("map<string, string>"), sql.lit(0).cast("long")
        labels = sql.coalesce("run.labels", nothing) if "labels" in self.keep else nothing
        runs = self.runs.select("recording", sql.transform_keys(labels, label_key).alias("labels"))
        runs = runs.withColumn("labelling", sql.xxhash64(sql.array_sort(sql.map_entries("labels"))))
        spans = [row.id for row in self.table("metrics").where("name = 'span'").distinct().collect()]
        events = self.table("events").withColumn("recording", recording()).where(~sql.col("metric").isin(spans))
        levels = [row.id for row in self.table("metrics").where(sql.col("name").isin(LEVELS)).distinct().collect()]
        events = events.where(~(sql.col("metric").isin(levels) & sql.col("recording").isin(self.earlier_chunks())))
        tracks = self.tracks()
        events = events.join(tracks.select("track", "id"), "track").join(runs.drop("labels"), "recording")
        sums = events.groupBy("id", "metric", *PATHS, "attributes", "labelling").agg(
            sql.sum("value").alias("value"), sql.sum("samples").alias("samples")
        )
        sums = sums.withColumn("set", sql.xxhash64("attributes", "labelling")).cache()
        track, attributes = sql.col("id").alias("track"), sql.col("set").alias("attributes")
        absent = [sql.lit(None).cast("long").alias(name) for name in ["duration", "address", "link"]]
        self.write(
            "events", sums.select(zero.alias("time"), track, "metric", "value", "samples", *PATHS, attributes, *absent)
        )
        zeros = [zero.alias(name) for name in ["revision", "pid", "tid"]]
        self.write("tracks", tracks.drop("track").distinct().select("*", *zeros))

        # A recording's labels become attributes of its events, as `ascribe merge` makes them.
        own = self.table("attributes").dropDuplicates(["id"]).withColumnRenamed("id", "attributes")
        sets = sums.select("set", "attributes", "labelling").distinct().join(own, "attributes", "left")
        sets = sets.join(runs.dropDuplicates(["labelling"]), "labelling")
        entries = sql.map_zip_with(
            sql.coalesce("entries", nothing), "labels", lambda _, its, runs: sql.coalesce(its, runs)
        )
        self.write("attributes", sets.select(sql.col("set").alias("id"), entries.alias("entries")))
        return bool(spans)

    def diagnostics(self, warnings: dict[str, int]) -> DataFrame:
        rows = self.table("diagnostics").select("severity", "code", "message", "count")
        for message, count in warnings.items():
            values = ["warning", "reduced", message, count]
            rows = rows.union(self.spark.range(1 if count else 0).select(*map(sql.lit, values)))
        return rows.groupBy("severity", "code", "message").agg(sql.sum("count").alias("count"))

    def write_manifest(self, runs: list[Any]) -> None:
        """Last, since it makes the directory a profile."""
        run = {
            # Only the program, since an older profile has arguments that may be secret.
            "command": " ".join(runs[0].command or []).split()[:1],
            "started": min(run.started or 0 for run in runs),
            "sources": runs[0].sources or [],
            "interval": max(run.interval or 0 for run in runs),
            "engine": f"reduced from {len(runs)} recordings",
        }
        system, path = self.path(f"{self.output}/profile.json")
        stream = system.create(path, False)
        stream.write(json.dumps({"format": FORMAT_VERSION, "sealed": True, "run": run}, indent=2).encode())
        stream.close()


def recording() -> Column:
    return sql.regexp_replace(sql.input_file_name(), "/[^/]*$", "")


def label_key(key: Column, _: Column) -> Column:
    return sql.concat(sql.lit("label:"), key)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="profiles, nested to any depth")
    parser.add_argument("output", help="a new directory")
    parser.add_argument("--keep", default="thread,labels", help=f"of {', '.join(KEEPABLE)} (default: %(default)s)")
    options = parser.parse_args(arguments)
    keep = [word for word in options.keep.split(",") if word]
    if not set(keep) <= set(KEEPABLE):
        parser.error(f"--keep takes {', '.join(KEEPABLE)}")
    spark = SparkSession.Builder().appName("ascribe reduce").getOrCreate()
    # By default, Spark lists each directory in a task of its own.
    spark.conf.set(
        "spark.sql.sources.parallelPartitionDiscovery.parallelism", 4 * spark.sparkContext.defaultParallelism
    )
    Job(spark, options.folder, options.output, keep).reduce()


if __name__ == "__main__":
    main()
