//! The listings of what is reported and never removed. Whose each thing is, `janitor-core` decides.

use aws_sdk_ec2::types::Filter;
use janitor_core::error::CloudResult;
use janitor_core::model::{GIB, LOG_GROUP_PREFIX, Remnant, RemnantKind, Selection};
use janitor_core::recognise::{CLUSTER_NAME_TAGS, CLUSTER_TAG_PREFIX, CSI_TAGS};

use super::AwsCloud;
use super::ec2::{Ec2, PAGE, filter_by, tags};
use super::iam::{self, Iam};
use crate::clock::time;
use crate::convert::word;
use crate::error::{Classify, gather, unless_gone};
use janitor_core::Time;

/// The largest pages that these two calls take.
const VOLUMES_PER_PAGE: i32 = 500;
const TEMPLATES_PER_PAGE: i32 = 200;

pub(super) async fn list(cloud: &AwsCloud, kind: RemnantKind, selection: &Selection) -> CloudResult<Vec<Remnant>> {
    match (kind, selection) {
        (RemnantKind::Volume, _) => volume_remnants(cloud.ec2(), selection).await,
        (RemnantKind::Snapshot, _) => snapshots(cloud.ec2(), selection).await,
        (RemnantKind::Address, _) => addresses(cloud.ec2()).await,
        (RemnantKind::LogGroup, _) => log_groups(&aws_sdk_cloudwatchlogs::Client::new(&cloud.config), selection).await,
        (RemnantKind::LaunchTemplate, _) => launch_templates(cloud.ec2()).await,
        (RemnantKind::InstanceProfile, Selection::One(name)) => instance_profile(cloud.iam(), name).await,
        (RemnantKind::InstanceProfile, _) => instance_profiles(cloud.iam()).await,
        (RemnantKind::OidcProvider, Selection::One(arn)) => oidc_provider(cloud.iam(), arn).await,
        (RemnantKind::OidcProvider, _) => oidc_providers(cloud.iam()).await,
    }
}

/// EC2's filters cannot say "this key or that value", so this takes whatever has a key that Kubernetes writes.
fn made_by_kubernetes(selection: &Selection) -> Filter {
    let owned = match selection {
        Selection::OfCluster(name) => format!("{CLUSTER_TAG_PREFIX}{name}"),
        Selection::All | Selection::One(_) => format!("{CLUSTER_TAG_PREFIX}*"),
    };
    let nameless = (*selection == Selection::All).then_some(CSI_TAGS).into_iter().flatten();
    filter_by("tag-key", CLUSTER_NAME_TAGS.into_iter().chain(nameless).map(str::to_owned).chain([owned]))
}

fn bytes(gib: Option<i32>) -> Option<u64> {
    Some(u64::try_from(gib?).ok()? * GIB)
}

async fn volume_remnants(ec2: &Ec2, selection: &Selection) -> CloudResult<Vec<Remnant>> {
    let call = ec2.0.describe_volumes().filters(made_by_kubernetes(selection)).include_managed_resources(true);
    gather("ec2:DescribeVolumes", call.max_results(VOLUMES_PER_PAGE).into_paginator().items().send(), |volume| {
        Remnant {
            id: volume.volume_id.unwrap_or_default(),
            class: word(volume.volume_type),
            created_at: time(volume.create_time),
            bytes: bytes(volume.size),
            in_use: word(volume.state) != "available",
            tags: tags(volume.tags),
            ..Remnant::default()
        }
    })
    .await
}

async fn snapshots(ec2: &Ec2, selection: &Selection) -> CloudResult<Vec<Remnant>> {
    let call = ec2.0.describe_snapshots().owner_ids("self").filters(made_by_kubernetes(selection));
    gather("ec2:DescribeSnapshots", call.max_results(PAGE).into_paginator().items().send(), |snapshot| Remnant {
        id: snapshot.snapshot_id.unwrap_or_default(),
        bytes: snapshot.full_snapshot_size_in_bytes.and_then(|it| it.try_into().ok()).or(bytes(snapshot.volume_size)),
        created_at: time(snapshot.start_time),
        in_use: word(snapshot.state) == "pending",
        tags: tags(snapshot.tags),
        ..Remnant::default()
    })
    .await
}

async fn addresses(ec2: &Ec2) -> CloudResult<Vec<Remnant>> {
    let found =
        ec2.0.describe_addresses().send().await.during("ec2:DescribeAddresses")?.addresses.into_iter().flatten();
    let remnants = found.map(|address| Remnant {
        id: address.allocation_id.unwrap_or_default(),
        name: address.public_ip.unwrap_or_default(),
        in_use: [address.association_id, address.network_interface_id, address.instance_id]
            .iter()
            .flatten()
            .any(|id| !id.is_empty()),
        tags: tags(address.tags),
        ..Remnant::default()
    });
    Ok(remnants.collect())
}

async fn log_groups(logs: &aws_sdk_cloudwatchlogs::Client, selection: &Selection) -> CloudResult<Vec<Remnant>> {
    let prefix = match selection {
        Selection::OfCluster(name) => format!("{LOG_GROUP_PREFIX}{name}/"),
        Selection::All | Selection::One(_) => LOG_GROUP_PREFIX.into(),
    };
    let items = logs.describe_log_groups().log_group_name_prefix(prefix).into_paginator().items().send();
    gather("logs:DescribeLogGroups", items, |group| Remnant {
        id: group.log_group_name.unwrap_or_default(),
        created_at: group.creation_time.and_then(Time::from_timestamp_millis),
        bytes: group.stored_bytes.and_then(|it| it.try_into().ok()),
        ..Remnant::default()
    })
    .await
}

async fn launch_templates(ec2: &Ec2) -> CloudResult<Vec<Remnant>> {
    let items = ec2.0.describe_launch_templates().max_results(TEMPLATES_PER_PAGE).into_paginator().items().send();
    gather("ec2:DescribeLaunchTemplates", items, |template| Remnant {
        id: template.launch_template_id.unwrap_or_default(),
        name: template.launch_template_name.unwrap_or_default(),
        created_at: time(template.create_time),
        tags: tags(template.tags),
        ..Remnant::default()
    })
    .await
}

fn profile_remnant(profile: aws_sdk_iam::types::InstanceProfile) -> Remnant {
    Remnant {
        id: profile.instance_profile_name,
        created_at: time(Some(profile.create_date)),
        name: Some(profile.path).filter(|path| path != "/").unwrap_or_default(),
        members: profile.roles.into_iter().map(|role| role.role_name).collect(),
        tags: iam::tags(profile.tags),
        ..Remnant::default()
    }
}

async fn instance_profiles(iam: &Iam) -> CloudResult<Vec<Remnant>> {
    let items = iam.0.list_instance_profiles().max_items(PAGE).into_paginator().items().send();
    gather("iam:ListInstanceProfiles", items, profile_remnant).await
}

async fn instance_profile(iam: &Iam, name: &str) -> CloudResult<Vec<Remnant>> {
    let reply = iam.0.get_instance_profile().instance_profile_name(name).send().await.during("iam:GetInstanceProfile");
    Ok(unless_gone(reply)?.and_then(|it| it.instance_profile).map(profile_remnant).into_iter().collect())
}

async fn oidc_providers(iam: &Iam) -> CloudResult<Vec<Remnant>> {
    let reply = iam.0.list_open_id_connect_providers().send().await.during("iam:ListOpenIDConnectProviders")?;
    let arns = reply.open_id_connect_provider_list.into_iter().flatten().filter_map(|it| it.arn);
    Ok(arns.map(|id| Remnant { id, ..Remnant::default() }).collect())
}

async fn oidc_provider(iam: &Iam, arn: &str) -> CloudResult<Vec<Remnant>> {
    let call = iam.0.get_open_id_connect_provider().open_id_connect_provider_arn(arn);
    let found = unless_gone(call.send().await.during("iam:GetOpenIDConnectProvider"))?;
    Ok(found.map(|it| Remnant { id: arn.into(), tags: iam::tags(it.tags), ..Remnant::default() }).into_iter().collect())
}
