//! The one duty of ReplicaDB's start script that its users rely on: containers pass a whole options file in
//! `REPLICADB_CONFIGURATION`, and then name the place where the script saves it.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rowferry_core::{Error, Result};

pub fn save_configuration(program: &Path, variable: impl Fn(&str) -> Option<OsString>) -> Result<()> {
    let variable = |name| variable(name).filter(|value| !value.is_empty());
    let Some(text) = variable("REPLICADB_CONFIGURATION") else { return Ok(()) };
    // The script takes the folder above its own `bin` for its home.
    let above_bin = || program.parent().filter(|folder| folder.ends_with("bin"))?.parent().map(PathBuf::from);
    let home = || variable("REPLICADB_HOME").map(PathBuf::from).or_else(above_bin);
    let folder = variable("REPLICADB_CONF_DIR").map(PathBuf::from).or_else(|| Some(home()?.join("conf")));
    let folder = folder.ok_or_else(|| {
        Error::usage("REPLICADB_CONFIGURATION is set, but there is no folder to save it in")
            .with_hint("set REPLICADB_CONF_DIR or REPLICADB_HOME")
    })?;
    save(&text, &folder)
        .map_err(|cause| Error::io(format!("save REPLICADB_CONFIGURATION in {}", folder.display()), cause))
}

/// The file is private to its owner, and another run never sees half of it.
fn save(text: &OsStr, folder: &Path) -> io::Result<()> {
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&[text.as_encoded_bytes(), b"\n"].concat())?;
    file.persist(folder.join("replicadb.conf"))?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use rowferry_local::platform::is_private;

    use super::*;

    #[test]
    fn the_text_is_saved_privately_where_the_script_would_put_it() {
        let root = tempfile::tempdir().unwrap();
        let save = |program: &str, folders: &[&str]| {
            save_configuration(&root.path().join(program), |name| match name {
                "REPLICADB_CONFIGURATION" => Some("jobs=2".into()),
                _ => folders.contains(&name).then(|| root.path().join(name).into()),
            })
        };
        let cases: [(&[&str], &str); 3] = [
            (&["REPLICADB_CONF_DIR", "REPLICADB_HOME"], "REPLICADB_CONF_DIR"),
            (&["REPLICADB_HOME"], "REPLICADB_HOME/conf"),
            (&[], "conf"),
        ];
        for (folders, expected) in cases {
            save("bin/replicadb", folders).unwrap();
            let path = root.path().join(expected).join("replicadb.conf");
            assert_eq!(std::fs::read_to_string(&path).unwrap(), "jobs=2\n");
            assert!(is_private(&path).unwrap());
        }
        assert!(save("replicadb", &[]).unwrap_err().to_string().contains("REPLICADB_CONF_DIR"));
    }
}
