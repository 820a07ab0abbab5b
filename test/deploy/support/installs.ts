import { cpSync, existsSync } from 'node:fs';
import { join } from 'node:path';
import { describe } from 'vitest';
import { describeWith } from '../../support/programs.ts';
import { ROOT, run, tempFolder } from './processes.ts';

export const INSTALL_TIMEOUT = 600_000;

/** A suite that downloads from the npm registry, and so runs only when asked to. */
export function describeInstall(programs: string[], name: string, suite: () => void) {
  if (process.env.TOOLGATE_TEST_INSTALLS) return describeWith(['git', 'npm', ...programs], name, suite);
  process.stderr.write(`Skipping "${name}": it needs the npm registry; set TOOLGATE_TEST_INSTALLS=1\n`);
  return describe.skip(name, suite);
}

/** The environment less what `npm test` added, which would lend the checkout's programs and prefix to an install. */
export const cleanEnv = (): NodeJS.ProcessEnv => ({
  ...Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^(NODE_ENV|npm_config_local_prefix)$/.test(name)),
  ),
  PATH: process.env.PATH?.split(':')
    .filter((folder) => !folder.includes('node_modules'))
    .join(':'),
  npm_config_audit: 'false',
  npm_config_fund: 'false',
  npm_config_prefer_offline: 'true',
});

/** The work tree as a fresh clone would have it: no dist, no node_modules. */
export async function copyOfCheckout() {
  const folder = tempFolder();
  const files = await run('git', ['ls-files', '-z', '--cached', '--others', '--exclude-standard'], { cwd: ROOT });
  for (const file of files.split('\0')) {
    if (file && existsSync(join(ROOT, file))) cpSync(join(ROOT, file), join(folder, file));
  }
  return folder;
}
