//! Cost per operator, on real Spark. One session serves many checks, since each takes long to start.

use std::process::Command;

use ascribe_store::Recording;
use serde_json::Value;

use crate::profile::{Profile, Stacks, assert_near, sampling_error};
use crate::programs::{in_repository, is_thorough, java, succeed, text, tool, words};
use crate::run::{ASCRIBE, Recorded, Recorder, alone, announce, command, record, turn};

/// Virtual environments.
const SPARK_3: &str = "spark3";
const SPARK_4: &str = "venv";
const LEVENSHTEIN: &str = "org.apache.spark.unsafe.types.UTF8String.levenshteinDistance*";
const SECRET: &str = "987654321";
const MIX: [(&str, f64); 3] = [("Filter #*", 1.0 / 7.0), ("Project #*", 2.0 / 7.0), ("HashAggregate #*", 4.0 / 7.0)];

fn python(environment: &str, program: &str, arguments: &str) -> Vec<String> {
    let python = tool(&format!("{environment}/bin/python"));
    let (java_home, workers) = (format!("JAVA_HOME={}", tool("jdk17")), format!("PYSPARK_PYTHON={python}"));
    let program = in_repository(&format!("tests/truth/{program}"));
    let start = words(&["env", "SPARK_LOCAL_IP=127.0.0.1", &java_home, &workers, &python, "-B", &program]);
    start.into_iter().chain(arguments.split_whitespace().map(String::from)).collect()
}

fn written_of_queries(profile: &Profile) -> String {
    let recordings = ascribe_store::find(&profile.path).unwrap().into_iter();
    let batches = recordings.flat_map(|chunk| Recording::open(&chunk).unwrap().unwrap()).map(Result::unwrap);
    batches
        .map(|it| format!("{:?}", (it.symbols, it.queries, it.stages, it.operators, it.listings, it.regions)))
        .collect()
}

/// A recording of tests/truth/operators.py.
struct Session {
    profile: Profile,
    printed: Value,
    report: Value,
    by_operator: Stacks,
}

fn of_case(stacks: &Stacks, case: &str) -> Stacks {
    Stacks(stacks.0.iter().filter(|(path, _)| path[0].ends_with(&format!("({case})"))).cloned().collect())
}

/// Without each task's fixed costs, which these short queries would magnify.
fn on_operators(stacks: &Stacks) -> Stacks {
    let is_fixed = |name: &String| ["[task set-up]", "[code generation]"].contains(&&**name);
    Stacks(stacks.0.iter().filter(|(path, _)| !path.iter().any(is_fixed)).cloned().collect())
}

/// Each share is within `bias` of the truth, as far as samples of this `weight` can tell.
#[track_caller]
fn assert_mix(stacks: &Stacks, weight: f64, bias: f64) {
    let stacks = on_operators(stacks);
    let (shares, samples) = (MIX.map(|(operator, _)| stacks.share(&[operator])), stacks.total() / weight);
    let is_near = |(share, (_, truth)): (&f64, (&str, f64))| {
        (share - truth).abs() <= bias + 3.5 * (truth * (1.0 - truth) / samples).sqrt()
    };
    assert!(samples >= 100.0 && shares.iter().zip(MIX).all(is_near), "{shares:?} of {stacks:?}");
}

impl Session {
    fn record(environment: &str, flags: &str, groups: &str) -> Self {
        let Recorded { profile, stdout, .. } = record(flags, &python(environment, "operators.py", groups));
        let (report, by_operator) = (profile.json("--top 1"), profile.stacks("--by operator"));
        assert!(!report["diagnostics"].to_string().contains("spark-"), "{}", report["diagnostics"]);
        Self { printed: serde_json::from_str(stdout.lines().last().unwrap()).unwrap(), report, by_operator, profile }
    }

    fn case(&self, case: &str) -> Stacks {
        of_case(&self.by_operator, case)
    }

    fn plan(&self, case: &str) -> &Value {
        let mut plans = self.report["queries"].as_array().unwrap().iter();
        plans.find(|plan| plan["name"].as_str().unwrap().ends_with(&format!("({case})"))).unwrap()
    }

    /// In preorder.
    fn operators(&self, case: &str, name: &str) -> Vec<&Value> {
        let all = self.plan(case)["operators"].as_array().unwrap().iter();
        all.filter(|operator| operator["name"].as_str().unwrap().starts_with(name)).collect()
    }

    fn finding(&self, rule: &str) -> &str {
        let findings = self.report["findings"].as_array().unwrap();
        let found = findings.iter().find(|finding| finding["rule"] == rule);
        found.unwrap_or_else(|| panic!("no {rule} in {findings:#?}"))["sentence"].as_str().unwrap()
    }

    fn leave_for_the_viewers_tests(&self) {
        let place = format!("{}/spark-profile", env!("CARGO_TARGET_TMPDIR"));
        let _ = std::fs::remove_dir_all(&place);
        succeed(Command::new("cp").arg("-r").arg(&self.profile.path).arg(place));
    }

    fn check_stacks(&self) {
        let quality = |field: &str| self.report["quality"][field].as_f64().unwrap();
        assert!(quality("complete") >= 0.995 && quality("covered") > 0.9, "{}", self.report["quality"]);
    }

    /// Each level leads to the next.
    fn check_mix(&self) {
        assert_mix(&self.case("mix"), 1e6, 0.007);
        let generated = "org.apache.spark.sql.catalyst.expressions.GeneratedClass$GeneratedIterator*";
        let levels = ["query *", "stage *", "Filter #*", "levenshtein*", "task 0.0 in stage *", generated, LEVENSHTEIN];
        self.profile.stacks("--by operator,task,line --where operator=\\(mix\\)").assert_share(&levels, 0.1);

        let (plan, filter) = (self.plan("mix"), self.operators("mix", "Filter")[0]);
        assert!(plan["name"].as_str().unwrap().contains(": collect at operators.py:"), "{plan}");
        assert_eq!((&filter["rows_in"], &filter["rows"]), (&150_000.into(), &150_000.into()));
        assert_near(filter["per_row"].as_f64().unwrap() * 150_000.0, filter["self"].as_f64().unwrap(), 1e-9);
        assert_eq!(self.operators("mix", "HashAggregate")[0]["rows"], 16);
        assert!(self.finding("dominant-expression").contains(" at operators.py:"));
        let text = self.profile.ask("report --top 200");
        assert!(["ns/row", "150,000", "fetch wait"].iter().all(|part| text.contains(part)), "{text}");

        // The line that the samples name is the one that calls the library.
        let rows = || Recording::open(&self.profile.path).unwrap().unwrap().map(Result::unwrap);
        let lines = self.profile.json("--where operator=\\(mix\\) --where operator=^Filter --by line --min-share 20%");
        let mut frames = lines["tree"].as_array().unwrap().iter();
        let last = frames.rfind(|frame| frame["name"].as_str().unwrap().contains("GeneratedClass")).unwrap();
        let listing = rows().flat_map(|batch| batch.listings).find(|listing| last["file"] == *listing.file).unwrap();
        let line = listing.text.lines().nth(last["line"].as_u64().unwrap() as usize - 1).unwrap();
        assert!(line.contains("levenshteinDistance") && !listing.text.contains("/*@"), "{line}");
    }

    /// Moving the cost within one method moves it in the ranking.
    fn check_single(&self) {
        for (case, operator) in ["filter", "project", "aggregate"].into_iter().zip(MIX.map(|(operator, _)| operator)) {
            on_operators(&self.case(case)).assert_share(&[operator], 0.95);
            if is_thorough() {
                announce(&format!("{case}: {:.3} of all\n", self.case(case).share(&[operator])));
                self.case(case).assert_share(&[operator], 0.95);
            }
        }
    }

    /// The expression leaves no frame of its own in compiled code. The processor overlaps it with the other operators, so
    /// its cost is not what it adds to a plain query. But it is a chain, and a second one after it adds just as much.
    fn check_inlined(&self) {
        for (case, (operator, _)) in ["filter", "project", "aggregate"].into_iter().zip(MIX) {
            let [once, twice] = [16, 32].map(|depth| on_operators(&self.case(&format!("{case}-{depth}"))));
            assert_near(once.with(&[operator, "xxhash64*"]).total(), twice.total() - once.total(), 0.15);
        }
    }

    fn check_columns(&self) {
        let source = std::fs::read_to_string(in_repository("tests/truth/operators.py")).unwrap();
        let line = |mark: &str| 1 + source.lines().position(|line| line.ends_with(&format!("  # {mark}"))).unwrap();
        let stacks = self.case("columns");
        let cost = |function: &str, column: &str, mark: &str| {
            stacks.with(&[&format!("{function} AS {column} at operators.py:{}", line(mark))]).total()
        };
        let udfs = [cost("dear", "slow", "dear"), cost("cheap", "fast", "cheap")];
        let columns = ["wide", "narrow"].map(|column| cost("levenshtein", column, column));
        for ([larger, smaller], truth) in [(udfs, 75.0), (columns, 80.0)] {
            let error = 100.0 * larger / (larger + smaller) - truth;
            assert!(error.abs() <= sampling_error((larger + smaller) / 1e6), "{stacks:?}");
        }
        for marker in ["[serialization]", "[worker start-up]"] {
            assert!(self.by_operator.with(&[marker]).total() > 0.0, "{marker}");
        }
        for (function, column) in [("parse_url", "path"), ("sha2", "top"), ("from_json", "json")] {
            assert!(cost(function, column, column) > 0.0, "{function}: {stacks:?}");
        }
        let title = format!(": save at operators.py:{} (columns)", line("save"));
        assert!(stacks.0.iter().any(|(path, _)| path[0].ends_with(&title)), "{stacks:?}");
        assert_eq!(self.operators("limit", "CollectLimit")[0]["rows"], 20);
    }

    fn check_unended(&self) {
        assert!(self.plan("unended")["running"] == true && !self.operators("unended", "Range").is_empty());
        on_operators(&self.case("unended")).assert_share(&["HashAggregate #*", "levenshtein*"], 0.8);
    }

    fn check_stages(&self) {
        for when in ["in-turn", "at-once"] {
            for case in ["large", "small"].map(|size| format!("{size}-{when}")) {
                assert_near(self.case(&case).total(), self.printed["cpu"][&case].as_f64().unwrap(), 0.25);
                // The shuffle's own work is real, and takes up to a fifth on a slow disk.
                on_operators(&self.case(&case)).assert_share(&["Filter #*", "levenshtein*"], 0.6);
            }
        }
    }

    fn check_kinds(&self) {
        on_operators(&self.case("write")).assert_share(&["WriteFiles #*"], 0.5);
        on_operators(&self.case("python")).assert_share(&["BatchEvalPython #*"], 0.6);
        let of_python = self.profile.stacks("--by process,operator --where operator=^BatchEvalPython");
        of_python.assert_share(&["python*"], 0.4);
        self.case("broadcast").assert_share(&["driver", "BroadcastExchange #*"], 0.1);
        for (case, operator) in [("window", "Window #*"), ("join", "Sort #*"), ("join", "Exchange #*")] {
            self.case(case).assert_share(&[operator], 0.05);
        }
        self.by_operator.assert_share(&["job *", "stage *", "[no operator]"], 0.001);
        // Their frames are the same, and one reads nine times the rows.
        let scans = Vec::from_iter(self.operators("union", "Scan").iter().map(|scan| scan["self"].as_f64().unwrap()));
        assert!(scans[0] > 0.0 && scans[1] > 1.5 * scans[0], "{scans:?}");

        // Spark counts a task's CPU time by its thread's clock, without its last steps.
        let (join, truth) = (self.case("join"), self.printed["cpu"]["join"].as_f64().unwrap());
        let in_plan = self.operators("join", "").iter().map(|it| it["self"].as_f64().unwrap()).sum::<f64>();
        assert_eq!(in_plan, join.total());
        assert_near(in_plan, truth, 0.1);
        on_operators(&join).assert_share(&["query *", "stage *", "SortMergeJoin #*"], 0.02);
        let stages = self.plan("join")["stages"].as_array().unwrap();
        let sum = |field: &str| stages.iter().map(|stage| stage[field].as_i64().unwrap()).sum::<i64>();
        assert!(sum("shuffle_read") == sum("shuffle_written") && sum("shuffle_read") > 1 << 20 && sum("elapsed") > 0);

        assert!(self.finding("python-udf").contains("EvalPython") && self.finding("spill").contains("(join)"));
        assert!(["(skew)", "It read 400,000 rows"].iter().all(|part| self.finding("task-skew").contains(part)));
    }

    fn check_unfused(&self) {
        assert_mix(&self.case("fallback"), 1e6, 0.05);
        assert!(self.finding("codegen-fallback").contains("(fallback)"));
    }

    fn check_redacted(&self) {
        let case = "account *********(redacted)";
        assert!(self.operators(case, "Filter")[0]["detail"].as_str().unwrap().contains("*********(redacted)"));
        self.case(case).assert_share(&["Filter #*", "levenshtein*"], 0.05);
        assert!(!written_of_queries(&self.profile).contains(SECRET));
    }

    fn check_explain(&self) {
        let explained = self.printed["results"]["explain"].as_str().unwrap();
        assert!(explained.contains("levenshteinDistance") && !explained.contains("/*@"), "{explained}");
        // This join's code is only a comment, and Spark keeps the blank line after it.
        let join = self.printed["results"]["empty join"].as_str().unwrap();
        let next = join.lines().skip_while(|line| !line.ends_with("simply returns nothing.")).nth(1);
        assert!(next.is_some_and(|line| line.trim_end().ends_with("*/")), "{join}");
    }
}

#[test]
fn spark_4() {
    let _alone = alone();
    let inlined = if is_thorough() { "inlined" } else { "" };
    let session = Session::record(
        SPARK_4,
        "",
        &format!("mix single {inlined} javac unfused stages kinds columns explain redacted unended"),
    );
    session.leave_for_the_viewers_tests();
    session.check_stacks();
    session.check_mix();
    session.check_single();
    assert_mix(&session.case("javac"), 1e6, 0.02);
    session.check_unfused();
    session.check_stages();
    session.check_kinds();
    session.check_columns();
    session.check_unended();
    session.check_explain();
    session.check_redacted();
    if is_thorough() {
        session.check_inlined();
    }
}

#[test]
fn spark_3_with_wall_and_alloc() {
    let _alone = alone();
    let more = if is_thorough() { "single unfused stages kinds" } else { "python" };
    let session = Session::record(SPARK_3, "-e cpu,wall,alloc", &format!("mix {more} columns explain redacted"));
    session.check_stacks();
    session.check_mix();
    session.check_columns();
    session.check_explain();
    session.check_redacted();
    assert_mix(&of_case(&session.profile.stacks("--by operator --metric wall"), "mix"), 1e6, 0.07);
    assert_mix(&of_case(&session.profile.stacks("--by operator --metric alloc"), "mix"), 524_288.0, 0.04);
    on_operators(&session.case("python")).assert_share(&["BatchEvalPython #*"], 0.3);
    let in_udf = session.profile.stacks("--by operator,code --focus python.<locals>.<lambda>");
    in_udf.assert_share(&["BatchEvalPython #*", "operators.*"], 0.95);
    // Another thread than the task's feeds the worker, and runs the filter.
    let python = of_case(&session.profile.stacks("--by operator,code"), "python");
    python.with(&[LEVENSHTEIN]).assert_share(&["Filter #*", "levenshtein*"], 0.95);
    if is_thorough() {
        session.check_single();
        session.check_unfused();
        session.check_stages();
        session.check_kinds();
    }
}

#[test]
fn a_cluster_with_a_killed_executor() {
    let _alone = alone();
    let profile = Recorder::new("").profile();
    let jar = text(profile.path.with_file_name("ascribe.jar"));
    succeed(Command::new(ASCRIBE).args(["spark-jar", "-o", &jar]));
    let arguments = format!("{jar} {}", text(&profile.path));
    let printed =
        succeed(command(&python(SPARK_4, "cluster.py", &arguments)).current_dir(profile.path.parent().unwrap()));
    assert_eq!(printed.lines().count(), 2, "{printed}");

    let report = profile.json("--top 1");
    assert_eq!(report["quality"]["status"], "incomplete");
    let runs = report["runs"].as_array().unwrap();
    assert!(
        runs.iter().any(|run| run["interval"] == 10_000_000) && runs.iter().any(|run| run["interval"] == 1_000_000)
    );
    let first = profile.stacks("--by operator --where operator=^query.0:").with(&["levenshtein*"]);
    assert_mix(&first, 1e7, 0.02);
    let executors = profile.stacks("--by process --where operator=^query.0: --where operator=^levenshtein");
    assert!(
        executors.0.len() == 2 && executors.0.iter().all(|(_, cpu)| *cpu > 0.3 * executors.total()),
        "{executors:?}"
    );
    executors.assert_share(&["java executor 0*"], 0.3);
    // The driver's plan has met the executors' samples.
    let plans = report["queries"].as_array().unwrap();
    let mut operators = plans[0]["operators"].as_array().unwrap().iter();
    let filter = operators.find(|it| it["name"].as_str().unwrap().starts_with("Filter")).unwrap();
    assert!(plans.len() == 2 && filter["rows"] == 80_000 && filter["per_row"].as_f64() > Some(100.0), "{plans:?}");

    let written = written_of_queries(&profile) + &report["runs"].to_string();
    assert!(written.contains("levenshteinDistance(") && !written.contains(SECRET));
    if is_thorough() {
        check_cluster_under_one_recorder();
    }
}

fn check_cluster_under_one_recorder() {
    let profile = record("-i 2ms", &python(SPARK_3, "cluster.py", "")).profile;
    assert_mix(&profile.stacks("--by operator --where operator=^query.0:").with(&["levenshtein*"]), 2e6, 0.02);
}

#[test]
fn an_unknown_version_falls_back_to_stages() {
    let _turn = turn();
    for version in [8, 25] {
        let Recorded { profile, stdout, .. } = record("", &java(version, "org.apache.spark.executor.Executor"));
        assert_eq!(stdout, "posted\ndone\n");
        let unhooked = profile.diagnostic("spark-unhooked").unwrap();
        assert!(unhooked.contains("CodegenSupport.produce") && unhooked.contains("by stage"), "{unhooked}");
        assert!(!unhooked.contains("TaskRunner") && !unhooked.contains("Jdk"), "{unhooked}");
        assert!(profile.diagnostic("spark-hook-failed").unwrap().contains("SparkListenerJobEnd.jobId"));
        let stacks = profile.stacks("--by operator");
        let cost = |stage| stacks.with(&["query 7", stage, "[no operator]"]).total();
        assert_near(cost("stage 3"), 450e6, 0.15);
        assert!(cost("stage 1") > 120e6, "{stacks:?}");
    }
}
