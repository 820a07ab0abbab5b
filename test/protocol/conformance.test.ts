import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { describeWith } from '../support/programs.ts';
import { bothEras, legacyFixture, modernFixture } from './support/fixture.ts';
import { front } from './support/wire.ts';

const SUITE = join(import.meta.dirname, '../../node_modules/@modelcontextprotocol/conformance');
const UNSCORED = {
  '2025-11-25': ['server-session-lifecycle', 'json-schema-2020-12'],
  '2026-07-28': ['json-schema-2020-12', 'http-header-validation', 'http-custom-header-server-validation'],
};
const FIXTURES = {
  '2025': legacyFixture,
  '2026': modernFixture,
  both: async () => bothEras(await modernFixture(), await legacyFixture()),
};

/** The scenarios in which some check passed and none failed. */
async function passing(url: string, revision: string, cwd: string) {
  const args = [join(SUITE, 'dist/index.js'), 'server', '--url', url, '--requirements', revision];
  const output = await new Promise<string>((resolve) => execFile('node24', args, { cwd }, (_, out) => resolve(out)));
  return [...output.matchAll(/^✓ (\S+): [1-9]\d* passed, 0 failed$/gm)].map((match) => match[1]);
}

describeWith(['node24'], 'the official conformance suite', () => {
  test.each([
    ['2025-11-25', '2025', 30],
    ['2025-11-25', '2026', 30],
    ['2025-11-25', 'both', 30],
    ['2026-07-28', '2026', 37],
    ['2026-07-28', 'both', 37],
  ])('of %s passes before a server of %s: %i scenarios', async (revision, era, count) => {
    const gateway = await front({ fixture: (await FIXTURES[era]()).url });
    const passed = await passing(gateway.url, revision, gateway.folder);
    const scored = parse(readFileSync(join(SUITE, `requirements/${revision}.yaml`), 'utf8')).server;
    expect([...scored, ...UNSCORED[revision]].filter((scenario) => !passed.includes(scenario))).toEqual([]);
    expect(scored.filter((scenario) => passed.includes(scenario))).toHaveLength(count);
  });
});
