//! Java handlers. The API travels in the binary as source, and the user's own JDK compiles it when it is first needed.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rowferry_core::{Error, Result, short_hash, state_folder};
use rowferry_local::folder_of;
use rowferry_local::platform::{PATH_LIST_SEPARATOR, create_private_folder};

macro_rules! sources {
    ($($class:literal),*) => {
        &[$((concat!($class, ".java"), include_str!(concat!("../../../../handlers/java/api/rowferry/", $class, ".java")))),*]
    };
}

const SOURCES: &[(&str, &str)] = sources![
    "Cells",
    "Column",
    "Handler",
    "Main",
    "Operation",
    "Row",
    "Session",
    "SourceFile",
    "Special",
    "Table",
    "Transaction"
];
const PACKAGE: &str = "rowferry";
const MAIN_CLASS: &str = "rowferry.Main";
const OLDEST_JAVA: &str = "17";
const CLASS_PATH_OPTIONS: [&str; 3] = ["-cp", "-classpath", "--class-path"];

pub struct JavaClass {
    /// Or a source file.
    pub class: String,
    class_path: Option<String>,
    jvm_options: Vec<String>,
}

impl JavaClass {
    pub fn parse(words: &[String]) -> Result<Self> {
        let wrong = || {
            Error::usage("a Java handler's last word must be its class or its source file").with_hint(
                "write 'java:-cp app.jar com.example.Audit', and give it settings with --handler-setting",
            )
        };
        let (class, options) =
            words.split_last().filter(|(class, _)| !class.starts_with('-')).ok_or_else(wrong)?;
        let mut java = Self { class: class.clone(), class_path: None, jvm_options: Vec::new() };
        let mut options = options.iter();
        let mut may_be_value = false;
        while let Some(option) = options.next() {
            match option.strip_prefix("--class-path=") {
                Some(path) => java.class_path = Some(path.to_owned()),
                None if CLASS_PATH_OPTIONS.contains(&option.as_str()) => {
                    java.class_path = Some(options.next().ok_or_else(wrong)?.clone());
                }
                None if option.starts_with(['-', '@']) || may_be_value => {
                    java.jvm_options.push(option.clone())
                }
                None => return Err(wrong()),
            }
            may_be_value = option.starts_with("--") && !option.contains('=');
        }
        Ok(java)
    }

    pub fn command(&self, given_state_folder: Option<&Path>) -> Result<Command> {
        let version = short_hash(SOURCES.iter().map(|(_, text)| *text));
        let api = state_folder(given_state_folder)?.join(format!("java-api-{version}.jar"));
        let failed = |cause| Error::io(format!("keep the Java API in {}", folder_of(&api).display()), cause);
        if !api.exists() {
            create_private_folder(folder_of(&api)).map_err(failed)?;
            write_api(&api)?;
        }
        let own = self.class_path.clone().map(Into::into).or_else(|| std::env::var_os("CLASSPATH"));
        let mut class_path = std::path::absolute(&api).map_err(failed)?.into_os_string();
        class_path.extend([PATH_LIST_SEPARATOR.into(), own.unwrap_or_else(|| ".".into())]);
        let mut command = Command::new(tool("java"));
        command.args(&self.jvm_options).arg("-cp").arg(class_path).args([MAIN_CLASS, &self.class]);
        Ok(command)
    }
}

/// Writes the API's classes and sources as a jar, which appears whole or not at all.
pub fn write_api(jar: &Path) -> Result<()> {
    let failed = |cause| Error::io(format!("write {}", jar.display()), cause);
    let work = tempfile::Builder::new().prefix(".java-api-").tempdir_in(folder_of(jar)).map_err(failed)?;
    let package = work.path().join(PACKAGE);
    fs::create_dir(&package).map_err(failed)?;
    SOURCES.iter().try_for_each(|(name, text)| fs::write(package.join(name), text)).map_err(failed)?;
    let files = SOURCES.iter().map(|(name, _)| *name);
    run("javac", ["--release", OLDEST_JAVA, "-proc:none", "-cp", "."].into_iter().chain(files), &package)?;
    run("jar", ["--create", "--file", "api.jar", PACKAGE], work.path())?;
    let made = work.path().join("api.jar");
    fs::File::open(&made)
        .and_then(|file| file.sync_all())
        .and_then(|()| fs::rename(made, jar))
        .map_err(failed)
}

fn tool(name: &str) -> PathBuf {
    let home = std::env::var_os("JAVA_HOME").filter(|home| !home.is_empty());
    home.map_or_else(|| name.into(), |home| Path::new(&home).join("bin").join(name))
}

fn run<'a>(name: &str, arguments: impl IntoIterator<Item = &'a str>, folder: &Path) -> Result<()> {
    let hint =
        format!("a Java handler needs a JDK, {OLDEST_JAVA} or later, in JAVA_HOME or else on the PATH");
    let output = Command::new(tool(name)).args(arguments).current_dir(folder).stdin(Stdio::null()).output();
    match output.map_err(|cause| Error::io(format!("run {name}"), cause).with_hint(&hint))? {
        output if output.status.success() => Ok(()),
        output => {
            let complaint = String::from_utf8_lossy(&output.stderr);
            Err(Error::usage(format!("{name} cannot build the Java API: {}", complaint.trim()))
                .with_hint(hint))
        }
    }
}
