import { accessSync, constants } from 'node:fs';
import { delimiter, join } from 'node:path';
import { describe } from 'vitest';

/** The full path of a program on PATH. */
export function findProgram(name: string) {
  return (process.env.PATH ?? '')
    .split(delimiter)
    .map((folder) => join(folder, name))
    .find((path) => {
      try {
        accessSync(path, constants.X_OK);
        return true;
      } catch {
        return false;
      }
    });
}

/** A suite that needs programs besides Node. Without them it is skipped by name, except in CI, where it fails. */
export function describeWith(programs: string[], name: string, suite: () => void) {
  const missing = programs.filter((program) => !findProgram(program));
  if (missing.length === 0) return describe(name, suite);
  if (process.env.TOOLGATE_SKIP_NOTHING) throw new Error(`"${name}" needs ${missing.join(', ')}`);
  process.stderr.write(`Skipping "${name}": ${missing.join(', ')} not found on PATH\n`);
  return describe.skip(name, suite);
}
