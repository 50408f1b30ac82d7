import { Token } from "aws-cdk-lib";
import type { ParameterValue } from "./parameters";
import type { Template } from "./template";

/**
 * The template with its lists of patterns worked out. The template turns them into ARNs with Split, Join and Sub,
 * which `cdk diff` and cdk-nag would otherwise show in place of the rights.
 */
export function expandPatterns(template: Template, parameters: Record<string, ParameterValue>): Template {
  /** Undefined if only CloudFormation can know the value. */
  function text(node: unknown): string | undefined {
    if (typeof node === "string") {
      return Token.isUnresolved(node) ? undefined : node;
    }
    const [name, argument] = Object.entries(node ?? {})[0] ?? [];
    if (name === "Ref") {
      const value = parameters[argument as string];
      return typeof value === "string" ? text(value) : undefined;
    }
    if (name === "Fn::Join") {
      const [delimiter, items] = argument as [string, unknown];
      return list(items)?.join(delimiter);
    }
    if (name === "Fn::Sub" && Array.isArray(argument)) {
      const [form, variables] = argument as [string, Record<string, unknown>];
      const filled = form.replace(/\$\{(\w+)\}/g, (whole, variable: string) => text(variables[variable]) ?? whole);
      return filled.includes("${") ? undefined : filled;
    }
    return undefined;
  }

  function list(node: unknown): string[] | undefined {
    const split = (node as { "Fn::Split"?: [string, unknown] })["Fn::Split"];
    return split && text(split[1])?.split(split[0]);
  }

  function expand(node: unknown): unknown {
    if (Array.isArray(node)) {
      return node.map(expand);
    }
    if (typeof node !== "object" || node === null || "Ref" in node) {
      return node;
    }
    return list(node) ?? text(node) ?? Object.fromEntries(Object.entries(node).map(([key, value]) => [key, expand(value)]));
  }

  return expand(template) as Template;
}
