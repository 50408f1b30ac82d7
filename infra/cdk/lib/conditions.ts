import type { ParameterValue } from "./parameters";
import type { Template } from "./template";

const NO_VALUE = Symbol("AWS::NoValue");

/**
 * The template with its conditions decided, so that `cdk diff` and cdk-nag show the rights that will exist,
 * and so that a setting may refer to a resource, which a condition may not.
 */
export function decideConditions(template: Template, parameters: Record<string, ParameterValue>): Template {
  const holds = (name: string): boolean => evaluate(template.Conditions?.[name], parameters, holds) === true;

  function decide(node: unknown): unknown {
    if (Array.isArray(node)) {
      return node.map(decide).filter((item) => item !== NO_VALUE);
    }
    if (typeof node !== "object" || node === null) {
      return node;
    }
    if ("Fn::If" in node) {
      const [condition, yes, no] = node["Fn::If"] as [string, unknown, unknown];
      return decide(holds(condition) ? yes : no);
    }
    if ("Ref" in node && node.Ref === "AWS::NoValue") {
      return NO_VALUE;
    }
    // A resource's or an output's Condition is a name. A policy statement's is an object.
    if ("Condition" in node && typeof node.Condition === "string") {
      const { Condition: condition, ...rest } = node;
      return holds(condition) ? decide(rest) : NO_VALUE;
    }
    const entries = Object.entries(node).map(([key, value]) => [key, decide(value)] as const);
    return Object.fromEntries(entries.filter(([, value]) => value !== NO_VALUE));
  }

  return decide({ ...template, Conditions: NO_VALUE }) as Template;
}

function evaluate(node: unknown, parameters: Record<string, ParameterValue>, holds: (name: string) => boolean): unknown {
  if (typeof node === "string") {
    return node;
  }
  const [name, argument] = Object.entries(node as Record<string, unknown>)[0] ?? [];
  if (name === "Ref" && (argument as string) in parameters) {
    return parameters[argument as string];
  }
  const operands = [argument].flat().map((item) => evaluate(item, parameters, holds));
  const [first, second] = operands;
  switch (name) {
    case "Condition":
      return holds(first as string);
    case "Fn::And":
      return operands.every(Boolean);
    case "Fn::Or":
      return operands.some(Boolean);
    case "Fn::Equals":
      return first === second;
    case "Fn::Not":
      return !first;
    case "Fn::Join":
      return (second as string[]).join(first as string);
    default:
      throw new Error(`the construct cannot evaluate ${JSON.stringify(node)} in a condition`);
  }
}
