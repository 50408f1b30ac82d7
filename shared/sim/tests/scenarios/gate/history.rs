//! Vetoes of a cluster that is gone, which only a record or a search of the stacks can still show.

use janitor_core::model::KEEP_TAG;
use janitor_core::model::resource_type::{CDK_CLUSTER, CLUSTER};
use janitor_sim::{hours, minutes};

use super::*;

impl Scene {
    /// Returns the stack, and the balancer that the cluster will leave.
    fn shop_by_cdk(&mut self) -> (String, String) {
        let stack = self.aws.cdk_cluster_in(&self.net, "shop").stack;
        (stack, self.aws.ingress(&self.net, "shop", "web").balancer)
    }

    fn shop_with_balancer(&mut self) -> String {
        self.aws.cluster(&self.net, "shop");
        self.aws.ingress(&self.net, "shop", "web").balancer
    }

    fn delete_shop(&mut self) {
        self.aws.delete_cluster("shop", Caller::User).unwrap();
    }

    /// Some job looks at `shop` while it lives.
    fn have_shop_seen(&mut self, after: i64) {
        let net = self.net.clone();
        self.aws.after(minutes(after), move |aws| {
            aws.leak(&net).of_cluster("shop");
            aws.request(json!({"subnet": net.subnet}));
        });
    }

    /// As in an account with no trail.
    fn delete_shop_unheard(&mut self, after: i64) {
        self.aws.after(minutes(after), |aws| {
            aws.delete_cluster("shop", Caller::User).unwrap();
            aws.events.clear();
        });
    }
}

#[test]
fn a_tag_in_the_record_of_the_deletion() {
    shields(TO_A_THING, EKS, |s| {
        let balancer = s.shop_with_balancer();
        s.keep("shop");
        s.delete_shop();
        s.aws.wait(minutes(20));
        balancer
    });
}

#[test]
fn a_tag_that_is_put_on_while_the_cluster_is_deleting() {
    shields(TO_A_THING, NO_READ, |s| {
        let balancer = s.shop_with_balancer();
        s.delete_shop();
        s.veto(|s| s.aws.after(minutes(8), |aws| aws.keep("shop")));
        balancer
    });
}

#[test]
fn a_tag_seen_just_before_the_clusters_end_binds_later_jobs_whichever_write_failed() {
    let run_with = |failing_writes| {
        let mut scene = Scene::new(true);
        let balancer = scene.shop_with_balancer();
        scene.delete_shop();
        scene.aws.after(minutes(8), |aws| aws.keep("shop"));
        let mut janitor = Deployment::new(scene.aws);
        janitor.world().fail_calls("dynamodb:PutItem", failing_writes, Fault::Throttled);
        janitor.settle();
        (janitor, scene.net.vpc, balancer)
    };
    let has_named_the_tag = |janitor: &Deployment| janitor.report().items.iter().any(|it| it.code == "keep-tag");
    let writes = run_with(0..0).0.calls_of("dynamodb:PutItem");
    // A write that fails earlier can put the next look off until the cluster and its tag are gone.
    let runs = (0..writes).map(|write| run_with(write..write + 1)).filter(|it| has_named_the_tag(&it.0));
    let runs: Vec<_> = runs.collect();
    assert!(runs.len() > writes / 2);
    for (mut janitor, vpc, balancer) in runs {
        janitor.account().request(json!({"vpc": vpc}));
        janitor.settle();
        assert!(janitor.account().exists(&balancer));
    }
}

#[test]
fn a_tag_that_is_taken_off_only_after_the_deletion_began() {
    shields(TO_A_THING, NO_READ, |s| {
        let balancer = s.shop_with_balancer();
        s.keep("shop");
        s.delete_shop();
        s.aws.after(minutes(2), |aws| aws.untag("shop", KEEP_TAG));
        s.have_shop_seen(4);
        balancer
    });
}

#[test]
fn a_tag_that_one_job_saw_before_a_deletion_that_nobody_heard_of() {
    shields(TO_A_SUBNETS_BLOCKER, NO_READ, |s| {
        let balancer = s.shop_with_balancer();
        s.aws.keep("shop");
        s.have_shop_seen(1);
        if !s.has_veto {
            s.aws.after(minutes(5), |aws| aws.untag("shop", KEEP_TAG));
        }
        s.have_shop_seen(10);
        s.delete_shop_unheard(15);
        balancer
    });
}

#[test]
fn a_tag_that_was_seen_and_is_lifted_just_before_the_deletion() {
    shields(TO_A_THING, NO_READ, |s| {
        let balancer = s.shop_with_balancer();
        s.stack_with(CLUSTER, "shop");
        s.aws.keep("shop");
        s.have_shop_seen(1);
        let is_lifted = !s.has_veto;
        s.aws.after(minutes(5), move |aws| {
            if is_lifted {
                aws.untag("shop", KEEP_TAG);
            }
            aws.delete_cluster("shop", Caller::User).unwrap();
        });
        balancer
    });
}

#[test]
fn the_standing_stack_of_a_cluster_that_was_deleted_in_the_console() {
    shields(TO_A_SUBNETS_BLOCKER, OWNING_STACK, |s| {
        let (stack, balancer) = s.shop_by_cdk();
        s.protect(&stack);
        s.delete_shop();
        s.unheard();
        balancer
    });
}

#[test]
fn the_deleted_stack_of_a_cdk_cluster() {
    shields(TO_A_SUBNETS_BLOCKER, "cloudformation:ListStackResources", |s| {
        let (stack, balancer) = s.shop_by_cdk();
        s.aws.delete_stack(&stack).unwrap();
        s.unheard();
        s.veto(|s| s.settings.stack_name_pattern = "app,network".into());
        balancer
    });
}

/// Which stack CloudFormation gives is arbitrary, so there are many of each kind.
#[test]
fn a_namesakes_stack_does_not_hide_the_clusters_own() {
    let namesakes: [fn(&mut Account); 3] = [
        |aws| drop(aws.stack("ecs").with("Cluster", "AWS::ECS::Cluster", "shop")),
        |aws| drop(aws.drifted_stack("drifted", "shop")),
        |aws| {
            let stack = aws.drifted_stack("deleted", "shop");
            aws.delete_stack(&stack).unwrap();
        },
    ];
    for (add, is_own_deleted) in itertools::iproduct!(namesakes, [false, true]) {
        shields(TO_A_SUBNETS_BLOCKER, NO_READ, |s| {
            (0..8).for_each(|_| add(&mut s.aws));
            s.aws.has.others.remove("shop");
            s.aws.wait(minutes(20));
            let (stack, balancer) = s.shop_by_cdk();
            s.keep(&stack);
            if is_own_deleted {
                s.aws.delete_stack(&stack).unwrap()
            } else {
                s.delete_shop()
            }
            s.unheard();
            balancer
        });
    }
}

/// The later stacks are many, so that CloudFormation names one of them.
#[test]
fn a_later_dead_namesakes_stack_does_not_hide_the_clusters_own() {
    for (is_own_deleted, is_in_same_vpc) in [(false, false), (true, false), (false, true)] {
        shields(TO_A_SUBNETS_BLOCKER, NO_READ, |s| {
            let (stack, balancer) = s.shop_by_cdk();
            s.keep(&stack);
            if is_own_deleted {
                s.aws.delete_stack(&stack).unwrap()
            } else {
                s.delete_shop()
            }
            s.unheard();
            for _ in 0..8 {
                s.aws.wait(hours(48));
                let net = if is_in_same_vpc { s.net.clone() } else { s.aws.network() };
                s.aws.cdk_cluster_in(&net, "shop");
                s.delete_shop();
                s.unheard();
            }
            balancer
        });
    }
}

impl Scene {
    /// The first `shop` goes unheard. Two days later another comes and goes, and its stack is on record.
    fn replace_shop(&mut self) {
        self.delete_shop();
        self.unheard();
        self.aws.wait(hours(48));
        self.aws.eksctl_cluster_in(&self.net, "shop");
        self.delete_shop();
    }
}

#[test]
fn the_record_of_a_later_cluster_does_not_hide_the_stack_of_an_older_balancer() {
    shields(TO_A_THING, OWNING_STACK, |s| {
        let (stack, balancer) = s.shop_by_cdk();
        s.keep(&stack);
        s.replace_shop();
        balancer
    });
}

#[test]
fn the_record_of_a_later_cluster_does_not_hide_the_stack_of_an_older_interface() {
    shields(TO_A_THING, OWNING_STACK, |s| {
        let (stack, _) = s.shop_by_cdk();
        let made_at = s.aws.now().to_rfc3339();
        let leak = s.aws.leak(&s.net).of_cluster("shop").tag("node.k8s.amazonaws.com/createdAt", &made_at).id();
        s.keep(&stack);
        s.replace_shop();
        leak
    });
}

#[test]
fn with_too_many_stacks_to_search_the_things_stay_and_the_notice_says_why() {
    for (others, is_kept) in [(290, false), (310, true)] {
        let mut s = Scene::new(false);
        let (stack, balancer) = s.shop_by_cdk();
        s.aws.delete_stack(&stack).unwrap();
        for n in 0..others {
            let other = s.aws.stack(&format!("other-{n}")).id();
            s.aws.delete_stack(&other).unwrap();
        }
        s.unheard();
        let janitor = RequestForCluster.meet(s, NO_READ);
        if is_kept { janitor.assert_kept(&balancer, "stack-unknown") } else { janitor.assert_gone(&balancer) }
    }
}

#[test]
fn the_record_of_an_earlier_cluster_does_not_hide_a_later_ones_stack() {
    shields(
        &[NetworksStack, RefusedSubnet, RefusedVpc, RequestForVpc, CommandForVpc, CommandForCluster],
        NO_READ,
        |s| {
            let earlier = s.aws.eksctl_cluster_in(&s.net, "shop");
            s.aws.delete_stack(&earlier.stack).unwrap();
            let (net, has_veto) = (s.net.clone(), s.has_veto);
            let leak = s.aws.interface(&net, "reserved").of_cluster("shop").id();
            let later_leak = leak.clone();
            s.aws.after(hours(3), move |aws| {
                aws.cluster(&net, "shop");
                let stack = aws.stack("later").with("Cluster", CDK_CLUSTER, "shop").id();
                if has_veto {
                    aws.protect(&stack);
                }
                aws.has.interfaces.get_mut(&later_leak).unwrap().description = "aws-k8s-branch-eni".into();
            });
            s.delete_shop_unheard(200);
            leak
        },
    );
}

#[test]
fn a_new_cluster_of_the_name_does_not_lift_the_old_stacks_protection() {
    shields(&[NetworksStack, RefusedSubnet, RefusedVpc, RequestForVpc, CommandForVpc], NO_READ, |s| {
        let (stack, _) = s.shop_by_cdk();
        s.protect(&stack);
        s.delete_shop();
        s.unheard();
        s.aws.cluster(&s.net, "shop");
        s.aws.leak(&s.net).of_cluster("shop").id()
    });
}

#[test]
fn a_shielded_namesake_in_another_vpc_shields_nothing_here() {
    for way in [RefusedSubnet, RequestForCluster, CommandForVpc] {
        let mut s = Scene::new(true);
        let (balancer, elsewhere) = (s.aws.ingress(&s.net, "shop", "web").balancer, s.aws.network());
        let namesake = s.aws.cdk_cluster_in(&elsewhere, "shop");
        s.aws.keep(&namesake.stack);
        s.aws.keep("shop");
        way.meet(s, NO_READ).assert_gone(&balancer);
    }
}
