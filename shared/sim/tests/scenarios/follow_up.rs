//! A target that was reported as stuck gets a `resolved` event, and no notice, once a person has cleared it.

use janitor_core::report::Outcome;
use janitor_core::settings::{Mode, Settings};
use janitor_sim::{Account, Caller, Deployment, World, hours};

/// The outcomes of the events that came with no notice, after one more patrol.
fn after_patrol(janitor: &mut Deployment) -> Vec<Outcome> {
    janitor.account().after(hours(1), Account::patrol);
    janitor.settle();
    janitor.services().bare_events.borrow().iter().map(|report| report.outcome).collect()
}

#[test]
fn a_stack_that_a_person_finishes_is_resolved_once_in_either_mode_even_if_its_events_are_lost() {
    for (mode, loses_events) in itertools::iproduct!([Mode::Fix, Mode::Report], [false, true]) {
        let mut aws = Account::new();
        let shop = aws.eksctl_cluster("shop");
        let database = aws.database(&shop.network).in_group(&shop.shared_group).id();
        aws.fail_stack(&shop.stack);
        let mut janitor = Deployment::with(World::new(aws), Settings { mode, ..Settings::default() });
        janitor.settle();
        let notices = janitor.reports().len();
        assert_eq!(after_patrol(&mut janitor), []);

        janitor.account().has.interfaces.remove(&database);
        assert_eq!(after_patrol(&mut janitor), [], "its stack is still failed, and no check resumes that");
        janitor.account().delete_stack(&shop.stack).unwrap();
        if loses_events {
            janitor.account().wait(hours(1));
            janitor.account().events.clear();
        }
        assert_eq!([after_patrol(&mut janitor), after_patrol(&mut janitor)], [[Outcome::Resolved]; 2]);
        assert_eq!(janitor.reports().len(), notices);
    }
}

#[test]
fn a_dead_cluster_is_resolved_once_nothing_of_it_is_left_in_a_vpc_that_stays() {
    let mut aws = Account::new();
    let network = aws.network();
    aws.cluster(&network, "shop");
    let service = aws.classic_service(&network, "shop", "front");
    aws.keep(&service.balancer);
    aws.delete_cluster("shop", Caller::User).unwrap();
    let mut janitor = Deployment::new(aws);
    janitor.settle();
    assert_eq!(after_patrol(&mut janitor), []);

    janitor.account().delete_balancer(&service.balancer).unwrap();
    assert_eq!(after_patrol(&mut janitor), [], "its security group is left, and no check removes that");
    janitor.account().has.groups.remove(&service.group);
    assert_eq!(after_patrol(&mut janitor), [Outcome::Resolved]);
}

#[test]
fn the_hubs_dashboard_reads_only_fields_that_a_report_has() {
    let mut aws = Account::new();
    let shop = aws.eksctl_cluster("shop");
    aws.ingress(&shop.network, "shop", "front");
    aws.fail_stack(&shop.stack);
    let network = aws.network();
    aws.cluster(&network, "blog");
    let nodes = aws.nodegroup(&network, "blog", "spot");
    aws.future_leak(&network, &nodes.node).in_group(&nodes.remote_access_group);
    aws.delete_nodegroup(&nodes.id, Caller::User).unwrap();
    aws.cluster(&network, "wiki");
    aws.ingress(&network, "wiki", "front");
    aws.delete_cluster("wiki", Caller::User).unwrap();
    let mut janitor = Deployment::with(World::new(aws), Settings { mode: Mode::Report, ..Settings::default() });
    janitor.settle();
    let reports = serde_json::to_value(janitor.reports()).unwrap();

    let is_in_path = |letter: char| letter.is_alphabetic() || letter == '.';
    let fields = include_str!("../../../../infra/hub.yaml").split("detail.").skip(1);
    let paths: Vec<_> = fields.filter_map(|text| text.split(|letter| !is_in_path(letter)).next()).collect();
    assert!(paths.contains(&"counts.wouldRemove") && paths.contains(&"stillFailed"), "{paths:?}");
    for path in paths.into_iter().filter(|path| !path.is_empty()) {
        let pointer = format!("/{}", path.replace('.', "/"));
        assert!(reports.as_array().unwrap().iter().any(|report| report.pointer(&pointer).is_some()), "{path}");
    }
}
