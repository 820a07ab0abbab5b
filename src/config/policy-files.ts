import { existsSync, readdirSync, realpathSync, statSync } from 'node:fs';
import { basename, join } from 'node:path';
import { compilePolicy, type Policy } from '../policy/index.ts';
import type { Problem } from '../yaml/problem.ts';
import { CONFIG_FILE } from './config-file.ts';
import { LOCK_FILE } from './lock.ts';
import { cannotRead, createSnapshot, fileProblem, parseFile, type Snapshot } from './snapshot.ts';

const YAML_FILE = /\.ya?ml$/i;

export const isTestFile = (file: string): boolean => /\.test\.ya?ml$/i.test(file);

/**
 * The files that `path` stands for: itself, or the YAML files in and below that folder, in a fixed order. Links are
 * followed; dot entries, such as a ConfigMap's `..data`, are skipped. Throws if a folder cannot be read.
 */
export function findYamlFiles(path: string, above: string[] = []): string[] {
  if (!statSync(path).isDirectory()) return [path];
  const folder = realpathSync(path);
  if (above.includes(folder)) return [];
  return readdirSync(path)
    .filter((name) => !name.startsWith('.') && name !== 'node_modules')
    .sort()
    .flatMap((name) => {
      const entry = join(path, name);
      if (statSync(entry, { throwIfNoEntry: false })?.isDirectory()) return findYamlFiles(entry, [...above, folder]);
      return YAML_FILE.test(name) ? [entry] : [];
    });
}

/** The same for every way to one file. */
const identify = (file: string): string => (existsSync(file) ? realpathSync(file) : file);

interface Options {
  snapshot?: Snapshot;
  /** A file that is no policy, whatever its name. */
  except?: string;
  /** Places an error that is about `paths[index]` itself. */
  problemAt?(index: number, message: string): Problem;
}

/** Compiles each policy in these files and folders, on its own. `policies` holds those without an error. */
export function loadPolicies(paths: string[], options: Options = {}): { policies: Policy[]; problems: Problem[] } {
  const { snapshot = createSnapshot(), except } = options;
  const problemAt = options.problemAt ?? ((index, message) => fileProblem(paths[index] ?? '.', message));
  const isPolicy = (file: string) =>
    !isTestFile(file) &&
    ![CONFIG_FILE, LOCK_FILE].includes(basename(file)) &&
    (except === undefined || identify(file) !== identify(except));

  const problems: Problem[] = [];
  const files = new Map<string, string>();
  for (const [index, path] of paths.entries()) {
    const found = snapshot.observe(() => {
      try {
        return findYamlFiles(path).filter(isPolicy);
      } catch (error) {
        return cannotRead((error as NodeJS.ErrnoException).path ?? path, error);
      }
    });
    if (typeof found === 'string') problems.push(problemAt(index, found));
    else for (const file of found) files.set(identify(file), files.get(identify(file)) ?? file);
  }
  if (files.size === 0 && problems.length === 0) {
    problems.push(problemAt(0, `There is no policy in ${paths.join(', ') || 'an empty list'}. Add a NAME.yaml file.`));
  }

  const compiled = [...files.values()].map((file) =>
    parseFile(snapshot, file, (text) => {
      const { policy, problems } = compilePolicy(text, file);
      return { value: policy, problems };
    }),
  );
  return {
    policies: compiled.flatMap(({ value }) => value ?? []),
    problems: problems.concat(compiled.flatMap((each) => each.problems)),
  };
}
