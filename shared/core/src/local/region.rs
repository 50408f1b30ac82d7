//! The ports and the settings with which the command works.

use std::rc::Rc;

use crate::ports::{Clock, Cloud, Regions};
use crate::settings::Settings;

/// One region of an account, as an operator sees it.
#[derive(Clone)]
pub struct Local<'a> {
    pub cloud: Rc<dyn Cloud>,
    pub clock: &'a dyn Clock,
    pub account: &'a str,
    pub region: &'a str,
    pub settings: &'a Settings,
}

impl Regions<dyn Cloud> for Local<'_> {
    fn region(&self, _name: &str) -> Rc<dyn Cloud> {
        self.cloud.clone()
    }
}
