use fastrand::Rng;
use itertools::Itertools;

use super::*;

const SUBNET: &str = "subnet-0c3d4e5f607182930";
const GROUP: &str = "sg-0a1b2c3d4e5f60718";
const VPC: &str = "vpc-1a2b3c4d";
const GATEWAY: &str = "igw-0f1e2d3c4b5a69788";
const NESTED: &str =
    "arn:aws:cloudformation:eu-west-1:111122223333:stack/app-Eks-1AB/0b1c2d3e-0000-4000-8000-0123456789ab";

fn names(text: &str) -> Vec<String> {
    read(text).stuck().map(|it| it.name().to_owned()).sorted().collect()
}

/// Each with the one target that it has.
fn errors() -> Vec<(String, &'static str)> {
    let sdk = "https response error StatusCode: 400, RequestID: 1a2b, api error DependencyViolation";
    vec![
        (
            format!("Error: deleting EC2 Subnet ({SUBNET}): operation error EC2: DeleteSubnet, {sdk}: it is held"),
            SUBNET,
        ),
        (format!("Error: deleting ENIs for EC2 Subnet ({SUBNET}): timeout while waiting for state"), SUBNET),
        (format!("  * deleting Security Group ({GROUP}): DependencyViolation: it is held"), GROUP),
        (format!("Error: detaching EC2 Internet Gateway ({GATEWAY}) from VPC (vpc-99999999): {sdk}"), GATEWAY),
        (format!("Error waiting for internet gateway ({GATEWAY}) to detach: timeout while waiting"), GATEWAY),
        (format!("(DependencyViolation) when calling the DeleteVpc operation: The vpc '{VPC}' has dependencies"), VPC),
        (
            format!("module.eks[\"a b\"].aws_security_group.node[0]: Still destroying... [id={GROUP}, 9m50s elapsed]"),
            GROUP,
        ),
        (
            "Error: waiting for EKS Node Group (shop:workers) delete: unexpected state 'DELETE_FAILED'".into(),
            "shop/workers",
        ),
        ("Error: deleting EKS Cluster (shop): ResourceInUseException: Cluster has nodegroups attached".into(), "shop"),
        ("[ℹ]  waiting for CloudFormation stack \"eksctl-shop-nodegroup-a\"".into(), "eksctl-shop-nodegroup-a"),
        ("[ℹ]  will delete stack \"eksctl-shop-cluster\"".into(), "eksctl-shop-cluster"),
        (" ❌  Stage/Eks: destroy failed Error: The stack named Platform is in a failed state.".into(), "Platform"),
        (format!("Embedded stack {NESTED} was not successfully deleted: The following"), "app-Eks-1AB"),
        (format!("{{\"StackId\": \"{NESTED}\",\n\"ResourceStatus\": \"DELETE_FAILED\"}}"), "app-Eks-1AB"),
    ]
}

fn mentions() -> Vec<String> {
    let (group, vpc) = ("sg-0ffffffffffffffff", "vpc-0eeeeeeeeeeeeeeee");
    vec![
        format!("aws_security_group.batch: Refreshing state... [id={group}]"),
        format!("data.aws_vpc.shared: Read complete after 0s [id={vpc}]"),
        format!("aws_security_group.old: Destroying... [id={group}]"),
        format!("aws_vpc.a: Still destroying... [id={vpc}, 10s elapsed]\naws_vpc.a: Destruction complete after 12s"),
        format!("aws_default_security_group.a: Still destroying... [id={group}, 10s elapsed]"),
        format!("aws_subnet.a: Still destroying... [id=subnet-0c3d4e5f6...182930, 10s elapsed]"),
        format!("Error: deleting Security Group ({group}) Rule (sgrule-1): timeout"),
        format!("Error: waiting for EC2 VPC ({vpc}) create: timeout"),
        format!("Error: deleting Security Group ({group}): api error UnauthorizedOperation: You are not authorized"),
        format!("      - vpc_id = \"{vpc}\" -> null"),
        "kubernetes_namespace_v1.this: Still destroying... [id=web, 4m50s elapsed]".into(),
        format!("{{\"StackId\": \"{}\", \"ResourceStatus\": \"DELETE_COMPLETE\"}}", NESTED.replace("app", "other")),
    ]
}

#[test]
fn each_tools_error_gives_its_target_and_a_mention_gives_none() {
    for (text, target) in errors() {
        assert_eq!(names(&text), [target], "{text}");
    }
    for text in mentions() {
        assert_eq!(names(&text), [""; 0], "{text}");
    }
}

#[test]
fn rows_of_events_and_eksctls_list_give_their_stacks() {
    for (text, stacks) in [
        ("Platform |  12 | 9:31:40 AM | DELETE_FAILED | AWS::EC2::Subnet | Vpc/Private1", &["Platform"][..]),
        ("2026-03-04 09:31:40 UTC\tshop\tDELETE_FAILED\tThe following resource(s) failed to delete: [A].", &["shop"]),
        ("|  DELETE_FAILED  |  AWS::CloudFormation::Stack  |  shop  |", &["shop"]),
        ("2026-03-04 09:31:40 UTC\tSubnetA\tDELETE_FAILED\tResource handler returned message", &[]),
        ("[!]  found the following undeleted stacks: a-1,b\nError: failed", &["a-1", "b"]),
    ] {
        assert_eq!(names(text), stacks, "{text}");
    }
}

#[test]
fn a_deletion_that_was_forbidden_is_no_target_even_if_it_was_waited_for() {
    let waited = format!("aws_subnet.a: Still destroying... [id={SUBNET}, 10s elapsed]\n");
    assert_eq!(names(&waited), [SUBNET]);
    assert_eq!(names(&format!("{waited}Error: deleting EC2 Subnet ({SUBNET}): UnauthorizedOperation")), [""; 0]);
}

#[test]
fn a_statement_that_is_repeated_with_a_denial_is_read_again() {
    let error = |cause: &str| format!("Error: deleting EC2 Subnet ({SUBNET}): {cause}\n");
    let held = error("DependencyViolation").repeat(3);
    assert_eq!(names(&held), [SUBNET]);
    assert_eq!(names(&(held + &error("UnauthorizedOperation"))), [""; 0]);
}

#[test]
fn what_is_no_target_still_tells_where_to_look() {
    let eksctl = read("using region eu-west-1\ndeleting EKS cluster \"shop\"\nError: 3 pods are unevictable");
    assert_eq!(
        (eksctl.hints.first().unwrap().name(), eksctl.region.as_deref(), eksctl.shows(Sign::Kubernetes)),
        ("shop", Some("eu-west-1"), true)
    );
    assert_eq!(read(&format!("Network {VPC} has some mapped public address(es).")).hints.first().unwrap().name(), VPC);
    assert_eq!(
        read("Cannot delete export net:Vpc as it is in use by shop-cluster.").importers,
        ["shop-cluster".into()].into()
    );
    assert_eq!(read("using region eu-west-1\nusing region us-east-1").region, None);
}

/// As a terminal or a CI runner would show it.
fn disguised(rng: &mut Rng, text: &str) -> String {
    let prefixes = [
        "",
        "│ ",
        "â”‚ ",
        "? ",
        "2026-03-04T09:31:39.7654321Z ",
        "destroy\tRun it\t2026-03-04T09:31:39.76Z │ ",
        "[09:31:39] ",
        "tf-1  | ",
    ];
    let (prefix, end) = (rng.choice(prefixes).unwrap(), rng.choice(["\n", "\r\n"]).unwrap());
    let (on, off) = rng.choice([("", ""), ("\x1b[1;31m", "\x1b[0m")]).unwrap();
    let width = rng.usize(30..200);
    let pieces =
        text.lines().flat_map(|line| line.chars().collect_vec().chunks(width).map(String::from_iter).collect_vec());
    pieces.map(|piece| format!("{prefix}{on}{piece}{off}{end}")).collect()
}

#[test]
fn no_colour_prefix_wrapping_or_noise_changes_the_targets() {
    for seed in 0..2000 {
        let mut rng = Rng::with_seed(seed);
        let (count, noise) = (rng.usize(..4), rng.usize(..5));
        let chosen = rng.choose_multiple(errors(), count);
        let mut lines =
            chosen.iter().map(|(text, _)| text.clone()).chain(rng.choose_multiple(mentions(), noise)).collect_vec();
        rng.shuffle(&mut lines);
        let text = disguised(&mut rng, &lines.join("\n"));
        let expected = chosen.iter().map(|(_, target)| *target).sorted().dedup().collect_vec();
        assert_eq!(names(&text).into_iter().dedup().collect_vec(), expected, "seed {seed}\n{text}");
    }
}

#[test]
fn no_damage_to_a_log_makes_a_mentioned_id_a_target() {
    let log = mentions().into_iter().filter(|it| !it.contains("Still") && !it.contains("Error")).join("\n");
    for seed in 0..2000 {
        let mut rng = Rng::with_seed(seed);
        let mut text = format!("{}\n{log}", errors()[rng.usize(..6)].0).chars().collect_vec();
        for _ in 0..rng.usize(..20) {
            let at = rng.usize(..text.len());
            text[at] = rng.choice(['\n', '\x1b', '(', ' ', 'é', '\0']).unwrap();
        }
        let found = names(&String::from_iter(text));
        assert!(found.iter().all(|it| !it.contains("fffff") && !it.contains("eeeee")), "seed {seed}: {found:?}");
    }
}

#[test]
fn time_is_linear_even_in_a_log_made_to_be_slow() {
    for unit in [
        format!("deleting Security Group ({GROUP}): "),
        "module.a.".into(),
        "The stack named a".into(),
        "\"StackId\":\"a\"".into(),
    ] {
        let time = |copies| {
            let (text, began) = (unit.repeat(copies), std::time::Instant::now());
            read(&text);
            began.elapsed()
        };
        let (_compiled, short, long) = (time(1), time(4_000), time(32_000));
        assert!(long < short * 32, "{unit}: {short:?}, and {long:?} for eight times as much");
    }
}

#[test]
fn a_failure_is_read_by_its_kind_whatever_tool_tells_of_it() {
    for (text, targets) in [
        ("Error: unable to delete the EKS cluster shop: it is busy".to_owned(), &["shop"][..]),
        ("could not delete cluster \"shop\" after 3 tries".into(), &["shop"]),
        ("Error: failed to delete cluster with nodegroup(s)".into(), &[]),
        ("Error: failed to delete cluster resources: timeout".into(), &[]),
        ("Error: Failed to delete the stack: shop-app, msg: waiter failed".into(), &["shop-app"]),
        ("Stack [shop] cannot be deleted while TerminationProtection is enabled".into(), &["shop"]),
        (format!("Stack:{NESTED} is in DELETE_FAILED state and can not be updated."), &["app-Eks-1AB"]),
        (format!("failed to delete subnet {SUBNET}: it is in use"), &[SUBNET]),
        (format!("failed to delete subnet {SUBNET}: you are not authorized"), &[]),
        (format!("aws_vpc.a.0: Still destroying... (ID: {VPC}, 1m0s elapsed)"), &[VPC]),
        (
            format!("aws_internet_gateway_attachment.a: Still destroying... [id={GATEWAY}:{VPC}, 10s elapsed]"),
            &[GATEWAY],
        ),
        (format!("aws_vpc_dhcp_options_association.a: Still destroying... [id={VPC}, 10s elapsed]"), &[]),
        (format!("module.aws_vpc.null_resource.a: Still destroying... [id={VPC}, 10s elapsed]"), &[]),
        (
            "Stage/Eks: destroying... [1/2]\n ✅  Stage/Eks: destroyed\nStage/Net (net): destroying... [2/2]".into(),
            &["net"],
        ),
        ("deploying stack \"shop\"\nwaiting for CloudFormation stack \"shop\"".into(), &[]),
    ] {
        assert_eq!(names(&text), targets, "{text}");
    }
}

#[test]
fn describe_stacks_gives_the_stacks_that_have_failed() {
    let stack = |id: &str, status| {
        let parameters = r#"{"ParameterKey": "A", "ParameterValue": "b"},"#.repeat(200);
        format!("{{\"StackId\": \"{id}\",\n\"Parameters\": [{parameters}],\n\"StackStatus\": \"{status}\"}}\n")
    };
    let listing = stack(&NESTED.replace("app", "other"), "CREATE_COMPLETE") + &stack(NESTED, "DELETE_FAILED");
    assert_eq!(names(&listing), ["app-Eks-1AB"]);
}

#[test]
fn a_json_log_names_each_id_only_once() {
    let line = |message: &str| format!("{{\"@level\":\"info\",\"@message\":\"aws_subnet.a[\\\"x\\\"]: {message}\"}}\n");
    let begun = line(&format!("Destroying... [id={SUBNET}]"));
    let awaited = begun.clone() + &line("Still destroying... [10s elapsed]");
    assert_eq!((read(&begun).deleting.len(), names(&begun).len(), names(&awaited)), (1, 0, vec![SUBNET.into()]));
    assert_eq!(names(&(awaited + &line("Destruction complete after 12s"))), [""; 0]);
}

#[test]
fn another_jobs_line_about_the_same_address_does_not_finish_a_deletion() {
    let stuck = format!("aws_subnet.a: Still destroying... [id={SUBNET}, 14m50s elapsed]\n");
    let other = "aws_subnet.a: Destroying... [id=subnet-99999999]\n";
    assert_eq!(names(&format!("{stuck}aws_subnet.a: Destruction complete after 1s")), [SUBNET]);
    assert_eq!(names(&format!("{stuck}{other}aws_subnet.a: Destruction complete after 1h2m3s")), [SUBNET]);
    assert_eq!(names(&format!("{stuck}aws_subnet.a: Destruction complete after 14m51s")), [""; 0]);
}

#[test]
fn the_region_comes_from_any_arn_unless_the_text_says_better() {
    let region = |text: &str| read(text).region;
    let key = "arn:aws:iam::111122223333:role/a arn:aws:kms:ap-south-1:111122223333:key/1";
    assert_eq!(region(key).as_deref(), Some("ap-south-1"));
    assert_eq!(region(&format!("{key}\nusing region us-east-2")).as_deref(), Some("us-east-2"));
    assert_eq!(region(&format!("{key} arn:aws:acm:us-east-1:111122223333:certificate/1")), None);
}

#[test]
fn only_an_error_that_names_no_target_is_another_error() {
    let refusal = format!("│ Error: deleting EC2 Subnet ({SUBNET}): DependencyViolation\n");
    for (more, is_other) in [
        ("make: *** [Makefile:2: destroy] Error 1", false),
        ("Error: Terraform exited with code 1.", false),
        ("09:31:40.000 ERROR  tofu invocation failed in ./eks", false),
        ("09:31:40.000 STDERR [eks] tofu: │ Error: deleting S3 Bucket (logs): BucketNotEmpty", true),
        (r#"{"@level":"error","@message":"Error: context deadline exceeded"}"#, true),
        ("Error: deleting EKS Cluster (shop): AccessDeniedException", true),
    ] {
        for text in [format!("{refusal}{more}\n"), format!("{more}\n{refusal}")] {
            assert_eq!(read(&text).shows(Sign::OtherError), is_other, "{text}");
        }
    }
}

#[test]
fn it_makes_no_difference_how_the_output_is_cut_into_pieces() {
    let filler = "module.app.random_id.a: Refreshing state... [id=abc]\n";
    for seed in 0..40 {
        let mut rng = Rng::with_seed(seed);
        let lines = errors().into_iter().map(|(text, _)| text).chain(mentions());
        let text = lines.map(|line| filler.repeat(rng.usize(..400)) + &disguised(&mut rng, &line)).join("");
        let (mut reader, mut rest) = (Reader::default(), text.as_bytes());
        while !rest.is_empty() {
            let piece;
            (piece, rest) = rest.split_at(rng.usize(..=rest.len().min(9000)));
            reader.feed(piece);
            rng.bool().then(|| reader.so_far());
        }
        assert_eq!(reader.finish(), read(&text), "seed {seed}");
    }
}

#[test]
fn what_is_kept_does_not_grow_with_the_output() {
    let mut reader = Reader::default();
    for number in 0..3 * MAX_TARGETS {
        reader.feed(format!("aws_vpc.n{number}: Still destroying... [id=vpc-{number:08x}, 10s elapsed]\n").as_bytes());
        reader.feed(&[b'x'; 1000]);
        assert!(reader.unread.len() + reader.squeezed.len() < 2 * BLOCK_BYTES);
    }
    let output = reader.finish();
    assert!(output.unfinished.len() == MAX_TARGETS && output.shows(Sign::TooManyTargets));
}

#[test]
fn no_break_spaces_are_read_as_spaces() {
    let in_other_words = (format!("Could not delete security groups {GROUP}"), GROUP);
    for (error, target) in errors().into_iter().chain([in_other_words]) {
        assert_eq!(names(&error.replace(' ', "\u{a0}")), [target], "{error}");
    }
}
