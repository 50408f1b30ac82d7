//! A real program that stands in for `terraform` or `tofu`, where the guard asks one about its state or its plan.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

/// A file that this process has had open cannot be run while another thread forks, so a shell writes the program.
const INSTALL: &str = r#"cat > "$0" <<'END' && chmod +x "$0"
#!/bin/sh
echo "$@" >> "$0.calls"
for word; do test -e "$0.refuses-$word" && exit 1; done
for word; do test "$word" = plan && exit 0; done
exec cat "$0.json"
END"#;

pub struct Program {
    pub path: PathBuf,
    _folder: TempDir,
}

impl Program {
    /// The program prints `shown` for any subcommand but `plan`, whose output `guard` may pass on to the person.
    pub fn showing(name: &str, shown: &Value) -> Self {
        let folder = TempDir::new().expect("a folder can be made");
        let path = folder.path().join(name);
        assert!(Command::new("/bin/sh").args(["-c", INSTALL]).arg(&path).status().is_ok_and(|it| it.success()));
        let program = Self { path, _folder: folder };
        program.write("json", &shown.to_string());
        program
    }

    /// Its state has this cluster, in the mode `managed` or `data`. Its plan deletes a managed one.
    pub fn with_cluster(name: &str, mode: &str, arn: &str) -> Self {
        let values = json!({"arn": arn, "password": "hunter2"});
        let resource = json!({"mode": mode, "type": "aws_eks_cluster", "values": values});
        let change =
            json!({"mode": mode, "type": "aws_eks_cluster", "change": {"actions": ["delete"], "before": values}});
        let state = json!({"root_module": {"child_modules": [{"resources": [resource]}]}});
        Self::showing(name, &json!({"values": state, "resource_changes": [change]}))
    }

    /// The program fails whenever this word is among its arguments.
    #[must_use]
    pub fn refusing(self, word: &str) -> Self {
        self.write(&format!("refuses-{word}"), "");
        self
    }

    /// The arguments of each call so far.
    pub fn calls(&self) -> Vec<String> {
        fs::read_to_string(self.path.with_extension("calls")).unwrap_or_default().lines().map(Into::into).collect()
    }

    fn write(&self, extension: &str, text: &str) {
        fs::write(self.path.with_extension(extension), text).expect("the folder is this program's own");
    }
}

impl std::fmt::Display for Program {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.path.display().fmt(f)
    }
}
