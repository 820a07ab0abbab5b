import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { limitsSchema } from '../../src/config/limits.ts';
import { configSchema } from '../../src/config/schema.ts';

const manual = readFileSync(new URL('../../docs/configuration.md', import.meta.url), 'utf8');

/** The first two cells of each row in the first table under a heading. */
function rows(heading: string): string[][] {
  const [table] = /(^\|.*\n)+/m.exec(manual.slice(manual.indexOf(`## ${heading}\n`)));
  return [...table.matchAll(/^\| `([\w.]+)` +\|([^|]*)/gm)].map(([, key, cell]) => [key, cell.replaceAll('`', '')]);
}

test('the manual lists every key', () => {
  expect(new Set(rows('Keys').map(([key]) => key.split('.')[0]))).toEqual(new Set(Object.keys(configSchema.shape)));
});

test('the manual lists every limit, with its default', () => {
  const listed = Object.fromEntries(rows('Limits').map(([key, value]) => [key, parse(value)]));
  const defaults = limitsSchema.parse({});
  expect(Object.keys(listed)).toEqual(Object.keys(defaults));
  expect(limitsSchema.parse(listed)).toEqual(defaults);
});
