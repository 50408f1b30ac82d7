import { readFileSync } from "node:fs";
import { join } from "node:path";

export interface Parameter {
  Type: string;
  Default?: string | number;
  AllowedValues?: (string | number)[];
  AllowedPattern?: string;
  MaxLength?: number;
  ConstraintDescription?: string;
}

export interface Resource {
  Type: string;
  Properties: Record<string, unknown>;
}

export interface Template {
  Parameters: Record<string, Parameter>;
  Conditions?: Record<string, unknown>;
  Rules?: Record<string, unknown>;
  Resources: Record<string, Resource>;
  Outputs: Record<string, unknown>;
}

/** The SAM template as plain CloudFormation. The build writes it. */
export const TEMPLATE_FILE: string = join(__dirname, "template.json");

export function readTemplate(): Template {
  return JSON.parse(readFileSync(TEMPLATE_FILE, "utf8")) as Template;
}
