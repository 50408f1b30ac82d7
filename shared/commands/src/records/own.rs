//! The command's own records, in the formats of a deployed janitor's:
//!
//! ```text
//! ACCOUNT/REGION/jobs/FAMILY@MEMBER@RUN.json
//! ACCOUNT/REGION/journal/KEY@NUMBER@RUN.json
//! ACCOUNT/REGION/gone/NAME.json
//! ACCOUNT/REGION/restore/CLUSTER@RUN.json
//! ```
//!
//! A run writes only the files that end in its own id, so runs at once need no lock. Families, keys and names are hashed.

use std::io;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use janitor_core::Time;
use janitor_core::error::{CloudError, CloudResult, ErrorKind, Trouble};
use janitor_core::job::journal::Page;
use janitor_core::job::record::{Job, RETENTION, SharedTimestamp};
use janitor_core::job::stored::{self, Stored, to_json};
use janitor_core::model::ClusterName;
use janitor_core::ports::{Damaged, Files, JobWithJournal, StoredJobs};
use janitor_core::target::JobKey;
use janitor_core::text::decode;
use sha2::{Digest, Sha256};

const JOBS: &str = "jobs";
const JOURNAL: &str = "journal";
const GONE: &str = "gone";
const RESTORE: &str = "restore";

pub(crate) struct OwnRecords<'a> {
    files: &'a dyn Files,
    /// `ACCOUNT/REGION`.
    directory: PathBuf,
    /// When the run began, in milliseconds, and a random part.
    run: String,
}

impl<'a> OwnRecords<'a> {
    pub fn new(files: &'a dyn Files, account: &str, region: &str, now: Time) -> Self {
        let run = format!("{}-{}", now.timestamp_millis(), &uuid::Uuid::new_v4().simple().to_string()[..12]);
        Self { files, directory: Path::new(account).join(region), run }
    }

    /// For a run that may change something. Checks that it can write, and drops what has expired.
    pub fn prepare(&self, now: Time) -> CloudResult<()> {
        let probe = self.directory.join(&self.run);
        self.files
            .write(&probe, "")
            .and_then(|()| self.files.remove(&probe))
            .map_err(|it| self.failure("writing", &it))?;
        for kind in [JOBS, JOURNAL] {
            for name in self.names_in(&self.directory.join(kind))? {
                let began = parts(&name)
                    .and_then(|[.., run]| run.split('-').next()?.parse().ok())
                    .and_then(Time::from_timestamp_millis);
                if began.is_none_or(|time| time + RETENTION >= now) {
                    continue;
                }
                let file = self.directory.join(kind).join(&name);
                let may_hold_veto = kind == JOBS
                    && self.read::<Job>(&file).is_some_and(|it| it.map_or(true, |job| job.never_expires()));
                if !may_hold_veto {
                    // Another run may be doing the same.
                    let _ = self.files.remove(&file);
                }
            }
        }
        Ok(())
    }

    pub fn write_job(&self, job: &Job) -> CloudResult<()> {
        self.write(JOBS, &format!("{}@{}@{}", hash(&job.key.family), job.key.member.replace('/', "+"), self.run), job)
    }

    pub fn write_page(&self, key: &JobKey, page: &Page) -> CloudResult<()> {
        self.write(JOURNAL, &format!("{}@{:012}@{}", hash(&key.to_string()), page.number, self.run), page)
    }

    pub fn write_timestamp(&self, name: &str, timestamp: &SharedTimestamp) -> CloudResult<()> {
        self.write(GONE, &hash(name), timestamp)
    }

    /// Writes the manifests that undo a drain. Returns the file's path.
    pub fn write_manifests(&self, cluster: &ClusterName, text: &str) -> CloudResult<String> {
        let file = self.directory.join(RESTORE).join(format!("{cluster}@{}.json", self.run));
        self.files.write(&file, text).map_err(|error| self.failure("writing", &error))?;
        Ok(self.files.show(&file))
    }

    /// The jobs of one family, in this run and in others, with their journals. What is damaged is left out.
    pub fn runs_of(&self, family: &str) -> CloudResult<Vec<(Job, Vec<Page>)>> {
        let runs = self.runs_in(&self.directory, &hash(family))?.into_iter().flatten();
        Ok(runs.map(|(job, pages)| (job, pages.into_iter().flatten().collect())).collect())
    }

    pub fn timestamp(&self, name: &str) -> Option<SharedTimestamp> {
        self.read(&self.directory.join(GONE).join(hash(name) + ".json"))?.ok()
    }

    pub fn family_in_other_runs(&self, family: &str) -> CloudResult<StoredJobs> {
        let (directory, family) = (self.directory.join(JOBS), hash(family));
        let is_other_run = |name: &&String| parts(name).is_some_and(|[.., run]| run != self.run);
        let names = self.list(&directory, &family)?;
        Ok(names.iter().filter(is_other_run).filter_map(|name| self.read(&directory.join(name))).collect())
    }

    /// Of every region of the account.
    pub fn all_runs(&self) -> CloudResult<Vec<JobWithJournal>> {
        let account = self.directory.parent().expect("a region's folder is in its account's");
        self.list(account, "")?.iter().map(|region| self.runs_in(&account.join(region), "")).flatten_ok().collect()
    }

    /// The jobs whose files' names start with `prefix`.
    fn runs_in(&self, region: &Path, prefix: &str) -> CloudResult<Vec<JobWithJournal>> {
        let (jobs, journal) = (region.join(JOBS), region.join(JOURNAL));
        let page_names = self.list(&journal, "")?;
        let pages = page_names.iter().filter_map(|name| parts(name).map(|[key, _, run]| ((key, run), name)));
        let pages = pages.into_group_map();
        let past_run = |name: &String| {
            let ([.., run], job) = parts(name).zip(self.read::<Job>(&jobs.join(name)))?;
            Some(job.map(|job| {
                let key = hash(&job.key.to_string());
                let its_pages = pages.get(&(key.as_str(), run)).into_iter().flatten();
                (job, its_pages.filter_map(|name| self.read(&journal.join(name))).collect())
            }))
        };
        Ok(self.list(&jobs, prefix)?.iter().filter_map(past_run).collect())
    }

    /// The names in `directory` that start with `prefix`, in order.
    fn list(&self, directory: &Path, prefix: &str) -> CloudResult<Vec<String>> {
        Ok(self.names_in(directory)?.into_iter().filter(|name| name.starts_with(prefix)).sorted().collect())
    }

    fn names_in(&self, directory: &Path) -> CloudResult<Vec<String>> {
        self.files.list(directory).map_err(|it| self.failure("reading", &it))
    }

    /// `None` if it has gone since it was listed.
    fn read<T: Stored>(&self, file: &Path) -> Option<Result<T, Damaged>> {
        let opened = match self.files.read(file) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                return None;
            }
            Err(error) => Err(error.to_string()),
            Ok(bytes) => stored::open(&decode(&bytes)).map_err(|error| error.to_string()),
        };
        Some(opened.map_err(|cause| {
            Damaged {
                member: file
                    .file_name()
                    .and_then(|it| parts(it.to_str()?))
                    .map(|[_, it, _]| it.replace('+', "/"))
                    .unwrap_or_default(),
                description: format!("{}: {cause}", self.files.show(file)),
            }
        }))
    }

    fn write(&self, kind: &str, name: &str, document: &impl Stored) -> CloudResult<()> {
        let file = self.directory.join(kind).join(format!("{name}.json"));
        self.files.write(&file, &to_json(document)).map_err(|it| self.failure("writing", &it))
    }

    fn failure(&self, doing: &str, error: &io::Error) -> CloudError {
        let action = format!("{doing} the records in {}", self.files.show(&self.directory));
        CloudError::new(ErrorKind::Refused, &action, "RecordsUnusable", &error.to_string()).with(Trouble::OwnRecords)
    }
}

fn parts(name: &str) -> Option<[&str; 3]> {
    name.strip_suffix(".json")?.split('@').collect_array()
}

fn hash(text: &str) -> String {
    format!("{:.20x}", Sha256::digest(text))
}
