//! What is doomed with no stack: by a refusal within a cluster's teardown, or by an operator's word.

use janitor_core::model::resource_type::{CLUSTER, SUBNET, VPC};
use janitor_sim::build::GuardDuty;
use janitor_sim::{Destroy, hours, minutes};

use super::*;

/// Terraform's cluster `shop`. A database's rule names its group, and GuardDuty watches its VPC.
struct Teardown {
    aws: Account,
    net: Network,
    group: String,
    rule: String,
    guard: GuardDuty,
    settings: Settings,
}

type Step = fn(&mut Teardown);

/// As a tool does. The second call comes once the janitor is there, and has seen whether the cluster is gone.
fn keep_trying(
    aws: &mut Account,
    id: &str,
    delete: fn(&mut Account, &str, Caller) -> janitor_core::error::CloudResult<()>,
) {
    delete(aws, id, Caller::User).unwrap_err();
    let id = id.to_owned();
    aws.after(seconds(20), move |aws| drop(delete(aws, &id, Caller::User)));
}

impl Teardown {
    fn new() -> Self {
        let mut aws = Account::new();
        let net = aws.network();
        aws.cluster(&net, "shop");
        let group = aws.group(&net, "shop-nodes").owned_by("shop").id();
        let default = aws.has.groups.values().find(|it| it.name == "default").unwrap().id.clone();
        let (rule, guard) = (aws.rule(&default, &group).id(), aws.guardduty(&net));
        let settings =
            Settings { remove_unowned_interfaces: true, terminate_orphan_nodes: true, ..Settings::default() };
        Self { aws, net, group, rule, guard, settings }
    }

    fn end_cluster(&mut self) {
        self.aws.delete_cluster("shop", Caller::User).unwrap();
        self.aws.wait(minutes(10));
    }

    fn refuse_group(&mut self) {
        keep_trying(&mut self.aws, &self.group, Account::delete_group);
    }

    fn refuse_subnet(&mut self) {
        keep_trying(&mut self.aws, &self.net.subnet, Account::delete_subnet);
    }

    fn refuse_vpc(&mut self) {
        keep_trying(&mut self.aws, &self.net.vpc, Account::delete_vpc);
    }

    fn refuse_all(&mut self) {
        self.refuse_group();
        self.refuse_subnet();
        self.refuse_vpc();
    }

    fn put_in_stack(&mut self) {
        self.aws.stack("standing").with("Group", GROUP, &self.group).network(&self.net);
    }

    /// Gives GuardDuty's endpoint an interface in a second subnet, which it returns.
    fn second_subnet(&mut self) -> String {
        let second = self.aws.subnet(&self.net.vpc);
        self.aws.service_interface(&second, &format!("VPC Endpoint Interface {}", self.guard.endpoint));
        second.subnet
    }

    /// Whether the rule was revoked, and whether the endpoint was deleted.
    fn outcome(self, command: Option<(Target, Settings)>) -> (bool, bool) {
        let mut janitor = Deployment::with(World::new(self.aws), self.settings);
        command.into_iter().for_each(|(target, settings)| janitor.fix(seconds(30), target, settings));
        janitor.settle();
        (janitor.changed().contains(&self.rule), janitor.changed().contains(&self.guard.endpoint))
    }
}

#[test]
fn a_destroy_that_only_a_rule_and_guardduty_hold_passes_first_time() {
    let Teardown { mut aws, net, group, rule, guard, .. } = Teardown::new();
    aws.destroy(&[(CLUSTER, "shop"), (GROUP, &group), (SUBNET, &net.subnet), (VPC, &net.vpc)]);
    let janitor = run(aws);
    janitor.assert_changed([&rule, &guard.endpoint, &guard.group]);
    assert_eq!(janitor.account().destroys(), [Destroy::Succeeded]);
}

#[test]
fn each_refusal_dooms_its_own_subject_only() {
    let refusals: [(Step, _); 3] = [
        (Teardown::refuse_group, (true, false)),
        (Teardown::refuse_subnet, (false, true)),
        (Teardown::refuse_vpc, (false, true)),
    ];
    for (refuse, expected) in refusals {
        let mut it = Teardown::new();
        it.end_cluster();
        it.aws.wait(minutes(100));
        refuse(&mut it);
        assert_eq!(it.outcome(None), expected);
    }
}

#[test]
fn refusals_doom_nothing_unless_there_are_two_and_the_last_is_fresh_and_after_the_clusters_end() {
    // In minutes after `DeleteCluster`, which takes nine. The janitor hears of each after `delay`.
    let cases: [(&[i64], i64, bool); 6] = [
        (&[12, 13], 0, true),
        (&[5, 12], 0, true),
        (&[12], 0, false),
        (&[3, 5], 0, false),
        (&[12, 60], 0, false),
        (&[12, 13], 11, false),
    ];
    for (times, delay, dooms) in cases {
        let mut it = Teardown::new();
        it.aws.delete_cluster("shop", Caller::User).unwrap();
        for time in times {
            let group = it.group.clone();
            it.aws.after(minutes(*time), move |aws| {
                aws.delete_group(&group, Caller::User).unwrap_err();
                let event = aws.events.pop().unwrap();
                aws.after(minutes(delay), move |aws| aws.events.extend([event.clone(), event]));
            });
        }
        assert_eq!(it.outcome(None), (dooms, false), "{times:?} {delay}");
    }
}

#[test]
fn a_refusal_outside_a_teardown_dooms_nothing() {
    let histories: [(&str, Step); 8] = [
        ("the cluster lives", |_| {}),
        ("no cluster is on record", |it| {
            it.end_cluster();
            it.aws.events.clear();
        }),
        ("the record is over two hours old", |it| {
            it.end_cluster();
            it.aws.wait(minutes(111));
        }),
        ("the name lives again", |it| {
            it.end_cluster();
            it.aws.creating_cluster(&it.net, "shop");
        }),
        ("the cluster had the keep tag", |it| {
            it.aws.keep("shop");
            it.end_cluster();
        }),
        ("the cluster is outside the pattern", |it| {
            it.settings.cluster_name_pattern = "ci-*".into();
            it.end_cluster();
        }),
        ("the VPC has the keep tag", |it| {
            it.aws.keep(&it.net.vpc);
            it.end_cluster();
        }),
        ("a stack owns them", |it| {
            it.put_in_stack();
            it.end_cluster();
        }),
    ];
    for (name, history) in histories {
        let mut it = Teardown::new();
        history(&mut it);
        it.refuse_all();
        assert_eq!(it.outcome(None), (false, false), "{name}");
    }
}

#[test]
fn neither_a_request_nor_an_old_refusal_dooms_anything() {
    for was_refused in [false, true] {
        let mut it = Teardown::new();
        it.end_cluster();
        if was_refused {
            it.refuse_all();
        }
        it.aws.wait(minutes(11));
        for request in
            [json!({"securityGroup": it.group}), json!({"subnet": it.net.subnet}), json!({"vpc": it.net.vpc})]
        {
            it.aws.request(request);
        }
        assert_eq!(it.outcome(None), (false, false));
    }
}

#[test]
fn a_refusal_from_before_the_clusters_deletion_dooms_nothing() {
    for lead in [5, 0] {
        let mut it = Teardown::new();
        it.refuse_all();
        it.aws.wait(seconds(lead));
        it.aws.delete_cluster("shop", Caller::User).unwrap();
        it.aws.wait(seconds(545));
        assert_eq!(it.outcome(None), (false, false), "{lead} seconds before");
    }
}

#[test]
fn the_endpoints_other_subnet_must_be_refused_within_the_teardown_too() {
    let mut it = Teardown::new();
    let second = it.second_subnet();
    it.aws.delete_subnet(&second, Caller::User).unwrap_err();
    it.aws.wait(seconds(5));
    it.aws.delete_cluster("shop", Caller::User).unwrap();
    it.aws.wait(seconds(545));
    it.refuse_subnet();
    assert_eq!(it.outcome(None), (false, false));
}

#[test]
fn a_group_must_be_owned_by_that_cluster_alone() {
    let owned = "kubernetes.io/cluster/shop";
    let tags: [&[_]; 5] = [
        &[],
        &[(owned, "shared")],
        &[("KubernetesCluster", "shop")],
        &[("kubernetes.io/cluster/shop-2", "owned")],
        &[(owned, "owned"), ("kubernetes.io/cluster/blog", "owned")],
    ];
    for (tags, by_command) in itertools::iproduct!(tags, [false, true]) {
        let mut it = Teardown::new();
        it.aws.has.groups.get_mut(&it.group).unwrap().tags = tags.iter().copied().collect();
        it.aws.eks_group(&it.net, "shop");
        it.end_cluster();
        it.refuse_group();
        let command = by_command.then(|| (cluster("shop"), Settings::default().stating(|it| it.with_groups = true)));
        assert_eq!(it.outcome(command), (false, false), "{tags:?}");
    }
}

#[test]
fn the_endpoint_goes_only_when_every_subnet_of_it_is_doomed() {
    type Second = fn(&mut Account, &str);
    let refuse: Second = |aws, id| keep_trying(aws, id, Account::delete_subnet);
    let in_stack: Second = |aws, id| drop(aws.stack("standing").with("Subnet", SUBNET, id));
    let cases: [(&[Second], bool); 4] =
        [(&[], false), (&[refuse], true), (&[Account::keep, refuse], false), (&[in_stack, refuse], false)];
    for (steps, goes) in cases {
        let mut it = Teardown::new();
        let second = it.second_subnet();
        it.end_cluster();
        it.refuse_subnet();
        steps.iter().for_each(|step| step(&mut it.aws, &second));
        assert_eq!(it.outcome(None), (false, goes));
    }
}

#[test]
fn guardduty_stays_where_another_cluster_lives() {
    let mut it = Teardown::new();
    it.aws.creating_cluster(&it.net, "blog");
    it.end_cluster();
    it.refuse_all();
    assert_eq!(it.outcome(None), (true, false));
}

#[test]
fn a_teardown_opens_no_other_rule_and_proves_no_other_cluster_dead() {
    let things: [fn(&mut Teardown) -> String; 4] = [
        |it| it.aws.interface(&it.net, "reserved").in_group(&it.group).id(),
        |it| it.aws.ingress(&it.net, "blog", "web").balancer,
        |it| {
            let elsewhere = it.aws.subnet(&it.net.vpc);
            let node = it.aws.node(&elsewhere, "shop", &[]).id();
            it.aws.pod_interface(&it.net, &node).in_group(&it.group).id()
        },
        |it| {
            it.aws.eks_group(&it.net, "blog");
            it.aws.karpenter_node(&it.net, "blog", &[&it.group]).id()
        },
    ];
    for make in things {
        let mut it = Teardown::new();
        let id = make(&mut it);
        it.end_cluster();
        it.refuse_all();
        let mut janitor = run_with(it.aws, it.settings.clone());
        assert!(!janitor.changed().contains(&id), "{}", janitor.notices());
        // An operator's word does.
        it.settings.stated.gone.insert("blog".into());
        janitor.fix(hours(1), Target::Subnet { id: it.net.subnet }, it.settings.stating(|it| it.being_deleted = true));
        janitor.settle();
        assert!(janitor.changed().contains(&id), "{id}");
    }
}

#[test]
fn an_operator_says_that_one_resource_is_being_deleted() {
    type Case = (fn(&Teardown) -> Target, (bool, bool));
    let cases: [Case; 3] = [
        (|it| Target::SecurityGroup { id: it.group.clone() }, (true, false)),
        (|it| Target::Subnet { id: it.net.subnet.clone() }, (false, true)),
        (|it| Target::Vpc { id: it.net.vpc.clone().into() }, (true, true)),
    ];
    for ((target, expected), being_deleted, has_stack) in itertools::iproduct!(cases, [true, false], [true, false]) {
        let mut it = Teardown::new();
        if has_stack {
            it.put_in_stack();
        }
        it.end_cluster();
        it.aws.events.clear();
        let command = (target(&it), Settings::default().stating(|it| it.being_deleted = being_deleted));
        assert_eq!(it.outcome(Some(command)), if being_deleted && !has_stack { expected } else { (false, false) });
    }
}

#[test]
fn an_operators_word_for_one_subnet_is_none_for_the_other() {
    let mut it = Teardown::new();
    it.second_subnet();
    it.end_cluster();
    let command =
        (Target::Subnet { id: it.net.subnet.clone() }, Settings::default().stating(|it| it.being_deleted = true));
    assert_eq!(it.outcome(Some(command)), (false, false));
}

#[test]
fn an_operator_says_what_goes_with_a_cluster() {
    let cases: [(&str, Step, _); 7] = [
        ("it is dead", Teardown::end_cluster, (true, true)),
        ("it is deleting", |it| it.aws.delete_cluster("shop", Caller::User).unwrap(), (true, true)),
        ("it lives", |_| {}, (false, false)),
        (
            "it had the keep tag",
            |it| {
                it.aws.keep("shop");
                it.aws.delete_cluster("shop", Caller::User).unwrap();
            },
            (false, false),
        ),
        (
            "a stack owns them",
            |it| {
                it.put_in_stack();
                it.end_cluster();
            },
            (false, false),
        ),
        (
            "another cluster lives there",
            |it| {
                it.aws.creating_cluster(&it.net, "blog");
                it.end_cluster();
            },
            (true, false),
        ),
        (
            "two VPCs hold its groups",
            |it| {
                let other = it.aws.network();
                it.aws.eks_group(&other, "shop");
                it.end_cluster();
            },
            (true, false),
        ),
    ];
    for ((name, history, (rule, endpoint)), with_vpc) in itertools::iproduct!(cases, [false, true]) {
        let mut it = Teardown::new();
        history(&mut it);
        let command =
            (cluster("shop"), Settings::default().stating(|it| (it.with_vpc, it.with_groups) = (with_vpc, !with_vpc)));
        assert_eq!(it.outcome(Some(command)), (if with_vpc { endpoint } else { rule }, endpoint && with_vpc), "{name}");
    }
}
