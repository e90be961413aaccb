//! Shortens a command line to what names the program, since any argument may be a secret.
//!
//! A word is kept only where the launcher's own syntax says that it names code. At a word whose meaning is not known,
//! the rest is dropped.

use std::path::Path;

/// How a launcher reads the words before the code that it runs.
struct Launcher {
    /// The next word, or what follows `=`, names the code.
    naming: &'static [&'static str],
    /// The next word is a value.
    with_value: &'static [&'static str],
    /// Whether an option stands alone.
    is_switch: fn(&str) -> bool,
}

/// Whether it is a group of these one-letter options.
fn is_made_of(option: &str, letters: &str) -> bool {
    option.len() > 1 && option[1..].chars().all(|letter| letters.contains(letter))
}

fn has_value(option: &str) -> bool {
    option.starts_with("--") && option.contains('=')
}

const JAVA: Launcher = Launcher {
    naming: &["-jar", "-m", "--module"],
    with_value: &[
        "-cp",
        "-classpath",
        "--class-path",
        "-p",
        "--module-path",
        "--upgrade-module-path",
        "--add-modules",
        "--limit-modules",
        "--add-exports",
        "--add-opens",
        "--add-reads",
        "--patch-module",
        "--enable-native-access",
        "--source",
    ],
    is_switch: |option| {
        let is_known = ["--enable-preview", "--show-version", "--show-module-resolution", "--disable-@files"];
        !option.starts_with("--") && option != "-d" || has_value(option) || is_known.contains(&option)
    },
};

const PYTHON: Launcher = Launcher {
    naming: &["-m"],
    with_value: &["-X", "-W", "--check-hash-based-pycs"],
    is_switch: |option| is_made_of(option, "bBdEiIOPqRsSuvx") || option.starts_with("-X") || option.starts_with("-W"),
};

const SHELL: Launcher = Launcher {
    naming: &[],
    with_value: &["-o", "-O", "-eo", "-euo", "-euxo"],
    is_switch: |option| is_made_of(option, "aeEfluvx") || ["--login", "--norc", "--noprofile"].contains(&option),
};

const SPARK_SUBMIT: Launcher = Launcher {
    naming: &[],
    with_value: &[
        "--master",
        "--remote",
        "--deploy-mode",
        "--class",
        "--name",
        "--jars",
        "--packages",
        "--exclude-packages",
        "--repositories",
        "--py-files",
        "--files",
        "--archives",
        "--conf",
        "-c",
        "--properties-file",
        "--driver-memory",
        "--driver-cores",
        "--driver-java-options",
        "--driver-library-path",
        "--driver-class-path",
        "--executor-memory",
        "--executor-cores",
        "--total-executor-cores",
        "--num-executors",
        "--proxy-user",
        "--principal",
        "--keytab",
        "--queue",
    ],
    is_switch: |option| has_value(option) || ["-v", "--verbose", "--supervise"].contains(&option),
};

/// These take a script as their first word that is no option.
const INTERPRETER: Launcher = Launcher {
    naming: &[],
    with_value: &[],
    is_switch: |option| has_value(option) && !option.starts_with("--eval") && !option.starts_with("--print"),
};

/// These run the command that follows their own options.
const WRAPPERS: [&str; 13] = [
    "env", "nice", "nohup", "setsid", "stdbuf", "taskset", "numactl", "time", "timeout", "mpirun", "mpiexec", "srun",
    "perf",
];

/// Without its folder and its version.
fn name_of(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program).trim_end_matches(|last: char| last.is_ascii_digit() || last == '.')
}

fn launcher(program: &str) -> Option<&'static Launcher> {
    match name_of(program) {
        "java" => Some(&JAVA),
        "python" | "pypy" => Some(&PYTHON),
        "sh" | "bash" | "dash" | "zsh" | "ksh" => Some(&SHELL),
        "spark-submit" => Some(&SPARK_SUBMIT),
        "node" | "nodejs" | "ruby" | "perl" | "php" | "lua" | "luajit" | "julia" | "Rscript" => Some(&INTERPRETER),
        _ => None,
    }
}

/// A URL may hold a password before its path, and a token after it.
fn without_credentials(code: &str) -> &str {
    match code.split_once("://") {
        Some((_, rest)) => rest.split(['?', '#']).next().and_then(|it| it.rsplit_once('/')).map_or("", |it| it.1),
        None => code,
    }
}

impl Launcher {
    /// The words that name the code.
    fn code<'a>(&self, arguments: &[&'a str]) -> Option<Vec<&'a str>> {
        let mut words = arguments.iter();
        loop {
            let word = *words.next()?;
            match word.split_once('=') {
                Some((option, code)) if self.naming.contains(&option) => return Some(vec![option, code]),
                _ if self.naming.contains(&word) => return Some([vec![word], self.code(words.as_slice())?].concat()),
                _ if self.with_value.contains(&word) => _ = words.next(),
                _ if word.starts_with('-') => (self.is_switch)(word).then_some(())?,
                // The file may name the main class, and then all that follows is for the program.
                _ if word.starts_with('@') => {
                    let rest = words.as_slice().windows(2).find(|pair| pair[0] == "-jar" && pair[1].ends_with(".jar"));
                    return rest.map(<[_]>::to_vec);
                }
                _ => return Some(vec![word]),
            }
        }
    }
}

/// The command that a wrapper runs, if it is certain where that begins.
fn wrapped<'a, 'w>(arguments: &'w [&'a str]) -> Option<&'w [&'a str]> {
    let is_own = |word: &str| {
        word.starts_with(|first: char| first == '-' || first.is_ascii_digit()) || word.contains('=') || word == "record"
    };
    let start = arguments.iter().position(|word| !is_own(word))?;
    let is_certain = launcher(arguments[start]).is_some() || start > 0 && arguments[start - 1] == "--";
    is_certain.then(|| &arguments[start..])
}

fn shorten<'a>(command: &[&'a str]) -> Vec<&'a str> {
    let Some((&program, arguments)) = command.split_first() else { return Vec::new() };
    let code = match launcher(program) {
        Some(launcher) => launcher.code(arguments),
        None if WRAPPERS.contains(&name_of(program)) => wrapped(arguments).map(|inner| match launcher(inner[0]) {
            Some(_) => shorten(inner),
            None => vec!["--", inner[0]],
        }),
        None => None,
    };
    [program].into_iter().chain(code.into_iter().flatten().map(without_credentials)).collect()
}

/// The program, and its main class, jar, module or script.
pub fn shortened(command: &[String]) -> Vec<String> {
    let mut words: Vec<&str> = command.iter().map(String::as_str).collect();
    // A process that sets its own title has its whole command line in one word.
    if let Some(title) = command.first().filter(|first| !Path::new(first).is_file()) {
        words.splice(..1, title.split_whitespace());
    }
    shorten(&words).into_iter().map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_names_the_code_stays() {
        for (command, expected) in [
            ("/jdk/bin/java -Ddb=SECRET -Xmx1g -cp a.jar:b org.Main SECRET", "/jdk/bin/java org.Main"),
            ("java -javaagent:a.jar=SECRET --add-opens a/b=c -jar app.jar -p SECRET", "java -jar app.jar"),
            ("java -jar -Dkey=SECRET app.jar SECRET", "java -jar app.jar"),
            ("java -p mods --module=shop/shop.Main SECRET", "java --module shop/shop.Main"),
            ("java --enable-preview --source 21 Main.java SECRET", "java Main.java"),
            ("java @options SECRET", "java"),
            ("java @options -jar app.jar SECRET", "java -jar app.jar"),
            ("java --new-option SECRET Main", "java"),
            ("python3.12 -uB -X dev -Wignore train.py --token SECRET", "python3.12 train.py"),
            ("python -m http.server SECRET", "python -m http.server"),
            ("python -c SECRET", "python"),
            ("python -uc SECRET", "python"),
            ("python - SECRET", "python"),
            ("bash -euo pipefail run.sh SECRET", "bash run.sh"),
            ("sh -ec SECRET", "sh"),
            ("node --max-old-space-size=99 server.js SECRET", "node server.js"),
            ("perl -e SECRET", "perl"),
            (
                "spark-submit --conf key=SECRET --class Job https://me:SECRET@host/job.jar?SECRET",
                "spark-submit job.jar",
            ),
            ("env KEY=SECRET taskset -c 0 java Main", "env"),
            ("env KEY=SECRET java -Dkey=SECRET Main SECRET", "env java Main"),
            ("mpirun -x SECRET ./solver", "mpirun"),
            ("perf record -F 99 -g -- ./solver SECRET", "perf -- ./solver"),
            ("./server SECRET", "./server"),
            ("mysql -u java SECRET", "mysql"),
            ("", ""),
        ] {
            let short = shortened(&Vec::from_iter(command.split_whitespace().map(String::from)));
            assert_eq!(short.join(" "), expected);
            assert_eq!(shortened(&short), short, "a stored command is shortened again when it is read");
            assert_eq!(shortened(&[command.into()]), short, "as a title");
        }
    }

    #[test]
    fn a_program_may_have_a_space_in_its_path() {
        let folder = tempfile::tempdir().unwrap();
        let program = folder.path().join("my server").display().to_string();
        std::fs::write(&program, "").unwrap();
        assert_eq!(shortened(&[program.clone(), "SECRET".into()]), [program]);
    }
}
