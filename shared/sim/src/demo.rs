//! A failed `eksctl delete cluster`, put right by the real engine, in a VPC that a live cluster shares.

use janitor_core::model::{DELETE_IN_PROGRESS, name_of};
use janitor_core::prices::Usd;
use janitor_core::report::{Item, Layout, Report, Status, list_items, paragraph};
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
    /// One screen: what you did, what the janitor told you, and what stands at the end. `--verbose` adds every event.
    pub fn text(&self, layout: Layout) -> String {
        let moments = |wanted: &dyn Fn(&str) -> bool| -> String {
            let line = |it: &Moment| {
                paragraph(
                    &format!("{:>3}:{:02}  ", it.seconds / 60, it.seconds % 60),
                    &format!("{}: {}", it.actor, it.text),
                    layout,
                )
            };
            self.timeline.iter().filter(|it| wanted(&it.actor)).map(line).collect()
        };
        let items = self.reports.iter().flat_map(|it| &it.items).filter(|it| it.status != Status::Kept);
        // Nobody could run the commands that restore a simulated thing.
        let items: Vec<_> = items.map(|item| Item { restore: None, ..item.clone() }).collect();
        let saved: Usd = self.reports.iter().filter_map(|it| it.monthly_cost.as_ref()).map(|it| it.stopped_usd).sum();
        [
            paragraph("", "The real engine on a simulated account. Times are minutes and seconds.", layout),
            moments(&|actor| actor == YOU || (layout.is_verbose() && actor != CHECK)),
            format!("\n{}\n", list_items(&items, layout)),
            self.timeline.iter().filter(|it| it.actor == CHECK).map(|it| paragraph("", &it.text, layout)).collect(),
            paragraph("", &format!("Saved: {}.", saved.a_month()), layout),
        ]
        .concat()
    }
}

const YOU: &str = "you";
const CHECK: &str = "check";

pub fn run() -> Demo {
    let mut account = Account::new();
    let network = account.network();
    let (shop, workers) = build_shop(&mut account, &network);
    let bystanders = build_bystanders(&mut account, &network, &shop);

    account.note(YOU, "run `eksctl delete cluster --name shop`");
    account.delete_stack(&workers.stack).expect("the stack is not protected");
    account.wait_while(|account| account.stack_status(&workers.stack) == DELETE_IN_PROGRESS);
    account.fail_stack(&shop.stack);
    account.events.clear();

    account.note(YOU, format!("see {} fail with DependencyViolation, and deploy the janitor", name_of(&shop.stack)));
    account.patrol();
    let mut janitor = Deployment::new(account);
    janitor.settle();

    janitor.account().note(YOU, "run `eks-janitor request --cluster shop`, for whatever else it left");
    janitor.account().request(json!({"cluster": "shop"}));
    janitor.settle();

    let mut account = janitor.account();
    for (id, what) in bystanders {
        let is_intact = account.exists(&id) && janitor.world().changes().iter().all(|change| change.id != id);
        account.note(CHECK, format!("{}: {what}", if is_intact { "Untouched" } else { "CHANGED" }));
    }
    let status = account.stack_status(&shop.stack).to_owned();
    account.note(CHECK, format!("{} is {status}.", name_of(&shop.stack)));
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

    vec![
        (spare.clone(), format!("{spare}, a detached ENI of the live cluster billing")),
        (billing_rule.clone(), format!("{billing_rule}, the rule that lets billing reach the same database")),
    ]
}
