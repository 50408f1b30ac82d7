import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { App, Stack, Validations } from "aws-cdk-lib";
import { Match, Template } from "aws-cdk-lib/assertions";
import { ManagedPolicy, PolicyStatement } from "aws-cdk-lib/aws-iam";
import { EmailSubscription } from "aws-cdk-lib/aws-sns-subscriptions";
import { AwsSolutionsChecks } from "cdk-nag";
import { yamlParse } from "yaml-cfn";
import { EksJanitor, type EksJanitorProps, type EksJanitorSettings } from "../lib";
import { LIMITS, settingName } from "../lib/parameters";
import type { Template as Document } from "../lib/template";
import { EVERYTHING_ON, PACKAGE_ROOT, scratch, standInBinaries } from "./support";

const SAM = yamlParse(readFileSync(join(PACKAGE_ROOT, "../template.yaml"), "utf8")) as Document;
const CHANNELS = yamlParse(readFileSync(join(PACKAGE_ROOT, "../channels.yaml"), "utf8")) as Document;

interface Policy {
  Properties: { PolicyDocument: { Statement: { Action: unknown; Resource: unknown }[] } };
}

function emptyStack(): Stack {
  // The flag turns the findings of the CDK's own template check into errors.
  const app = new App({ outdir: scratch(), context: { "@aws-cdk/core:validateAgainstDefaultRules": true } });
  return new Stack(app, "Test", { env: { region: "eu-west-1" } });
}

function janitor(props: Partial<EksJanitorProps> = {}, stack: Stack = emptyStack()): EksJanitor {
  return new EksJanitor(stack, "Janitor", { mode: "fix", binaries: standInBinaries(props.architecture), ...props });
}

function synthesise(props: Partial<EksJanitorProps> = {}): Template {
  return Template.fromStack(Stack.of(janitor(props)));
}

function sids(document: unknown): string[] {
  return (JSON.stringify(document).match(/"Sid":"\w+"/g) ?? []).sort();
}

test("the props mirror the template's parameters", () => {
  assert.deepEqual(Object.keys(EVERYTHING_ON).sort(), Object.keys(SAM.Parameters).map(settingName).sort());
});

test("with everything on, it has every resource, statement and output of the SAM template", () => {
  const cdk = synthesise(EVERYTHING_ON).toJSON() as Document;
  const types = (document: Document): string[] =>
    Object.values(document.Resources).map(({ Type }) => Type.replace("Serverless", "Lambda")).sort();
  assert.deepEqual([...types(cdk), "AWS::CloudFormation::Stack"].sort(), [...types(SAM), ...types(CHANNELS)].sort());
  assert.deepEqual(sids(cdk), sids(SAM));
  assert.deepEqual(Object.keys(cdk.Outputs).sort(), Object.keys(SAM.Outputs).sort());
});

test("the settings reach the functions", () => {
  const template = synthesise(EVERYTHING_ON);
  template.hasResourceProperties("AWS::Lambda::Function", {
    Architectures: ["arm64"],
    RecursiveLoop: "Allow",
    Code: { S3Key: Match.stringLikeRegexp("\\.zip$") },
    Environment: {
      Variables: {
        JANITOR_REGIONS: { "Fn::Join": [",", ["us-east-1", "us-west-2"]] },
        JANITOR_STACK_NAME_PATTERN: "eksctl-ci-*",
        JANITOR_CLUSTER_NAME_PATTERN: "ci-*,preview-*",
        JANITOR_ROLE_NAME_PATTERN: "nodes-*,karpenter-*",
        JANITOR_TERMINATE_ORPHAN_NODES: "true",
      },
    },
  });
  template.hasResourceProperties("AWS::Lambda::Function", { Timeout: 60, DeadLetterConfig: { TargetArn: Match.anyValue() } });
});

test("by default there is no forwarder, no trail and no right to terminate", () => {
  const template = synthesise();
  template.resourceCountIs("AWS::CloudFormation::StackSet", 0);
  template.resourceCountIs("AWS::CloudTrail::Trail", 0);
  template.hasResourceProperties("AWS::Lambda::Function", {
    Environment: { Variables: { JANITOR_REGIONS: { "Fn::Join": [",", [""]] } } },
  });
  assert.doesNotMatch(JSON.stringify(template), /ec2:TerminateInstances/);
  assert.deepEqual(template.findOutputs("OtherRegions"), {});
});

test("report mode has no policy that changes the account", () => {
  synthesise().resourceCountIs("AWS::IAM::ManagedPolicy", 2);
  synthesise({ mode: "report" }).resourceCountIs("AWS::IAM::ManagedPolicy", 0);
});

test("without retries nothing may delete a stack or a nodegroup", () => {
  const retryRights = /cloudformation:DeleteStack|eks:DeleteNodegroup|aws:CalledVia/;
  assert.match(JSON.stringify(synthesise()), retryRights);
  assert.doesNotMatch(JSON.stringify(synthesise({ retry: false })), retryRights);
});

test("the limits are exactly the settings whose default can allow the sweeper more", () => {
  /** Each action with its resource, and whether a boundary caps them. */
  function allowed(settings: Partial<EksJanitorSettings>): string[] {
    const template = synthesise(settings);
    const policies = Object.values(template.findResources("AWS::IAM::ManagedPolicy")) as Policy[];
    const grants = policies.flatMap((policy) => policy.Properties.PolicyDocument.Statement);
    const pairs = grants.flatMap((it) => [it.Resource].flat().map((resource) => JSON.stringify([it.Action, resource])));
    const capped = template.findResources("AWS::IAM::Role", { Properties: { PermissionsBoundary: Match.anyValue() } });
    return Object.keys(capped).length > 0 ? pairs : [...pairs, "no boundary"];
  }

  const chosen: EksJanitorSettings = { ...EVERYTHING_ON, retry: false };
  const byDefault = allowed({});
  const widening = Object.entries(chosen).filter(([name, value]) => {
    const said = allowed({ [name]: value as unknown });
    return byDefault.some((grant) => !said.includes(grant));
  });
  assert.deepEqual(widening.map(([name]) => name), LIMITS);
});

test("a boundary made in the same stack goes on every role", () => {
  const stack = emptyStack();
  const statements = [new PolicyStatement({ actions: ["ec2:*"], resources: ["*"] })];
  const { managedPolicyArn } = new ManagedPolicy(stack, "Boundary", { statements });
  janitor({ ...EVERYTHING_ON, permissionsBoundary: managedPolicyArn }, stack);
  const boundary = stack.resolve(managedPolicyArn) as unknown;
  Template.fromStack(stack).allResourcesProperties("AWS::IAM::Role", { PermissionsBoundary: boundary });
});

test("the topic takes subscriptions", () => {
  const construct = janitor();
  construct.topic.addSubscription(new EmailSubscription("ops@example.com"));
  const template = Template.fromStack(Stack.of(construct));
  const [topic] = Object.keys(template.findResources("AWS::SNS::Topic"));
  template.hasResourceProperties("AWS::SNS::Subscription", { TopicArn: { Ref: topic } });
});

test("a Slack channel gets the chat topic", () => {
  const construct = janitor({ slackChannel: "T0123ABCD/C0456EFGH" });
  const stack = Stack.of(construct);
  Template.fromStack(stack).hasResourceProperties("AWS::Chatbot::SlackChannelConfiguration", {
    SnsTopicArns: [stack.resolve(construct.chatTopic?.topicArn)],
    IamRoleArn: { "Fn::GetAtt": [Match.stringLikeRegexp("ChatRole"), "Arn"] },
  });
});

test("the chat topic can be had with no channel", () => {
  assert.equal(janitor().chatTopic, undefined);
  const construct = janitor({ createChatTopic: true });
  const stack = Stack.of(construct);
  const template = Template.fromStack(stack);
  template.hasOutput("ChatTopicArn", { Value: stack.resolve(construct.chatTopic?.topicArn) as unknown });
  assert.doesNotMatch(JSON.stringify(template), /chatbot/i);
});

test("a release's zips will do as binaries", () => {
  const binaries = scratch();
  for (const name of ["intake", "sweeper"]) {
    writeFileSync(join(binaries, name === "intake" ? "intake.zip" : "sweeper-x86_64.zip"), name);
  }
  const functions = Object.values(synthesise({ binaries }).findResources("AWS::Lambda::Function"));
  const keys = functions.map((resource) => (resource.Properties as { Code: { S3Key: string } }).Code.S3Key);
  assert.equal(new Set(keys).size, 2);
});

for (const [name, settings] of Object.entries<Partial<EksJanitorSettings>>({ defaults: {}, "everything on": EVERYTHING_ON })) {
  test(`cdk-nag finds nothing with ${name}`, () => {
    const app = janitor(settings).node.root;
    assert.ok(app instanceof App);
    const checks = new AwsSolutionsChecks(app);
    Validations.of(app).addPlugins(checks);
    app.synth();
    assert.deepEqual(checks.validateScope(app).violations, []);
  });
}

const BAD_PROPS: [object, RegExp][] = [
  [{ mode: "dry" }, /mode must be one of fix, report; got "dry"/],
  [{ regions: ["Ireland"] }, /regions must be region names.*"Ireland"/],
  [{ regions: ["eu-west-1"] }, /own region, eu-west-1/],
  [{ regions: ["af-south-1"] }, /af-south-1 in regions is a mistyped name, or an opt-in region/],
  [{ stackNamePattern: "a,,b" }, /stackNamePattern must be up to 10 stack names/],
  [{ mode: undefined }, /mode has no default, and must be one of fix, report/],
  [{ stackNamePattern: [] }, /stackNamePattern is an empty list/],
  [{ roleNamePattern: "a".repeat(257) }, /roleNamePattern must be up to 10 role names/],
  [{ logRetentionDays: 45 }, /logRetentionDays must be one of/],
  [{ region: "us-east-1" }, /no setting "region"/],
  [{ binaries: scratch() }, /intake\.zip exists; run "make package"/],
  [{ binaries: standInBinaries("arm64") }, /not a Linux executable for x86_64/],
];
for (const [props, message] of BAD_PROPS) {
  test(`a bad prop is refused: ${message.source}`, () => {
    assert.throws(() => janitor(props), message);
  });
}
