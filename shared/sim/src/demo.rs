//! A failed `eksctl delete cluster`, put right by the real engine, in a VPC that a live cluster shares.

use janitor_core::model::{DELETE_IN_PROGRESS, name_of};
use janitor_core::prices::{BASIS, Usd};
use janitor_core::report::Report;
use serde::Serialize;
use serde_json::json;

pub use crate::Moment;
use crate::build::{EksctlCluster, EksctlNodegroup, Network};
use crate::{Account, Deployment};

#[derive(Clone, Debug, Serialize)]
pub struct Demo {
    /// The account's own history of the run.
    pub timeline: Vec<Moment>,
    /// The notices, in the order in which they were sent.
    pub reports: Vec<Report>,
}

impl Demo {
    /// What the run has saved, in a sentence.
    pub fn savings(&self) -> String {
        let costs = self.reports.iter().filter_map(|report| report.monthly_cost.as_ref());
        let saved: Usd = costs.map(|cost| cost.stopped_usd).sum();
        format!("Saved: {}, going by {BASIS}.", saved.a_month())
    }
}

pub fn run() -> Demo {
    let mut account = Account::new();
    let network = account.network();
    let (shop, workers) = build_shop(&mut account, &network);
    let bystanders = build_bystanders(&mut account, &network, &shop);

    account.note("you", "run `eksctl delete cluster --name shop`, with no janitor deployed yet");
    account.delete_stack(&workers.stack).expect("the stack is not protected");
    account.wait_while(|account| account.stack_status(&workers.stack) == DELETE_IN_PROGRESS);
    account.fail_stack(&shop.stack);
    account.events.clear();

    account.note("you", format!("deploy the janitor, whose patrol finds {}", name_of(&shop.stack)));
    account.patrol();
    let mut janitor = Deployment::new(account);
    janitor.settle();

    janitor.account().note("you", "run `eks-janitor request --cluster shop`, for whatever else the cluster left");
    janitor.account().request(json!({"cluster": "shop"}));
    janitor.settle();

    let mut account = janitor.account();
    for (id, what) in bystanders {
        let is_intact = account.exists(&id) && janitor.world().changes().iter().all(|change| change.id != id);
        account.note("check", format!("{what} {}", if is_intact { "is untouched" } else { "WAS CHANGED" }));
    }
    Demo { timeline: account.history.clone(), reports: janitor.reports() }
}

/// A cluster whose node will leak an interface, and whose Ingress nobody deletes.
fn build_shop(account: &mut Account, network: &Network) -> (EksctlCluster, EksctlNodegroup) {
    let shop = account.eksctl_cluster_in(network, "shop");
    let workers = account.eksctl_nodegroup(&shop, "workers");
    account
        .future_leak(network, &workers.node)
        .of_cluster("shop")
        .in_group(&shop.shared_group)
        .in_group(&shop.eks_group);
    let storefront = account.ingress(network, "shop", "storefront");
    account.register(&storefront.targets, &workers.node, true);
    account.volume("shop", "orders-data", 100);
    (shop, workers)
}

/// What looks like the shop's garbage and is alive. Returns each one's id, and its name in words.
fn build_bystanders(account: &mut Account, network: &Network, shop: &EksctlCluster) -> Vec<(String, String)> {
    let billing_group = account.cluster(network, "billing");
    let node = account.node(network, "billing", &[&billing_group]).id();
    let spare = account.cni_interface(network, &node).of_cluster("billing").in_group(&billing_group).id();

    let database_group = account.group(network, "orders-db").id();
    account.database(network).in_group(&database_group);
    let [_, billing_rule] = [&shop.shared_group, &billing_group]
        .map(|client| account.rule(&database_group, client).with(|it| it.ports = Some((5432, 5432))).id());

    let payments = account.classic_service(network, "shop", "payments");
    account.register(&payments.targets, &node, true);
    vec![
        (spare.clone(), format!("{spare}, a detached interface of the live cluster billing,")),
        (billing_rule.clone(), format!("{billing_rule}, which lets billing reach the database,")),
        (payments.balancer.clone(), format!("{}, shop's load balancer that still serves billing,", payments.balancer)),
    ]
}
