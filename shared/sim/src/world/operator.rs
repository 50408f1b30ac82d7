//! A person who runs the command: their session in a world, and their machine's disk.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use async_trait::async_trait;
use chrono::TimeDelta;
use itertools::Itertools;
use janitor_core::Time;
use janitor_core::error::{CloudError, CloudResult, ErrorKind};
use janitor_core::model::{ClusterName, StackId};
use janitor_core::ports::{Clock, Cloud, ClusterDeletion, DeployedJanitor, Files, Regions, Session};

use super::World;
use crate::ACCOUNT_ID;

/// A session. Unless a deployment runs meanwhile, its futures never wait, so any executor can run them.
#[derive(Clone)]
pub struct Operator {
    pub world: World,
    /// By home region and name.
    pub deployed: BTreeMap<(String, String), DeployedJanitor>,
    /// What the organisation's hub has logged, and when. `None` if this account has no hub.
    pub hub_log: Option<Vec<(Time, String)>>,
}

impl Operator {
    /// In an account where no janitor is deployed.
    pub fn new(world: &World) -> Self {
        Self { world: world.clone(), deployed: BTreeMap::new(), hub_log: None }
    }
}

#[async_trait(?Send)]
impl Session for Operator {
    fn account(&self) -> &str {
        ACCOUNT_ID
    }

    async fn deployment(&self, home: &str, name: &str) -> CloudResult<Option<DeployedJanitor>> {
        self.region(home).stack(StackId::new(name)).await?;
        Ok(self.deployed.get(&(home.into(), name.into())).cloned())
    }

    async fn cluster_token(&self, _region: &str, cluster: &ClusterName) -> CloudResult<String> {
        Ok(format!("{cluster}-{}", self.now().timestamp()))
    }

    async fn cluster_deletions(&self, region: &str) -> CloudResult<Vec<ClusterDeletion>> {
        let since = self.now() - TimeDelta::days(90);
        let all = || Ok(self.world.account_in(region).cluster_deletions.clone());
        Ok(self.world.call("cloudtrail:LookupEvents", all).await?.into_iter().filter(|it| it.at >= since).collect())
    }

    async fn hub_events(&self, _region: &str, since: Time) -> CloudResult<Vec<String>> {
        let action = "logs:FilterLogEvents";
        let missing = || CloudError::new(ErrorKind::Gone, action, "ResourceNotFoundException", "it does not exist");
        let log = self.world.call(action, || self.hub_log.as_ref().ok_or_else(missing)).await?;
        Ok(log.iter().filter(|(at, _)| *at >= since).map(|(_, event)| event.clone()).collect())
    }
}

impl Regions<dyn Cloud> for Operator {
    fn region(&self, name: &str) -> Rc<dyn Cloud> {
        self.world.region(name)
    }
}

#[async_trait(?Send)]
impl Clock for Operator {
    fn now(&self) -> Time {
        self.world.now()
    }

    async fn sleep(&self, duration: TimeDelta) {
        self.world.sleep(duration).await;
    }
}

#[derive(Default)]
pub struct MemoryFiles {
    pub files: RefCell<BTreeMap<PathBuf, String>>,
    pub is_read_only: Cell<bool>,
}

impl Files for MemoryFiles {
    fn list(&self, directory: &Path) -> io::Result<Vec<String>> {
        let files = self.files.borrow();
        let inside = files.keys().filter_map(|it| it.strip_prefix(directory).ok()?.iter().next()?.to_str());
        Ok(inside.dedup().map(str::to_owned).collect())
    }

    fn read(&self, file: &Path) -> io::Result<Vec<u8>> {
        self.files.borrow().get(file).map(|it| it.clone().into_bytes()).ok_or(io::ErrorKind::NotFound.into())
    }

    fn write(&self, file: &Path, text: &str) -> io::Result<()> {
        if self.is_read_only.get() {
            return Err(io::ErrorKind::ReadOnlyFilesystem.into());
        }
        self.files.borrow_mut().insert(file.into(), text.into());
        Ok(())
    }

    fn remove(&self, file: &Path) -> io::Result<()> {
        self.files.borrow_mut().remove(file).map(drop).ok_or(io::ErrorKind::NotFound.into())
    }

    fn show(&self, path: &Path) -> String {
        path.display().to_string()
    }
}
