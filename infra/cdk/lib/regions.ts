import { Token } from "aws-cdk-lib";
import type { EksJanitorSettings } from "./props";
import type { Template } from "./template";

interface MembershipRule {
  Assertions: [{ Assert: { "Fn::EachMemberIn": [unknown, string[]] } }];
}

/** The template's Rules, which CloudFormation cannot apply to inlined parameters. */
export function checkRegions(settings: EksJanitorSettings, home: string, rules: Template["Rules"]): void {
  const { regions = [], optInRegions = [] } = settings;
  if (regions.includes(home)) {
    throw new Error(`regions must not name the stack's own region, ${home}, which is always covered`);
  }
  const [, alwaysEnabled] = (rules?.OptInRegionsAreNamed as MembershipRule).Assertions[0].Assert["Fn::EachMemberIn"];
  const unknown = regions.find((region) => !Token.isUnresolved(region) && ![...alwaysEnabled, ...optInRegions].includes(region));
  if (unknown !== undefined) {
    throw new Error(`${unknown} in regions is a mistyped name, or an opt-in region, which optInRegions must name too`);
  }
}
