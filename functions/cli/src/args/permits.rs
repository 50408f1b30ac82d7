//! The flags that stand for a deployment's parameters.

use clap::Args;
use janitor_core::settings::Settings;

use super::{named, trimmed};
use crate::failure::Failure;

#[derive(Debug, Default, Args)]
#[command(next_help_heading = "What may be removed")]
pub struct Permits {
    /// Also a dead cluster's Karpenter instances
    #[arg(long)]
    terminate_orphan_nodes: bool,
    /// Also detached interfaces of unknown make that hold a resource being deleted
    #[arg(long)]
    remove_unowned_interfaces: bool,
    /// Also what this cluster left: you vouch that it is gone. EKS must agree. May be repeated
    #[arg(long, value_name = "NAME")]
    cluster_is_gone: Vec<String>,
    /// Help only stacks whose name matches this, with * and ? as wildcards [default: *]
    #[arg(long, value_name = "PATTERN", value_parser = trimmed)]
    stack_name_pattern: Option<String>,
    /// Free only roles whose name matches this [default: eksctl-*]
    #[arg(long, value_name = "PATTERN", value_parser = trimmed)]
    role_name_pattern: Option<String>,
}

impl Permits {
    pub fn settings(&self) -> Result<Settings, Failure> {
        self.on_top_of(Settings::default())
    }

    pub fn on_top_of(&self, mut settings: Settings) -> Result<Settings, Failure> {
        for text in &self.cluster_is_gone {
            settings.vouched_gone.insert(named("cluster", text)?.name().into());
        }
        Ok(Settings {
            terminate_orphan_nodes: self.terminate_orphan_nodes || settings.terminate_orphan_nodes,
            remove_unowned_interfaces: self.remove_unowned_interfaces || settings.remove_unowned_interfaces,
            stack_name_pattern: self.stack_name_pattern.clone().unwrap_or(settings.stack_name_pattern),
            role_name_pattern: self.role_name_pattern.clone().unwrap_or(settings.role_name_pattern),
            operator: true,
            ..settings
        })
    }
}
