/** Deploys one janitor. Each prop is a context key, from cdk.json or from a flag such as `-c mode=report`. */
import { join } from "node:path";
import { App, Stack } from "aws-cdk-lib";
import { EksJanitor, type EksJanitorSettings } from "../lib";
import { LIMITS, settingName } from "../lib/parameters";
import { type Parameter, readTemplate } from "../lib/template";

/** The command line gives only strings. */
function parse(parameter: Parameter, value: unknown): unknown {
  if (typeof value !== "string") {
    return value;
  }
  if (parameter.Type === "CommaDelimitedList") {
    return value.split(",").map((item) => item.trim()).filter(Boolean);
  }
  return parameter.Type === "Number" && /^\d+$/.test(value) ? Number(value) : value;
}

const app = new App();
const context = (key: string): unknown => app.node.tryGetContext(key) ?? undefined;

// The app cannot see what is deployed, and the CDK forgets -c flags. So a default could undo an earlier choice.
const unsaid = LIMITS.filter((name) => context(name) === undefined);
if (unsaid.length > 0) {
  console.error(
    `error: the context lacks ${unsaid.join(", ")}. Every run must say what limits the janitor, so that a redeploy ` +
      `cannot widen it by accident. Set each under "context" in cdk.json, or with -c NAME=VALUE. ` +
      `An empty permissionsBoundary means none.`,
  );
  process.exit(2);
}

const settings = Object.fromEntries(
  Object.entries(readTemplate().Parameters).map(([name, parameter]) => [
    settingName(name),
    parse(parameter, context(settingName(name))),
  ]),
) as unknown as EksJanitorSettings;

const stack = new Stack(app, "EksJanitor", {
  stackName: (context("stackName") as string | undefined) ?? "eks-janitor",
  description: "eks-janitor removes what is provably dead and in the way of an EKS or CloudFormation deletion.",
  // A known region lets the construct check `regions` against it.
  env: { region: process.env.CDK_DEFAULT_REGION },
});
new EksJanitor(stack, "Janitor", {
  ...settings,
  binaries: (context("binaries") as string | undefined) ?? join(__dirname, "../../../../target/lambda"),
});
