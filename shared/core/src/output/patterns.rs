//! The kinds of statement that tools make about a deletion. A pattern describes a kind, and no one tool's words.
//!
//! The first group that a match captures is its subject. Letters match in either case.

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexSet};

use super::Sign;
use crate::target::SpecKind::{self, Cluster, Nodegroup, Stack, Vpc};
use Meaning::*;

/// What a statement says of its subject, which may be a list.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Meaning {
    /// The deletion of this EC2 resource went wrong. The cause comes after the match.
    WentWrong,
    /// AWS refused to delete this EC2 resource, because something holds it.
    Refused,
    Failed(SpecKind),
    Deleting(SpecKind),
    /// eksctl waits for this stack, which it may also be creating.
    AwaitsStack,
    CreatesStack,
    /// The CDK has begun on this construct's stack, or has finished it.
    CdkBegins,
    CdkEnds,
    /// This is a stack's id in a listing, or else the status `DELETE_FAILED` of the stack whose id came last.
    Listed,
    Hint(SpecKind),
    /// A hint that counts only in a text that has no target.
    LastResort(SpecKind),
    Importers,
    Region,
    Shows(Sign),
}

/// These are matched against the squeezed text, so they are written without any white space.
const IN_SQUEEZED_TEXT: &[(&str, Meaning)] = &[
    (r"(?:deleting|detaching)(?:(?:Lambda)?ENIs(?:for|using))?<ec2>\(<id>(?:\):|\)from|:)", WentWrong),
    (r"waitingfor<ec2>\(<id>[\w:-]*\)(?:to)?(?:delete|detach)", WentWrong),
    (
        r#"resource<id>hasadependentobject|The(?:subnet|vpc|internetGateway)\\?['"]?<id>\\?['"]?hasdependencies"#,
        Refused,
    ),
    (r"Network<id>hassomemappedpublicaddress", Hint(Vpc)),
    (
        r"deletingEKSNodeGroup\((\w[\w-]*:[\w-]+)\)|waitingforEKSNodeGroup\((\w[\w-]*:[\w-]+)\)(?:to)?delet",
        Failed(Nodegroup),
    ),
    (r"deletingEKSCluster\(<name>\)|waitingforEKSCluster\(<name>\)(?:to)?delet", Failed(Cluster)),
    (r"deletingEKSFargateProfile\(<name>:|waitingforEKSFargateProfile\(<name>:[\w-]+\)(?:to)?delet", Failed(Cluster)),
    (r"becausecluster<name>currentlyhas", LastResort(Cluster)),
    (r#"deletingEKScluster\\?"<name>\\?""#, Hint(Cluster)),
    (r#"deletingEKScluster\\?"|willdeletestack\\?"|waitingforCloudFormationstack\\?""#, Shows(Sign::Eksctl)),
    (r#"willdeletestack\\?"<stack>\\?""#, Deleting(Stack)),
    (r#"waitingforCloudFormationstack\\?"<stack>\\?""#, AwaitsStack),
    (r#"deployingstack\\?"<stack>\\?"|stack\\?"<stack>\\?"toreach\\?"(?:CREATE|UPDATE)"#, CreatesStack),
    (r"Thestacknamed<stack>(?:isinafailedstate|failedtodelete)|Failedtodestroy<stack>:", Failed(Stack)),
    (r"Embeddedstack<stack>wasnotsuccessfullydeleted", Failed(Stack)),
    (r"(?:deleting|waitingfor)CloudFormationStack\(<stack>\)(?::|delet)", Failed(Stack)),
    (r#"StackId[\\"':]+<stack-id>|(?:Stack|Resource)Status[\\"':]+DELETE_FAILED"#, Listed),
    (
        r"usingregion<region>|\.<region>\.eks\.amazonaws\.com|https://(?:ec2|eks|cloudformation)\.<region>\.amazonaws",
        Region,
    ),
    (
        r"(?-i):(?:Creating|Modifying|Stillcreating|Stillmodifying|deploying)\.\.\.|deployingstack",
        Shows(Sign::Creation),
    ),
    (r"Refreshingstate\.\.\.|(?:Terraform|OpenTofu)willperform|Plan:\d+toadd", Shows(Sign::Terraform)),
    (
        r"Interrupts?received|executionhalted|operationwascancel|contextcanceled|(?:Destroy|Apply)cancell?ed|Abortedbyuser|KeyboardInterrupt|signal:(?:interrupt|killed|terminated)",
        Shows(Sign::Interruption),
    ),
    (
        r"Error:(?:contextdeadlineexceeded|Unauthorized|uninstall)|Kubernetesclusterunreachable|loadbalancerstobedeleted|unevictable|finalizer|cannotlistKubernetes",
        Shows(Sign::Kubernetes),
    ),
    (r"unevictable|disruptionbudget|PodEvictionFailure", Shows(Sign::UnevictablePods)),
    (r"isinvalidorcannotbeassumed", Shows(Sign::RoleCannotBeAssumed)),
    (r"TerminationProtection(?:is|onstack|,|action|onresource)", Shows(Sign::Protection)),
    (
        r"Clusterhas(?:nodegroups|Fargate|capabilit)|currentlyhasFargate|DeleteCluster[^\x01]{0,120}ResourceInUse|ResourceInUseException\)whencallingtheDeleteCluster|(?:delet(?:e|ing)|waitingfor)(?:EKS)?Fargateprofile",
        Shows(Sign::ClusterInUse),
    ),
];

/// These are matched against whole lines, because only white space shows where their subject ends.
const IN_LINES: &[(&str, Meaning)] = &[
    (
        r#"<could-not-delete> (?:the )?(?:security ?groups?|subnets?|vpcs?|internet ?gateways?)[ :"'\[]+((?:[a-z]+-[0-9a-f]+[, ]*)+)"#,
        WentWrong,
    ),
    (
        r#"<could-not-delete> (?:the )?(?:EKS )?cluster:? (?:\\?["'(\[]<name>\\?["')\]]|<name>(?:[:,]| \(|\.? *$))"#,
        Failed(Cluster),
    ),
    (
        r#"<could-not-delete> (?:the )?(?:CloudFormation )?stack:? (?:\\?["'(\[]<stack>\\?["')\]]|<stack>(?:[:,]| \(|\.? *$))"#,
        Failed(Stack),
    ),
    (
        r#"\bstack[: ]+["'\[]?<stack>["'\]]? (?:(?:can ?not|could not) be deleted|failed to delete|(?:is|was|went) (?:in|into|to) (?:the |a )?(?:state |status )?"?DELETE_FAILED)"#,
        Failed(Stack),
    ),
    (r"undeleted stacks?: *([a-z0-9, -]+)", Failed(Stack)),
    // The rows of the CDK's progress, and of CloudFormation's tables of events and of stacks.
    (r"(?:^|\s)<stack> *\| *[\d/]+ *\|[^|\n]*\| *DELETE_FAILED", Failed(Stack)),
    (r"(?:^|\s)<stack> *\| *[\d/]+ *\|[^|\n]*\| *DELETE_IN_PROGRESS", Deleting(Stack)),
    (
        r"(?:^|[\s|])<stack>[ \t|]+(?:AWS::CloudFormation::Stack[ \t|]+)?DELETE_FAILED[ \t|-]+(?:AWS::CloudFormation::Stack|The following resource)",
        Failed(Stack),
    ),
    (r"DELETE_FAILED[ \t|]+AWS::CloudFormation::Stack[ \t|]+<stack>(?:[ \t|]|$)", Failed(Stack)),
    (r"<stack-id>[ \t|]+(?:[\w-]+[ \t|]+)?DELETE_FAILED", Failed(Stack)),
    (r"\| *(?:CREATE|UPDATE)_IN_PROGRESS *\|", Shows(Sign::Creation)),
    (r"(?-i)(?:\(([\w-]+)\)|(?:^|\s)([\w/-]+)): destroying\.\.\.", CdkBegins),
    (r"(?-i)(?:\(([\w-]+)\)|(?:^|\s)([\w/-]+)): destroy failed", CdkBegins),
    (r"(?-i)(?:\(([\w-]+)\)|(?:^|\s)([\w/-]+)): destroyed", CdkEnds),
    (
        r#"\bdelet[^\n"]* cluster \\?"<name>\\?"|\bcluster_?Name\\?"?: \\?"?<name>\\?"?,? *$|No cluster found for name: <name>\."#,
        LastResort(Cluster),
    ),
    (r"export [!-~]+ (?:cannot be deleted )?as it is in use by ([a-z0-9, -]+)", Importers),
];

/// What each `<word>` in a pattern stands for.
const PARTS: [(&str, &str); 7] = [
    (
        "<could-not-delete>",
        r"(?:(?:failed|unable|error|timed out)(?: to| while| when|:)?|could ?n[o']t|can ?not) (?:request )?(?:delet(?:e|ing|ion)|destroy(?:ing)?)(?: of)?",
    ),
    ("<ec2>", "(?:EC2)?(?:SecurityGroup|Subnet|VPC|InternetGateway(?:Attachment)?)"),
    ("<id>", "((?:sg|subnet|vpc|igw)-[0-9a-f]+)"),
    ("<name>", r"([a-z0-9][\w-]*?)"),
    ("<stack-id>", r"(arn:[\w-]+:cloudformation:[\w-]+:\d+:stack/[\w-]+/[0-9a-f-]{16,36})"),
    ("<stack>", r"(arn:[\w-]+:cloudformation:[\w-]+:\d+:stack/[\w-]+/[0-9a-f-]+|[a-z][a-z0-9-]*?)"),
    ("<region>", r"([a-z]{2,4}(?:-[a-z]+){1,2}-\d)"),
];

fn spelt_out(pattern: &str) -> String {
    PARTS.iter().fold(format!("(?im-u){pattern}"), |pattern, (word, part)| pattern.replace(word, part))
}

fn regex(pattern: &str) -> Regex {
    Regex::new(&spelt_out(pattern)).expect("the pattern is well-formed")
}

/// A list of patterns. One pass over a text shows which of them it has, and only those are compiled and searched for.
pub(super) struct Patterns {
    list: &'static [(&'static str, Meaning)],
    all: RegexSet,
    each: Vec<std::sync::OnceLock<Regex>>,
}

impl Patterns {
    fn new(list: &'static [(&'static str, Meaning)]) -> Self {
        let all = RegexSet::new(list.iter().map(|(pattern, _)| spelt_out(pattern))).expect("each is well-formed");
        Self { list, all, each: list.iter().map(|_| Default::default()).collect() }
    }

    pub fn found_in(&self, text: &[u8]) -> impl Iterator<Item = (&Regex, Meaning)> {
        self.all.matches(text).into_iter().map(|position| {
            let (pattern, meaning) = self.list[position];
            (self.each[position].get_or_init(|| regex(pattern)), meaning)
        })
    }
}

pub(super) static OF_SQUEEZED_TEXT: LazyLock<Patterns> = LazyLock::new(|| Patterns::new(IN_SQUEEZED_TEXT));
pub(super) static OF_LINES: LazyLock<Patterns> = LazyLock::new(|| Patterns::new(IN_LINES));

/// The causes for which a deletion that went wrong is worth helping.
pub(super) static HELD: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        "DependencyViolation|dependentobject|hasdependencies|timeout|timedout|deadlineexceeded|contextcanceled|currentlyinuse",
    )
});
pub(super) static DENIED: LazyLock<Regex> =
    LazyLock::new(|| regex("UnauthorizedOperation|AccessDenied|not ?authorized|AuthFailure|explicit ?deny"));
/// Where an error's cause ends, if a wrapped line hides the start of the next error.
pub(super) static NEXT_ERROR: LazyLock<Regex> =
    LazyLock::new(|| regex("Error:(?:deleting|detaching|waiting|reading|creating|updating|uninstall|context)"));
pub(super) static EXIT_LINE: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"^error:? .*exit(?:ed with)? (?:code|status):? \d+\.?\s*$|^error: (?:update|destroy) failed\s*$")
});
/// What runners and wrappers put before each line: times, a level, a container's or a unit's name, a box's edge.
pub(super) static PREFIX: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?-m)^(?:[\w.-]+ +\| |##\[\w+\]|[\s|?]|\[?(?:(?:\d{4}-)?\d\d-\d\d[T ])?\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?\]?|(?:STDOUT|STDERR|ERROR) +(?:\[[^\]]*\] +)?(?:terraform|tofu):|\d\d[OE]\+? )+",
    )
});
