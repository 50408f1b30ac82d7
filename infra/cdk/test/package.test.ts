import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Template } from "aws-cdk-lib/assertions";
import { PACKAGE_ROOT, scratch, standInBinaries } from "./support";

function run(directory: string, command: string, args: string[], env: NodeJS.ProcessEnv = {}): string {
  return execFileSync(command, args, { cwd: directory, env: { ...process.env, ...env }, encoding: "utf8", stdio: "pipe" });
}

function templateAt(path: string): Template {
  return Template.fromString(readFileSync(path, "utf8"));
}

const NARROW = {
  mode: "report",
  stackNamePattern: "eksctl-ci-*",
  clusterNamePattern: "ci-*",
  roleNamePattern: "eksctl-ci-*",
  retry: "false",
  permissionsBoundary: "",
};

/** Returns the folder of the cloud assembly. */
function runApp(context: object): string {
  const out = scratch();
  run(PACKAGE_ROOT, "node", ["dist/bin/app.js"], {
    CDK_OUTDIR: out,
    CDK_DEFAULT_REGION: "eu-west-1",
    CDK_CONTEXT_JSON: JSON.stringify({ binaries: standInBinaries(), ...context }),
  });
  return out;
}

test("a redeploy with no context is refused, and every limit is named", () => {
  const limits = Object.keys(NARROW).filter((name) => name !== "mode");
  assert.throws(() => runApp({}), { status: 2, stderr: new RegExp(`the context lacks ${limits.join(", ")}\\.`) });
});

test("a redeploy that leaves out its mode is refused", () => {
  assert.throws(() => runApp({ ...NARROW, mode: undefined }), { stderr: /mode has no default/ });
});

test("a redeploy that says its mode and leaves out another limit is refused", () => {
  const context = { ...NARROW, mode: "fix", clusterNamePattern: undefined, retry: null };
  assert.throws(() => runApp(context), { status: 2, stderr: /the context lacks clusterNamePattern, retry\./ });
});

test("the app takes its settings from context, as strings", () => {
  const out = runApp({ ...NARROW, regions: "us-east-1, us-west-2", createTrail: "true", logRetentionDays: "30" });
  assert.match(readFileSync(join(out, "manifest.json"), "utf8"), /"stackName": "eks-janitor"/);
  const template = templateAt(join(out, "EksJanitor.template.json"));
  template.hasOutput("Mode", { Value: "report" });
  template.hasOutput("ClusterNamePattern", { Value: "ci-*" });
  template.hasResourceProperties("AWS::Lambda::Function", { Environment: { Variables: { JANITOR_RETRY: "false" } } });
  template.hasOutput("OtherRegions", { Value: { "Fn::Join": [",", ["us-east-1", "us-west-2"]] } });
  template.resourceCountIs("AWS::CloudTrail::Trail", 1);
  template.allResourcesProperties("AWS::Logs::LogGroup", { RetentionInDays: 30 });
});

test("the packed construct installs, type-checks and synthesises in an empty app", () => {
  const app = scratch();
  // Without scripts, since a rebuild would rewrite dist under the other tests.
  const tarball = run(PACKAGE_ROOT, "npm", ["pack", "--silent", "--ignore-scripts", "--pack-destination", app]).trim();
  writeFileSync(join(app, "package.json"), "{}");
  // The peers are linked from this package's own install, so that the test needs no network.
  const peers = ["aws-cdk-lib", "constructs"].map((name) => join(PACKAGE_ROOT, "node_modules", name));
  run(app, "npm", ["install", "--offline", "--ignore-scripts", "--no-audit", `./${tarball}`, ...peers]);
  writeFileSync(
    join(app, "app.ts"),
    `import { App, Stack } from "aws-cdk-lib";
     import { EksJanitor } from "eks-janitor-cdk";
     const app = new App({ outdir: "out" });
     new EksJanitor(new Stack(app, "Mine"), "Janitor", { binaries: ${JSON.stringify(standInBinaries())}, mode: "report" });
     app.synth();`,
  );
  run(app, join(PACKAGE_ROOT, "node_modules/.bin/tsc"), ["--strict", "--skipLibCheck", "--module", "node16", "app.ts"]);
  run(app, "node", ["app.js"]);
  const template = templateAt(join(app, "out/Mine.template.json"));
  template.resourceCountIs("AWS::Lambda::Function", 2);
  template.hasOutput("Mode", { Value: "report" });
});
