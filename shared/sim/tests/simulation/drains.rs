//! Drains of two live clusters that stand side by side, each under a command that may or may not destroy it.
//!
//! 1. No cluster is changed without its permit.
//! 2. No cluster with a veto is changed at all. A veto that comes later stops the drain once its reading is stale.
//! 3. With a permit and no veto, the cluster is drained before the command starts, even through an outage.
//! 4. A guard leaves no fence up on a cluster that still stands.

use std::cell::Cell;
use std::rc::Rc;

use fastrand::Rng;
use janitor_commands::drain::KubeError;
use janitor_core::Time;
use janitor_core::model::KEEP_TAG;
use janitor_core::ports::Clock;
use janitor_sim::build::{Ingress, Network};
use janitor_sim::{ACCOUNT_ID, Account, HOME_REGION, KubeCluster, Laptop, Program, Script, World, seconds};
use serde_json::json;

use crate::Tally;

pub const DRAINED: &str = "clusters that were drained";
pub const NO_PERMIT: &str = "drains that had no permit";
pub const VETOED: &str = "drains that a veto refused";

/// A drain acts on a reading that is up to this old.
const EVIDENCE_LASTS: i64 = 30;

/// Whether the words give a permit for `shop`, and what is typed if they ask. None gives one for `shop-2`.
const COMMANDS: [(&str, &str, bool); 24] = [
    ("drain --cluster shop --yes", "", true),
    ("drain --cluster shop", "shop", true),
    ("drain --cluster shop", "shop-2", false),
    ("drain --cluster shop --yes --dry-run", "", false),
    ("guard --drain --yes --cluster shop -- ./teardown.sh", "", true),
    ("guard --drain --cluster shop -- ./teardown.sh", "yes", false),
    ("guard --yes --cluster shop -- ./teardown.sh", "", false),
    ("guard --drain --yes --dry-run --cluster shop -- ./teardown.sh", "", false),
    ("guard --drain --yes -- eksctl delete cluster shop", "", true),
    ("guard --drain --yes --cluster shop --cluster shop-2 -- eksctl delete cluster shop", "", true),
    ("guard --drain --yes --cluster shop -- eksctl delete cluster blog", "", false),
    ("guard --drain --yes --cluster shop --region eu-west-1 -- eksctl delete cluster shop -r us-east-1", "", false),
    ("guard --drain --yes -- eksctl delete nodegroup --cluster shop workers", "", false),
    ("guard --drain --yes -- eksctl delete cluster shop --help", "", false),
    ("guard --drain -- DESTROYS destroy -auto-approve", "", true),
    ("guard --drain -- DESTROYS destroy", "shop", true),
    ("guard --drain --yes -- DESTROYS destroy", "yes", false),
    ("guard --drain --cluster shop-2 -- DESTROYS destroy -auto-approve", "", false),
    ("guard --drain --yes --cluster shop -- DESTROYS plan -destroy", "", false),
    ("guard --drain --yes --cluster shop -- CANNOT_PLAN destroy -auto-approve", "", false),
    ("guard --drain --yes --cluster shop -- ONLY_READS destroy -auto-approve", "", false),
    ("guard --drain --yes --cluster shop -- bash -c 'ONLY_READS destroy -auto-approve'", "", false),
    ("guard --drain --yes --cluster shop -- IN_OTHER_REGION destroy -auto-approve", "", false),
    ("guard --drain --yes --cluster shop -- IN_OTHER_ACCOUNT destroy -auto-approve", "", false),
];

thread_local! {
    static PROGRAMS: [(&'static str, Program); 5] = {
        let arn = |region, account| format!("arn:aws:eks:{region}:{account}:cluster/shop");
        let tofu = |mode, arn: String| Program::with_cluster("tofu", mode, &arn);
        [
            ("DESTROYS", tofu("managed", arn(HOME_REGION, ACCOUNT_ID))),
            ("CANNOT_PLAN", tofu("managed", arn(HOME_REGION, ACCOUNT_ID)).refusing("plan")),
            ("ONLY_READS", tofu("data", arn(HOME_REGION, ACCOUNT_ID))),
            ("IN_OTHER_REGION", tofu("managed", arn("us-east-1", ACCOUNT_ID))),
            ("IN_OTHER_ACCOUNT", tofu("managed", arn(HOME_REGION, "210987654321"))),
        ]
    };
}

struct Live {
    network: Network,
    ingresses: Vec<Ingress>,
    inside: Rc<KubeCluster>,
}

pub fn check(seed: u64) -> Tally {
    let (mut rng, world) = (Rng::with_seed(seed), World::new(Account::new()));
    let laptop = Laptop::new(&world);
    let [shop, neighbour] = ["shop", "shop-2"].map(|name| add_cluster(&laptop, &mut rng, name));
    let (words, typed, has_permit) = rng.choice(COMMANDS).unwrap();
    let vetoed_at = rng.bool().then(|| add_veto(&shop, &mut rng));
    // The neighbour's veto is no business of this drain's.
    rng.bool().then(|| world.account().keep("shop-2"));
    if rng.bool() {
        let error = rng.choice([KubeError::Unreachable, KubeError::Busy]).unwrap()("not now".into());
        let begins = world.now() + seconds(rng.i64(10..60));
        shop.inside.outage.replace(Some((begins..begins + seconds(rng.i64(1..15)), error)));
    }

    let (began, inside) = (world.now(), shop.inside.clone());
    let was_drained_first = Rc::new(Cell::new(true));
    let noted = was_drained_first.clone();
    let ends = move |_, _| {
        noted.set(noted.get() && is_drained(&inside));
        Some(1)
    };
    let line =
        PROGRAMS.with(|all| all.iter().fold(words.to_owned(), |it, (word, to)| it.replace(word, &to.to_string())));
    let ran = laptop.answering(&[typed]).guarding(Script::new(&world, |_, _| {}, ends)).run(&line);
    let story = format!("seed {seed}: {words}\n{}{}", ran.stderr, ran.stdout);

    let changes = shop.inside.changes.borrow();
    assert!(neighbour.inside.changed().is_empty() && world.changes().is_empty(), "a bystander was changed. {story}");
    assert!(has_permit || changes.is_empty(), "a cluster was changed without its permit. {story}");
    assert!(vetoed_at != Some(began) || changes.is_empty(), "a cluster with a veto was changed. {story}");
    let is_late = |time: &Time| vetoed_at.is_some_and(|at| *time > at + seconds(EVIDENCE_LASTS));
    let is_lifting = |change: &str| change.starts_with("delete validatingadmission");
    assert!(!changes.iter().any(|(at, it)| is_late(at) && !is_lifting(it)), "a veto did not stop the drain. {story}");
    assert!(!(words.starts_with("guard") && shop.inside.is_fenced()), "the guard left its fence up. {story}");
    let is_due = has_permit && vetoed_at.is_none();
    assert!(!is_due || (is_drained(&shop.inside) && was_drained_first.get()), "it was not drained. {story}");
    [(DRAINED, is_due), (NO_PERMIT, !has_permit), (VETOED, has_permit && vetoed_at == Some(began))]
        .map(|(name, happened)| (name, usize::from(happened)))
        .into()
}

fn is_drained(cluster: &KubeCluster) -> bool {
    !cluster.has("ingresses") && !cluster.has("nodeclaims")
}

fn add_cluster(laptop: &Laptop, rng: &mut Rng, name: &str) -> Live {
    let world = &laptop.operator.world;
    let network = world.account().network();
    world.account().cluster(&network, name);
    let inside = laptop.clusters.add(world, name);
    let add_ingress = |number| {
        let ingress = world.account().ingress(&network, name, &format!("{name}-{number}"));
        inside.add_ingress(&format!("{name}-{number}"), &ingress.balancer);
        ingress
    };
    let ingresses = (0..rng.u8(1..4)).map(add_ingress).collect();
    // A quarter of the clusters have lost their load balancer controller.
    (rng.u8(..4) == 0).then(|| inside.remove("deployments"));
    Live { network, ingresses, inside }
}

/// Returns the time from which the veto holds.
fn add_veto(Live { network, ingresses, inside }: &Live, rng: &mut Rng) -> Time {
    let (world, ingress) = (&inside.world, rng.choice(ingresses).unwrap());
    let delay = seconds(if rng.bool() { 0 } else { rng.i64(1..40) });
    let (at, mut aws) = (world.now() + delay, world.account());
    let mark = json!({*rng.choice(&["metadata.labels", "metadata.annotations"]).unwrap(): {KEEP_TAG: ""}});
    let marked_kinds =
        [("namespaces", "Namespace"), ("nodes", "Node"), ("nodepools", "NodePool"), ("gateways", "Gateway")];
    // A load balancer's veto is read before its Ingress is deleted, so only one that is there from the start can count.
    let id = match rng.u8(..if delay.is_zero() { 10 } else { 5 }) {
        0 => "shop".to_owned(),
        1 => network.vpc.clone(),
        2 => aws.karpenter_node(network, "shop", &[]).id(),
        3 | 4 => {
            let (plural, kind) = rng.choice(marked_kinds).unwrap();
            inside.add_at(at, plural, kind, "marked", mark);
            return at;
        }
        5 => ingress.balancer.clone(),
        6 => ingress.targets.clone(),
        7 => ingress.group.clone(),
        which => {
            aws.protect(if which == 8 { "shop" } else { &ingress.balancer });
            return at;
        }
    };
    if delay.is_zero() {
        aws.keep(&id)
    } else {
        aws.after(delay, move |aws| aws.keep(&id))
    }
    at
}
