//! RDS's instances, by which a notice can name the owner of an interface.

use janitor_core::error::CloudResult;
use janitor_core::model::Database;

use crate::error::gather;

pub(super) async fn all(rds: &aws_sdk_rds::Client) -> CloudResult<Vec<Database>> {
    gather("rds:DescribeDBInstances", rds.describe_db_instances().into_paginator().items().send(), |database| {
        let subnets = database.db_subnet_group.and_then(|it| it.subnets).into_iter().flatten();
        Database {
            id: database.db_instance_identifier.unwrap_or_default(),
            cluster: database.db_cluster_identifier,
            subnets: subnets.filter_map(|it| it.subnet_identifier).collect(),
            groups: database
                .vpc_security_groups
                .into_iter()
                .flatten()
                .filter_map(|it| it.vpc_security_group_id)
                .collect(),
        }
    })
    .await
}
