import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";

const ELF_MAGIC = "\x7fELF";
const ELF_MACHINE_OFFSET = 18;
const ELF_MACHINES: Record<string, number> = { x86_64: 0x3e, arm64: 0xb7 };

/** The directory or zip to upload for one function. */
export function findBinary(directory: string, name: string, architecture: string): string {
  const bootstrap = join(directory, name, "bootstrap");
  if (existsSync(bootstrap)) {
    // Lambda accepts a binary of the wrong architecture, and then fails on every event.
    if (machineOf(readFileSync(bootstrap)) !== ELF_MACHINES[architecture]) {
      throw new Error(`${bootstrap} is not a Linux executable for ${architecture}; set architecture to match it`);
    }
    return join(directory, name);
  }
  const zips = [`${name}-${architecture}.zip`, `${name}.zip`].map((file) => join(directory, file));
  const zip = zips.find((path) => existsSync(path));
  if (zip !== undefined) {
    return zip;
  }
  throw new Error(`none of ${[bootstrap, ...zips].join(", ")} exists; run "make package" or download a release`);
}

function machineOf(file: Buffer): number | undefined {
  const isElf = file.length >= ELF_MACHINE_OFFSET + 2 && file.toString("latin1", 0, ELF_MAGIC.length) === ELF_MAGIC;
  return isElf ? file.readUInt16LE(ELF_MACHINE_OFFSET) : undefined;
}
