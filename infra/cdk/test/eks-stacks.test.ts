// The Rust tests of a retry run on the shape of the stacks that CDK's EKS constructs really make. This holds that
// fixture to aws-cdk-lib. After an upgrade, write it again with UPDATE_FIXTURES=1 npm test.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { App, NestedStack, Stack, aws_eks, aws_eks_v2, aws_lambda } from "aws-cdk-lib";
import { Template } from "aws-cdk-lib/assertions";

const FIXTURE = join(__dirname, "../../../../shared/sim/tests/scenarios/cdk-stacks.json");

interface Declared {
  Type: string;
  DeletionPolicy?: string;
}

/** A resource, with all that CloudFormation deletes only after it. */
interface Outline {
  type: string;
  retained: boolean;
  needs: string[];
  nested?: Record<string, Outline>;
}

function outline(stack: Stack): Record<string, Outline> {
  const declared = Template.fromStack(stack).toJSON().Resources as Record<string, Declared>;
  const nested = stack.node.findAll().filter((it) => NestedStack.isNestedStack(it));
  const entries = Object.entries(declared).map(([id, resource]): [string, Outline] => {
    const text = JSON.stringify(resource);
    const child = nested.find((it) => it.nestedStackResource && stack.resolve(it.nestedStackResource.logicalId) === id);
    return [
      id,
      {
        type: resource.Type,
        retained: resource.DeletionPolicy === "Retain",
        needs: Object.keys(declared).filter((other) => text.includes(`"${other}"`)),
        ...(child && { nested: outline(child) }),
      },
    ];
  });
  return Object.fromEntries(entries);
}

function platform(addCluster: (stack: Stack, kubectlLayer: aws_lambda.ILayerVersion) => void): Record<string, Outline> {
  const app = new App({ analyticsReporting: true, context: { "@aws-cdk/aws-ec2:restrictDefaultSecurityGroup": true } });
  const stack = new Stack(app, "Platform");
  const layer = "arn:aws:lambda:eu-west-1:111122223333:layer:kubectl:1";
  addCluster(stack, aws_lambda.LayerVersion.fromLayerVersionArn(stack, "Kubectl", layer));
  return outline(stack);
}

void test("the retry's fixture is what the EKS constructs synthesise", () => {
  const stacks = {
    "aws-eks": platform((stack, kubectlLayer) => {
      const cluster = new aws_eks.Cluster(stack, "Cluster", { version: aws_eks.KubernetesVersion.V1_33, kubectlLayer });
      cluster.addHelmChart("Database", { chart: "postgresql" });
    }),
    "aws-eks-v2": platform((stack, kubectlLayer) => {
      const cluster = new aws_eks_v2.Cluster(stack, "Cluster", {
        version: aws_eks_v2.KubernetesVersion.V1_33,
        defaultCapacityType: aws_eks_v2.DefaultCapacityType.NODEGROUP,
        kubectlProviderOptions: { kubectlLayer },
      });
      cluster.addHelmChart("Database", { chart: "postgresql" });
    }),
  };
  if (process.env.UPDATE_FIXTURES) writeFileSync(FIXTURE, `${JSON.stringify(stacks, null, 1)}\n`);
  assert.deepEqual(JSON.parse(readFileSync(FIXTURE, "utf8")), stacks);
});
