import type { Command } from 'commander';
import { reviewableJson } from '../config/reviewable-json.ts';
import { parseJson, stringifyJson } from '../mcp/json.ts';

export interface PolicyOptions {
  config?: string;
  json?: boolean;
}

/** Adds what the commands that read policies share. It follows any argument of their own. */
export const readingPolicies = (command: Command): Command =>
  command
    .argument(
      '[paths...]',
      'files or folders (default: those of ./toolgate.yaml, or else ./policies, or else those here)',
    )
    .option('-c, --config <file>', 'a configuration, for its policies and lock file')
    .option('--json', 'print JSON');

/** Without the keys that are `undefined`. */
export const printJson = (data: unknown): void => console.log(reviewableJson(parseJson(stringifyJson(data))));
