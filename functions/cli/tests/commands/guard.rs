//! `guard` around a scripted command, on virtual time. The end-to-end tests have real commands and signals.

use std::cell::{Cell, RefCell};
use std::io;

use async_trait::async_trait;
use chrono::TimeDelta;
use eks_janitor::account::SessionFlags;
use eks_janitor::guard::{self, Ending, Guarded, Log, Options, State, Wrapped};
use janitor_core::Time;
use janitor_core::error::ErrorKind;
use janitor_core::model::resource_type::{CLUSTER, SUBNET, VPC};
use janitor_core::model::{DELETE_FAILED, DELETE_IN_PROGRESS, KEEP_TAG};
use janitor_core::ports::Clock;
use janitor_core::report::Outcome;
use janitor_sim::build::{Ingress, Network};
use janitor_sim::{Account, Caller, Destroy, Fault, World, minutes, seconds};

use crate::{NARROW, account, changed, named};

/// Gets the number of the run.
type Begins = Box<dyn Fn(&mut Account, u32)>;
/// Gets the number of the run and how long that has taken, and returns its exit status once it is over.
type Ends = Box<dyn Fn(u32, TimeDelta) -> Option<i32>>;

struct Script {
    world: World,
    begins: Begins,
    ends: Ends,
    interrupted_after: Option<TimeDelta>,
    began: Cell<Time>,
    state: Cell<State>,
}

impl Script {
    fn new(
        world: &World,
        begins: impl Fn(&mut Account, u32) + 'static,
        ends: impl Fn(u32, TimeDelta) -> Option<i32> + 'static,
    ) -> Self {
        let (begins, ends, began) = (Box::new(begins), Box::new(ends), world.now().into());
        Self { world: world.clone(), begins, ends, interrupted_after: None, began, state: Cell::default() }
    }

    /// Deletes cluster `shop`, its subnet and its VPC.
    fn terraform(world: &World, network: &Network) -> Self {
        let (network, seen) = (network.clone(), world.clone());
        let begins = move |aws: &mut Account, _| {
            let all = [(CLUSTER, "shop"), (SUBNET, network.subnet.as_str()), (VPC, network.vpc.as_str())];
            let left: Vec<_> = all.into_iter().filter(|(_, id)| aws.exists(id)).collect();
            aws.destroy(&left);
        };
        Self::new(world, begins, move |_, _| match seen.account().destroys().last()? {
            Destroy::Running => None,
            ended => Some((*ended == Destroy::Failed).into()),
        })
    }

    /// Its first run deletes cluster `shop`. Each run ends after a minute, the first with `status`.
    fn impatient(world: &World, status: i32) -> Self {
        let begins = |aws: &mut Account, run| {
            if run == 1 {
                aws.delete_cluster("shop", Caller::User).unwrap();
            }
        };
        Self::new(world, begins, move |run, took| (took >= minutes(1)).then_some(if run == 1 { status } else { 0 }))
    }

    fn declined(world: &World) -> Self {
        Self::new(world, |_, _| {}, |_, took| (took >= minutes(5)).then_some(7))
    }

    /// Returns the report, and what was printed on one line.
    async fn guard(&self, flags: &[&str]) -> (Guarded, String) {
        self.guard_with(&["shop"], 1, flags).await
    }

    async fn guard_with(&self, clusters: &[&str], retries: u32, flags: &[&str]) -> (Guarded, String) {
        let clusters: Vec<_> = clusters.iter().map(|it| named("cluster", it)).collect();
        let options = Options { clusters: &clusters, retries, timeout: minutes(40), flags: SessionFlags::default() };
        let screen = RefCell::new(String::new());
        let write = |text: &str| screen.borrow_mut().push_str(text);
        let account = account(&self.world, &[flags, &["--no-retry"]].concat());
        let guarded = guard::run(&account, &options, self, &Log::new(&write, NARROW)).await;
        println!("{}", screen.borrow());
        (guarded, screen.take().split_whitespace().collect::<Vec<_>>().join(" "))
    }
}

#[async_trait(?Send)]
impl Wrapped for Script {
    fn start(&self) -> io::Result<()> {
        let runs = self.state.get().runs + 1;
        self.state.set(State { runs, ..State::default() });
        self.began.set(self.world.now());
        (self.begins)(&mut self.world.account(), runs);
        Ok(())
    }

    fn state(&self) -> State {
        let (mut state, took) = (self.state.get(), self.world.now() - self.began.get());
        if state.is_running() {
            state.ending = (self.ends)(state.runs, took).map(Ending::Exited);
        }
        state.interruption = self.interrupted_after.filter(|after| took >= *after).map(|_| 2);
        self.state.set(state);
        state
    }

    /// The guard sees a change at its next poll.
    async fn changes_from(&self, _known: State) {
        std::future::pending().await
    }
}

/// A live cluster with no stack, and an ingress of which Terraform knows nothing.
fn shop() -> (World, Network, Ingress) {
    let mut aws = Account::new();
    let network = aws.network();
    aws.cluster(&network, "shop");
    let ingress = aws.ingress(&network, "shop", "front");
    (World::new(aws), network, ingress)
}

fn outcome(guarded: &Guarded) -> (i32, u32) {
    (guarded.status, guarded.runs)
}

#[tokio::test]
async fn a_destroy_passes_first_time_promptly_and_cheaply() {
    let (world, network, ingress) = shop();
    let began = world.now();
    let (guarded, screen) = Script::terraform(&world, &network).guard(&[]).await;
    assert_eq!((outcome(&guarded), guarded.faults.len()), ((0, 1), 0));
    assert!(screen.contains("removing 1 load balancer") && screen.contains(&ingress.group), "{screen}");
    let [report] = &guarded.reports[..] else { panic!("{:?}", guarded.reports) };
    assert_eq!((report.outcome, report.counts.removed), (Outcome::Resolved, changed(&world).len()));
    // The cluster itself takes nine minutes, and an older provider gives the VPC five.
    assert!(world.now() < began + minutes(13), "{}", world.now() - began);
    assert!(world.calls().len() < 250, "{}", world.calls().len());
}

#[tokio::test]
async fn while_nothing_is_deleted_nothing_is_touched_even_what_had_failed_before() {
    let mut aws = Account::new();
    let shop = aws.eksctl_cluster("shop");
    let workers = aws.eksctl_nodegroup(&shop, "workers");
    aws.future_leak(&shop.network, &workers.node).in_group(&workers.group);
    aws.fail_stack(&workers.stack);
    let spot = aws.nodegroup(&shop.network, "shop", "spot");
    aws.leak(&shop.network).in_group(&spot.remote_access_group);
    aws.has.nodegroups.get_mut(&spot.id.to_string()).unwrap().status = DELETE_FAILED.into();
    let world = World::new(aws);
    let (guarded, _) = Script::declined(&world).guard(&["--with-vpc", "--with-groups"]).await;
    assert_eq!((outcome(&guarded), changed(&world)), ((7, 1), vec![]));
}

#[tokio::test]
async fn a_nodegroups_deletion_is_helped_while_the_cluster_lives() {
    let (world, network, _) = shop();
    let nodes = world.account().nodegroup(&network, "shop", "workers");
    let leak = world.account().future_leak(&network, &nodes.node).in_group(&nodes.remote_access_group).id();
    let id = nodes.id.clone();
    let begins = move |aws: &mut Account, _| aws.delete_nodegroup(&id, Caller::User).unwrap();
    let (guarded, _) = Script::new(&world, begins, |_, _| Some(0)).guard(&[]).await;
    assert_eq!((outcome(&guarded), changed(&world)), ((0, 1), vec![leak]));
    assert!(world.account().has.nodegroups.is_empty());
}

#[tokio::test]
async fn a_stack_that_failed_before_is_cleared_once_the_command_deletes_it_and_is_never_retried() {
    let mut aws = Account::new();
    let shop = aws.eksctl_cluster("shop");
    let workers = aws.eksctl_nodegroup(&shop, "workers");
    let leak = aws.future_leak(&shop.network, &workers.node).in_group(&workers.group).id();
    aws.fail_stack(&workers.stack);
    let other = aws.eksctl_cluster("billing");
    aws.leak(&other.network);
    aws.delete_stack(&other.stack).unwrap();
    let world = World::new(aws);
    let (seen, stack, its) = (world.clone(), workers.stack.clone(), workers.stack.clone());
    let ends = move |_, _| match seen.account().stack_status(&its) {
        DELETE_IN_PROGRESS => None,
        status => Some((status == DELETE_FAILED).into()),
    };
    let (guarded, _) = Script::new(&world, move |aws, _| aws.delete_stack(&stack).unwrap(), ends).guard(&[]).await;
    assert_eq!((outcome(&guarded), changed(&world)), ((0, 1), vec![leak]));
}

#[tokio::test]
async fn a_keep_tag_that_was_seen_at_any_time_shields_what_the_cluster_leaves() {
    for (put_on, taken_off) in [(None, Some(5)), (Some(15), Some(45)), (Some(300), None)] {
        let (world, _, ingress) = shop();
        match put_on {
            Some(after) => world.account().after(seconds(after), |aws| aws.keep("shop")),
            None => world.account().keep("shop"),
        }
        taken_off.inspect(|after| world.account().after(seconds(*after), |aws| aws.untag("shop", KEEP_TAG)));
        world.account().after(minutes(1), |aws| aws.delete_cluster("shop", Caller::User).unwrap());
        let (guarded, screen) = Script::declined(&world).guard(&[]).await;
        assert_eq!((outcome(&guarded), changed(&world)), ((7, 1), vec![]), "{put_on:?}");
        assert!(screen.contains(&ingress.group) && screen.contains("KEPT"), "{screen}");
    }
}

#[tokio::test]
async fn a_blocker_that_the_command_deletes_later_leaves_no_stale_keep() {
    let (world, network, ingress) = shop();
    let database = world.account().database(&network).in_group(&ingress.group).id();
    let its = database.clone();
    world.account().after(minutes(14), move |aws| drop(aws.has.interfaces.remove(&its)));
    let began = world.now();
    let (guarded, screen) = Script::terraform(&world, &network).guard(&[]).await;
    assert_eq!((outcome(&guarded), guarded.reports[0].outcome), ((0, 1), Outcome::Resolved));
    assert_eq!(guarded.reports[0].counts.removed, changed(&world).len());
    assert_eq!(screen.matches(&database).count(), 1, "{screen}");
    assert!(world.now() < began + minutes(15) + seconds(30), "{}", world.now() - began);
}

#[tokio::test]
async fn a_failed_command_is_run_again_only_if_the_guard_helped_and_nothing_is_left() {
    for (has_leftover, has_blocker, retries, expected) in
        [(true, false, 1, (0, 2)), (true, false, 0, (3, 1)), (true, true, 1, (3, 1)), (false, false, 1, (3, 1))]
    {
        let world = World::new(Account::new());
        let network = world.account().network();
        let group = world.account().cluster(&network, "shop");
        has_leftover.then(|| world.account().ingress(&network, "shop", "front"));
        has_blocker.then(|| world.account().database(&network).in_group(&group).id());
        let (guarded, _) = Script::impatient(&world, 3).guard_with(&["shop"], retries, &[]).await;
        assert_eq!(outcome(&guarded), expected, "{has_leftover} {has_blocker} {retries}");
    }
}

#[tokio::test]
async fn after_an_earlier_run_it_is_run_again_only_if_it_deleted_something_itself() {
    for deletes_something in [false, true] {
        let world = World::new(Account::new());
        let network = world.account().network();
        let spare = world.account().subnet(&network.vpc).subnet;
        let group = world.account().eks_group(&network, "shop").id();
        let begins =
            move |aws: &mut Account, _| drop(deletes_something.then(|| aws.delete_subnet(&spare, Caller::User)));
        let (guarded, _) = Script::new(&world, begins, |_, _| Some(1)).guard_with(&["shop"], 5, &[]).await;
        assert_eq!((outcome(&guarded), changed(&world)), ((1, 1 + u32::from(deletes_something)), vec![group]));
    }
}

#[tokio::test]
async fn it_is_never_run_again_on_a_new_cluster_of_the_name() {
    for in_same_vpc in [false, true] {
        let (world, network, ingress) = shop();
        let home = if in_same_vpc { network } else { world.account().network() };
        // At the very moment at which the old one ends, or once the guard has begun to clear up after it.
        let delay = minutes(1) + seconds(if in_same_vpc { 0 } else { 15 });
        world.account().after(minutes(8), move |aws| aws.after(delay, move |aws| aws.creating_cluster(&home, "shop")));
        let (guarded, _) = Script::impatient(&world, 1).guard(&[]).await;
        assert_eq!(outcome(&guarded), (1, 1));
        assert_eq!(world.account().exists(&ingress.balancer), in_same_vpc);
    }
}

#[tokio::test]
async fn after_a_success_it_waits_for_the_cluster_and_names_each_volume_once() {
    let mut aws = Account::new();
    let network = aws.network();
    let shop = aws.eksctl_cluster_in(&network, "shop");
    aws.leak(&network).in_group(&shop.shared_group);
    let (ingress, volume) = (aws.ingress(&network, "shop", "front"), aws.volume("shop", "data", 20).id());
    let world = World::new(aws);
    let script = Script::new(&world, move |aws, _| aws.delete_stack(&shop.stack).unwrap(), |_, _| Some(0));
    let (guarded, screen) = script.guard(&[]).await;
    assert_eq!(outcome(&guarded), (0, 1));
    assert!(!world.account().exists(&ingress.balancer) && world.account().exists(&volume));
    assert_eq!(screen.matches(&format!("--volume-id {volume}")).count(), 1, "{screen}");
}

#[tokio::test]
async fn guarddutys_endpoint_goes_only_with_the_vpc_and_is_otherwise_a_possible_cause() {
    for flags in [&[][..], &["--with-vpc"]] {
        let world = World::new(Account::new());
        let network = world.account().network();
        world.account().cluster(&network, "shop");
        let endpoint = world.account().guardduty(&network).endpoint;
        let (guarded, screen) = Script::terraform(&world, &network).guard(flags).await;
        assert_eq!(outcome(&guarded), (flags.is_empty().into(), 1));
        assert_eq!(screen.contains("possible causes"), flags.is_empty(), "{screen}");
        assert!(screen.contains(&endpoint), "{screen}");
    }
}

#[tokio::test]
async fn of_several_clusters_only_the_deleted_one_is_cleared() {
    let (world, network, ingress) = shop();
    world.account().cluster(&network, "billing");
    let theirs = world.account().ingress(&network, "billing", "invoices");
    Script::impatient(&world, 0).guard_with(&["billing", "shop"], 1, &["--with-vpc"]).await;
    assert!(!world.account().exists(&ingress.balancer) && world.account().exists(&theirs.balancer));
}

#[tokio::test]
async fn an_interruption_ends_all_changes_and_all_runs() {
    let (world, _, _) = shop();
    let script = Script { interrupted_after: Some(seconds(30)), ..Script::impatient(&world, 1) };
    let began = world.now();
    let (guarded, screen) = script.guard(&[]).await;
    assert_eq!((outcome(&guarded), changed(&world)), ((1, 1), vec![]));
    assert!(screen.contains("eks-janitor fix --cluster shop") && world.now() < began + minutes(2), "{screen}");
}

#[tokio::test]
async fn losing_the_session_or_the_network_is_said_once_and_changes_no_status() {
    for (kind, code, cause) in [
        (ErrorKind::Denied, "ExpiredToken", "session has expired"),
        (ErrorKind::Transient, "NoAnswer", "did not answer"),
    ] {
        for status in [0, 4] {
            let (world, _, _) = shop();
            world.fail_calls("", 30..usize::MAX, Fault::Error(kind, code));
            let began = world.now();
            let (guarded, _) = Script::impatient(&world, status).guard(&[]).await;
            assert_eq!((outcome(&guarded), changed(&world)), ((status, 1), vec![]));
            assert!(guarded.faults[0].contains(cause) && guarded.faults.len() <= 2, "{:?}", guarded.faults);
            assert!(world.now() < began + minutes(10), "{}", world.now() - began);
        }
    }
}

#[tokio::test]
async fn a_cluster_that_could_not_be_read_is_not_guarded() {
    let (world, _, _) = shop();
    world.fail_calls("eks:DescribeCluster", 0..1, Fault::Denied);
    let (guarded, screen) = Script::impatient(&world, 0).guard(&[]).await;
    assert_eq!((outcome(&guarded), changed(&world)), ((0, 1), vec![]));
    assert!(screen.contains("denied eks:DescribeCluster") && screen.contains("not guarded"), "{screen}");
}

#[tokio::test]
async fn a_first_reading_that_is_throttled_is_made_again() {
    let (world, _, ingress) = shop();
    world.fail_calls("eks:DescribeCluster", 0..2, Fault::Throttled);
    let (guarded, _) = Script::impatient(&world, 0).guard(&[]).await;
    assert!(guarded.faults.is_empty() && !world.account().exists(&ingress.balancer));
}

#[tokio::test]
async fn a_cluster_that_never_ends_does_not_hold_the_pipeline_for_ever() {
    let (world, _, _) = shop();
    let began = world.now();
    let (guarded, screen) =
        Script::new(&world, |aws, _| aws.set_cluster_status("shop", "DELETING"), |_, _| Some(0)).guard(&[]).await;
    assert_eq!((outcome(&guarded), world.now() - began), ((0, 1), minutes(40)));
    assert!(screen.contains("--timeout"), "{screen}");
}
