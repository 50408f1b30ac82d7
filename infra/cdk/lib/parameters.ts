import { Token } from "aws-cdk-lib";
import type { EksJanitorSettings } from "./props";
import type { Parameter } from "./template";

type Setting = EksJanitorSettings[keyof EksJanitorSettings];
export type ParameterValue = string | number | readonly string[];

/** The settings that can allow the janitor less than their default does. */
export const LIMITS: readonly (keyof EksJanitorSettings)[] = [
  "stackNamePattern",
  "clusterNamePattern",
  "roleNamePattern",
  "retry",
  "permissionsBoundary",
];

export function settingName(parameter: string): keyof EksJanitorSettings {
  return (parameter.charAt(0).toLowerCase() + parameter.slice(1)) as keyof EksJanitorSettings;
}

/** A value for every parameter, checked here because CloudFormation never sees an inlined parameter's constraints. */
export function parameterValues(
  declared: Record<string, Parameter>,
  settings: EksJanitorSettings,
): Record<string, ParameterValue> {
  const known: string[] = Object.keys(declared).map(settingName);
  const unknown = Object.keys(settings).find((name) => !known.includes(name));
  if (unknown !== undefined) {
    throw new Error(`EksJanitor has no setting "${unknown}"; it has ${known.join(", ")}`);
  }
  return Object.fromEntries(
    Object.entries(declared).map(([name, parameter]) => {
      const value = valueOf(settingName(name), parameter, settings[settingName(name)]);
      for (const item of [value].flat()) {
        check(settingName(name), parameter, item);
      }
      return [name, value];
    }),
  );
}

function valueOf(name: string, parameter: Parameter, setting: Setting | undefined): ParameterValue {
  const isList = parameter.Type === "CommaDelimitedList";
  const isEmptyList = typeof setting === "object" && setting.length === 0;
  if (isEmptyList && !isList) {
    throw new Error(`${name} is an empty list; leave it out to get its default, which allows more than nothing`);
  }
  if (setting === undefined || isEmptyList) {
    if (parameter.Default === undefined) {
      throw new Error(`${name} has no default, and must be one of ${String(parameter.AllowedValues?.join(", "))}`);
    }
    return isList ? String(parameter.Default).split(",") : parameter.Default;
  }
  if (typeof setting === "object" && parameter.Type === "String") {
    return setting.join(",");
  }
  return typeof setting === "boolean" ? String(setting) : setting;
}

function check(name: string, parameter: Parameter, value: string | number): void {
  const { AllowedValues: allowed, AllowedPattern: pattern, MaxLength: longest, ConstraintDescription: rule } = parameter;
  if (allowed && !allowed.includes(value)) {
    throw new Error(`${name} must be one of ${allowed.join(", ")}; got ${JSON.stringify(value)}`);
  }
  const text = String(value);
  if (pattern && !Token.isUnresolved(value) && (!new RegExp(pattern).test(text) || text.length > (longest ?? Infinity))) {
    throw new Error(`${name} ${rule ?? `must match ${pattern}`}; got ${JSON.stringify(value)}`);
  }
}
