//! The machine that a command runs on.

use std::io;
use std::rc::Rc;

use async_trait::async_trait;
use janitor_core::ports::{Files, Session};
use janitor_core::report::{Layout, RunFlags};

use crate::console::{Console, Stop};
use crate::drain::Kubernetes;
use crate::failure::Failure;
use crate::guard::Wrapped;

#[async_trait(?Send)]
pub trait Machine {
    /// Also returns the region, which unless it is given comes from the usual AWS variables and files.
    async fn sign_in(&self, flags: &RunFlags, region: Option<&str>) -> Result<(Rc<dyn Session>, String), Failure>;
    /// Those of the AWS configuration.
    async fn profile_names(&self) -> Vec<String>;
    fn variable(&self, name: &str) -> Option<String>;
    fn files(&self) -> &dyn Files;
    fn kubernetes(&self) -> &dyn Kubernetes;

    /// Standard error, and the terminal.
    fn console(&self) -> &dyn Console;
    /// Once it has been taken, questions are asked on the terminal itself.
    fn standard_input(&self) -> Box<dyn io::Read>;
    /// This and the next are for standard output.
    fn print(&self, text: &str) -> io::Result<()>;
    fn layout(&self) -> Layout;

    /// From now on Ctrl-C asks for a stop.
    fn catch_signals(&self) -> io::Result<Stop>;
    /// For the command that the guard runs. From now on signals are passed on to that.
    fn wrap(&self) -> io::Result<Box<dyn Wrapped>>;
}
