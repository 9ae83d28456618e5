//! A bucket of the test server, as MinIO's own client sees it.

use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::clients::output;
use crate::{Address, Engine};

pub struct Bucket {
    pub name: String,
    pub(crate) server: Address,
}

/// The variables that lead a run to this server, with static keys.
pub fn s3_variables(server: &Address) -> [(&'static str, String); 3] {
    [
        ("AWS_ENDPOINT_URL", format!("{}://{}:{}", server.scheme, server.host, server.port)),
        ("AWS_ACCESS_KEY_ID", server.user.clone()),
        ("AWS_SECRET_ACCESS_KEY", server.password.clone()),
    ]
}

impl Bucket {
    /// Runs `mc`, to which the server is `store`, and returns the JSON that it prints.
    fn mc(&self, arguments: &[&str], input: &str) -> Result<Vec<Value>, String> {
        let home = TempDir::new().expect("a temporary folder");
        let mut command = Command::new(Engine::Minio.client().expect("the test declares its engines"));
        let url = Address { database: String::new(), ..self.server.clone() }.to_string();
        command.env_clear().env("HOME", home.path()).env("MC_UPDATE", "off");
        command.env("MC_HOST_store", url.trim_end_matches('/')).arg("--json").args(arguments);
        Ok(output(command, input)?.lines().filter_map(|line| serde_json::from_str(line).ok()).collect())
    }

    #[track_caller]
    fn run(&self, arguments: &[&str]) -> Vec<Value> {
        self.mc(arguments, "").unwrap_or_else(|error| panic!("mc refused {arguments:?}: {error}"))
    }

    fn path(&self, key: &str) -> String {
        format!("store/{}/{key}", self.name)
    }

    pub(crate) fn make(&self) {
        self.run(&["mb", &self.path("")]);
    }

    /// Best effort: a failure here must not hide the test's own.
    pub(crate) fn remove(&self) {
        drop(self.mc(&["rb", "--force", &self.path("")], ""));
    }

    pub(crate) fn upload(&self, path: &str, key: &str) {
        self.run(&["cp", path, &self.path(key)]);
    }

    pub(crate) fn download(&self, key: &str, path: &str) {
        self.run(&["cp", &self.path(key), path]);
    }

    fn list(&self, flags: &[&str], folder: &str) -> Vec<String> {
        let folder = format!("{}/", self.path(folder).trim_end_matches('/'));
        let entries = self.run(&[&["ls"], flags, &[&folder]].concat());
        entries
            .iter()
            .filter_map(|entry| Some(entry["key"].as_str()?.trim_end_matches('/').to_owned()))
            .collect()
    }

    pub(crate) fn names_in(&self, folder: &str) -> Vec<String> {
        self.list(&[], folder)
    }

    /// Of all its objects, in order.
    pub fn keys(&self) -> Vec<String> {
        self.list(&["--recursive"], "")
    }

    /// Whether an upload to this key was begun, and neither completed nor aborted.
    pub fn has_open_upload(&self, key: &str) -> bool {
        !self.run(&["ls", "--incomplete", "--recursive", &self.path(key)]).is_empty()
    }

    /// Makes a user who may do just this in the bucket, such as `s3:PutObject`.
    pub fn add_user(&self, actions: &[&str]) -> Address {
        let (user, password) = (format!("{}-{}", self.name, actions.len()), "a-users-secret".to_owned());
        let resources = ["", "/*"].map(|keys| format!("arn:aws:s3:::{}{keys}", self.name));
        let statement = serde_json::json!({"Effect": "Allow", "Action": actions, "Resource": resources});
        let policy = serde_json::json!({"Version": "2012-10-17", "Statement": [statement]}).to_string();
        self.mc(&["admin", "policy", "create", "store", &user, "/dev/stdin"], &policy)
            .expect("the policy is made");
        self.run(&["admin", "user", "add", "store", &user, &password]);
        self.entitle(&user, true);
        Address { user, password, ..self.server.clone() }
    }

    /// Gives such a user its rights, or takes them all.
    pub fn entitle(&self, user: &str, has_rights: bool) {
        self.run(&[
            "admin",
            "policy",
            if has_rights { "attach" } else { "detach" },
            "store",
            user,
            "--user",
            user,
        ]);
    }
}
