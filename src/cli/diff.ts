import { Command, Option } from 'commander';
import { diffPolicies, type Version } from '../authoring/diff/index.ts';
import { diffMarkdown, diffText } from '../authoring/print/diff.ts';
import { findSources, loadVersions } from '../authoring/project.ts';
import { CHECK_FAILED } from './exit-codes.ts';
import { type PolicyOptions, printJson } from './policy-command.ts';

const FORMATS = { text: diffText, markdown: diffMarkdown };

interface Options extends PolicyOptions {
  format: keyof typeof FORMATS;
  check?: boolean;
}

function diff(old: string, next: string | undefined, { config, json, format, check }: Options): void {
  const load = (path: string | undefined): Version[] => loadVersions(findSources(path ? [path] : [], config));
  const diffs = diffPolicies(load(old), load(next));
  if (check && diffs.length > 0) process.exitCode = CHECK_FAILED;
  if (json) printJson(diffs);
  else console.log(FORMATS[format](diffs));
}

export const command = new Command('diff')
  .description('Show who gains and who loses which tool, in which step.')
  .argument('<old>', 'a policy, a folder of them, or a toolgate.yaml')
  .argument('[new]', 'the same (default: the project in this folder)')
  .option('-c, --config <file>', 'a configuration, for its lock file, and for its policies as the new ones')
  .addOption(new Option('-f, --format <format>').choices(Object.keys(FORMATS)).default('text').conflicts('json'))
  .option('--json', 'print JSON')
  .option('--check', 'fail if anything differs')
  .action(diff);
