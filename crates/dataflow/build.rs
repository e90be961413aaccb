//! Compiles the Spark plugin in `java/`, and lists its class files. Without a JDK the list is empty.

#[path = "../agent/javac.rs"]
mod javac;

use std::path::{Path, PathBuf};
use std::{env, fs};

/// What the plugin uses of Spark and Hadoop, so that the build needs neither. `scripts/lint` compiles it against both.
const STUBS: [(&str, &str); 11] = [
    ("spark/SparkContext", "class SparkContext {}"),
    ("spark/SparkConf", "abstract class SparkConf { public abstract String get(String key, String otherwise); }"),
    (
        "spark/deploy/SparkHadoopUtil",
        "abstract class SparkHadoopUtil { public static native SparkHadoopUtil get();
         public abstract Configuration newConfiguration(SparkConf conf); }",
    ),
    ("spark/api/plugin/PluginContext", "interface PluginContext { SparkConf conf(); String executorID(); }"),
    (
        "spark/api/plugin/SparkPlugin",
        "interface SparkPlugin { DriverPlugin driverPlugin(); ExecutorPlugin executorPlugin(); }",
    ),
    (
        "spark/api/plugin/DriverPlugin",
        "interface DriverPlugin { Map<String, String> init(SparkContext spark, PluginContext context);
         void registerMetrics(String application, PluginContext context); void shutdown(); }",
    ),
    (
        "spark/api/plugin/ExecutorPlugin",
        "interface ExecutorPlugin { void init(PluginContext context, Map<String, String> conf); void shutdown(); }",
    ),
    ("hadoop/conf/Configuration", "class Configuration { public native void setBoolean(String key, boolean value); }"),
    (
        "hadoop/fs/Path",
        "class Path { public Path(String path) {} public Path(URI path) {} public Path(Path parent, String name) {}
         public native URI toUri(); }",
    ),
    ("hadoop/fs/permission/FsPermission", "class FsPermission { public FsPermission(String mode) {} }"),
    (
        "hadoop/fs/FileSystem",
        "abstract class FileSystem {
         public static native FileSystem newInstance(URI uri, Configuration conf) throws IOException;
         public abstract URI getUri();
         public abstract void setWriteChecksum(boolean write);
         public abstract boolean exists(Path path) throws IOException;
         public abstract boolean mkdirs(Path path) throws IOException;
         public abstract void setPermission(Path path, FsPermission permission) throws IOException;
         public abstract boolean delete(Path path, boolean recursive) throws IOException;
         public abstract boolean rename(Path from, Path to) throws IOException;
         public abstract void copyFromLocalFile(boolean move, boolean replace, Path from, Path to) throws IOException; }",
    ),
];
const IMPORTS: &str = "import java.io.IOException; import java.net.URI; import java.util.Map;
    import org.apache.hadoop.fs.permission.FsPermission;
    import org.apache.hadoop.conf.Configuration; import org.apache.spark.SparkConf; import org.apache.spark.SparkContext;";

fn write_stub(folder: &Path, name: &str, declaration: &str) -> PathBuf {
    let (package, class) = name.rsplit_once('/').expect("a stub has a package");
    let (path, package) = (folder.join(format!("{class}.java")), package.replace('/', "."));
    fs::write(&path, format!("package org.apache.{package}; {IMPORTS} public {declaration}"))
        .expect("OUT_DIR is writable");
    path
}

fn main() {
    println!("cargo::rerun-if-changed=java");
    println!("cargo::rerun-if-env-changed=JAVA_HOME");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let classes = out.join("classes");
    let _ = fs::remove_dir_all(&classes);
    if let Some(compiler) = javac::Compiler::find() {
        let stubs = STUBS.map(|(name, declaration)| write_stub(&out, name, declaration));
        compiler.compile(&[javac::entries(Path::new("java")), stubs.into()].concat(), &classes);
    }
    let entry = |file: &PathBuf| format!("({:?}, include_bytes!({file:?})),", file.file_name().unwrap_or_default());
    let entries: String = javac::entries(&classes.join("ascribe")).iter().map(entry).collect();
    fs::write(out.join("classes.rs"), format!("&[{entries}]")).expect("OUT_DIR is writable");
}
