import { dirname, isAbsolute, join, resolve } from 'node:path';
import { stringify } from 'yaml';
import type { Problem } from '../yaml/problem.ts';
import { readYaml, type YamlSource } from '../yaml/read.ts';
import { type Config, type ConfigInput, configSchema } from './schema.ts';
import { createSnapshot, type Parsed, parseFile } from './snapshot.ts';
import { createSubstitution } from './substitute.ts';

export const CONFIG_FILE = 'toolgate.yaml';

/** The path of a file, or what one would hold. In the second case relative paths start at the working directory. */
export type ConfigSource = string | ConfigInput;

export interface ConfigFile {
  config: Config;
  problemAt: YamlSource['problemAt'];
  /** Where a path of the configuration leads. Relative if the configuration's own path is, for short messages. */
  locate(path: string): string;
}

/** Reads the configuration alone, without its policies or lock file. */
export function readConfig(source: ConfigSource, snapshot = createSnapshot()): Parsed<ConfigFile> {
  const isFile = typeof source === 'string';
  const base = isFile ? dirname(source) : '.';
  const folder = resolve(base);
  const { substitute, conceal } = createSubstitution(folder, snapshot);
  // An object has no lines to show, and its secrets stand in it as they are.
  const show = (problem: Problem): Problem => conceal(isFile ? problem : { ...problem, excerpt: undefined });

  function parse(text: string): Parsed<ConfigFile> {
    const read = readYaml(text, isFile ? source : '(configuration)', configSchema, { mapString: substitute });
    return {
      problems: read.problems.map(show),
      value: read.value && {
        config: { ...read.value, folder },
        problemAt: (...place) => show(read.problemAt(...place)),
        locate: (path) => (isAbsolute(path) ? path : join(base, path)),
      },
    };
  }

  return isFile ? parseFile(snapshot, source, parse) : parse(stringify(source, { aliasDuplicateObjects: false }));
}
