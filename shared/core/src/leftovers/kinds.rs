//! One row for each kind of leftover: how it is recognised, what it costs, and the command that a person may run.

use crate::model::{LOG_GROUP_PREFIX, Remnant, RemnantKind, Tags};
use crate::prices::{self, Usd};
use crate::recognise::{self, CSI_TAGS, OwningCluster, ProfileMaker};
use crate::text::Command;

pub(super) struct Row {
    pub kind: RemnantKind,
    /// For one, and for several.
    pub nouns: (&'static str, &'static str),
    pub harm: Harm,
    pub holds_data: bool,
    /// Given the thing and the region.
    pub recognise: fn(&Remnant, &str) -> Claim,
    pub price: fn(&Remnant) -> Option<Usd>,
    /// What to know before running the commands.
    pub caution: &'static str,
    pub commands: fn(&Remnant, &str) -> Vec<Command>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Harm {
    Billed,
    /// It can fail the next creation of a cluster of that name.
    BlocksName,
    UsesQuota,
}

/// Whose a thing is. The text is the evidence.
pub(super) enum Claim {
    Of(String, &'static str),
    ProbablyOf(String, &'static str),
    /// Some cluster's, and nothing says which.
    Nameless(&'static str),
    /// Only its tags can tell. Holds the cluster that its name suggests.
    AskTags(Option<String>),
    /// Nobody's, several clusters', or another region's.
    None,
}

pub(super) const ROWS: &[Row] = &[
    Row {
        kind: RemnantKind::Volume,
        nouns: ("volume", "volumes"),
        holds_data: true,
        harm: Harm::Billed,
        recognise: |it, _| stored_data(&it.tags, "tagged as the cluster's own"),
        price: |it| Some(prices::VOLUME_PER_GIB.iter().find(|(class, _)| *class == it.class)?.1.for_bytes(it.bytes?)),
        caution: "If nobody needs the data",
        commands: |it, region| vec![Command::aws("ec2 delete-volume", region).flag("volume-id", &it.id)],
    },
    Row {
        kind: RemnantKind::Snapshot,
        nouns: ("snapshot", "snapshots"),
        holds_data: true,
        harm: Harm::Billed,
        recognise: |snapshot, _| match snapshot.tags.has("aws:backup:source-resource")
            || snapshot.tags.has("dlm:managed")
        {
            // A backup plan copies its volume's tags, and ends it by a schedule of its own.
            true => Claim::None,
            false => stored_data(&snapshot.tags, "tagged as the cluster's own"),
        },
        price: |it| Some(prices::SNAPSHOT_PER_GIB.for_bytes(it.bytes?)),
        caution: "The price is a ceiling, as only changed blocks are billed. If nobody needs the data",
        commands: |it, region| vec![Command::aws("ec2 delete-snapshot", region).flag("snapshot-id", &it.id)],
    },
    Row {
        kind: RemnantKind::Address,
        nouns: ("address", "addresses"),
        holds_data: false,
        harm: Harm::Billed,
        recognise: |it, _| by_tags(&it.tags, "idle, and tagged as the cluster's own"),
        price: |_| Some(prices::ADDRESS),
        caution: "If no DNS record or allow list names it",
        commands: |it, region| vec![Command::aws("ec2 release-address", region).flag("allocation-id", &it.id)],
    },
    Row {
        kind: RemnantKind::LogGroup,
        nouns: ("log group", "log groups"),
        holds_data: true,
        harm: Harm::BlocksName,
        recognise: |group, _| match group
            .id
            .strip_prefix(LOG_GROUP_PREFIX)
            .and_then(|rest| rest.strip_suffix("/cluster"))
        {
            Some(name) => Claim::Of(name.into(), "named as EKS names the control plane's logs"),
            None => Claim::None,
        },
        price: |it| Some(prices::LOGS_PER_GIB.for_bytes(it.bytes?)),
        caution: "Terraform cannot create a cluster's log group while this one has the name. If nobody needs the logs",
        commands: |it, region| vec![Command::aws("logs delete-log-group", region).flag("log-group-name", &it.id)],
    },
    Row {
        kind: RemnantKind::LaunchTemplate,
        nouns: ("launch template", "launch templates"),
        holds_data: false,
        harm: Harm::UsesQuota,
        recognise: |template, _| match template.name.starts_with("karpenter.k8s.aws/") {
            true => by_tags(&template.tags, "named by Karpenter, and tagged as the cluster's own"),
            false => Claim::None,
        },
        price: |_| None,
        caution: "Free, but counted against a quota. To delete",
        commands: |it, region| {
            vec![Command::aws("ec2 delete-launch-template", region).flag("launch-template-id", &it.id)]
        },
    },
    Row {
        kind: RemnantKind::InstanceProfile,
        nouns: ("instance profile", "instance profiles"),
        holds_data: false,
        harm: Harm::UsesQuota,
        recognise: karpenters_profile,
        price: |_| None,
        caution: "Free, but a role cannot be deleted while it is in one. If no instance has it",
        commands: |profile, _| {
            let iam = |words| Command::new(words).flag("instance-profile-name", &profile.id);
            let roles = profile.members.iter();
            let emptied = roles.map(|role| iam("aws iam remove-role-from-instance-profile").flag("role-name", role));
            emptied.chain([iam("aws iam delete-instance-profile")]).collect()
        },
    },
    Row {
        kind: RemnantKind::OidcProvider,
        nouns: ("OIDC provider", "OIDC providers"),
        holds_data: false,
        harm: Harm::UsesQuota,
        recognise: clusters_provider,
        price: |_| None,
        caution: "Free. If it serves no cluster in another account",
        commands: |it, _| {
            vec![Command::new("aws iam delete-open-id-connect-provider").flag("open-id-connect-provider-arn", &it.id)]
        },
    },
];

/// Tags that name a cluster on these kinds only. On anything in a VPC they would prove too little.
const MORE_NAME_TAGS: [&str; 3] =
    ["karpenter.k8s.aws/cluster", "alpha.eksctl.io/cluster-name", "eksctl.cluster.k8s.io/v1alpha1/cluster-name"];

fn owner(tags: &Tags) -> OwningCluster {
    let named = MORE_NAME_TAGS.iter().filter_map(|key| tags.get(key));
    named.fold(OwningCluster::of(tags), |owner, name| owner.and(OwningCluster::Cluster(name.into())))
}

fn by_tags(tags: &Tags, evidence: &'static str) -> Claim {
    match owner(tags) {
        OwningCluster::Cluster(name) => Claim::Of(name.into(), evidence),
        OwningCluster::Untagged | OwningCluster::Shared(_) => Claim::None,
    }
}

/// The EBS CSI driver writes its cluster's name only if it has been told it.
fn stored_data(tags: &Tags, evidence: &'static str) -> Claim {
    let is_claimed = CSI_TAGS.iter().any(|key| tags.has(key));
    match is_claimed && owner(tags) == OwningCluster::Untagged {
        true => Claim::Nameless("made by Kubernetes, and not in use"),
        false => by_tags(tags, evidence),
    }
}

/// IAM is global and clusters' names are per region, so a profile is a cluster's for certain only if it names the region.
fn karpenters_profile(profile: &Remnant, region: &str) -> Claim {
    match recognise::of_profile(&profile.name, &profile.id, &profile.tags) {
        ProfileMaker::NodeClass { cluster, region: Some(its_region) } if its_region == region => {
            Claim::Of(cluster.into(), "its path or tags name Karpenter, this region and the cluster")
        }
        ProfileMaker::NodeClass { cluster, region: None } => {
            Claim::ProbablyOf(cluster.into(), "the tags name a node class and the cluster, but no region")
        }
        ProfileMaker::NamedLikeKarpenters { cluster } => Claim::AskTags(Some(cluster.into())),
        ProfileMaker::NodeClass { .. } | ProfileMaker::Nodegroup | ProfileMaker::Unknown => Claim::None,
    }
}

/// `oidc.eks.eu-west-1.amazonaws.com/id/1A2B`, from a provider's ARN or a cluster's URL.
pub(super) fn issuer_in(text: &str) -> Option<&str> {
    text.split_once(":oidc-provider/").or(text.split_once("://")).map(|(_, issuer)| issuer)
}

/// An issuer has no cluster's name in it, and may be that of a cluster in another account.
fn clusters_provider(provider: &Remnant, region: &str) -> Claim {
    if !issuer_in(&provider.id).is_some_and(|it| it.starts_with(&format!("oidc.eks.{region}."))) {
        return Claim::None;
    }
    match owner(&provider.tags) {
        OwningCluster::Cluster(name) => {
            Claim::ProbablyOf(name.into(), "tagged as the cluster's, and no cluster here has that issuer")
        }
        OwningCluster::Untagged if provider.tags.0.is_empty() => Claim::AskTags(None),
        OwningCluster::Untagged => Claim::Nameless(NO_ISSUER),
        OwningCluster::Shared(_) => Claim::None,
    }
}

pub(super) const NO_ISSUER: &str = "no cluster of this account and region has that issuer";
