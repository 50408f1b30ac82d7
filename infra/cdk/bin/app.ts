/** Deploys one janitor. Each prop is a context key: `cdk deploy -c mode=report -c regions=us-east-1,us-west-2`. */
import { join } from "node:path";
import { App, Stack } from "aws-cdk-lib";
import { EksJanitor, type EksJanitorSettings } from "../lib";
import { settingName } from "../lib/parameters";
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
const context = (key: string): unknown => app.node.tryGetContext(key);
const settings = Object.fromEntries(
  Object.entries(readTemplate().Parameters).map(([name, parameter]) => [
    settingName(name),
    parse(parameter, context(settingName(name))),
  ]),
) as EksJanitorSettings;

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
