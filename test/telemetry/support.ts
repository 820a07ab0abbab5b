import { existsSync, readFileSync } from 'node:fs';
import { onTestFinished } from 'vitest';
import { type ConfigInput, configSchema } from '../../src/config/schema.ts';
import { createTelemetry } from '../../src/telemetry/index.ts';
import type { DecisionRecord, Readings } from '../../src/telemetry/types.ts';
import { tempFolder } from '../config/folder.ts';

const IDLE: Readings = { policies: [], upstreams: [], storeUp: true, openStreams: 0 };

export const decision = (fields: Partial<DecisionRecord> = {}): DecisionRecord => ({
  id: 'd1',
  time: Date.UTC(2027, 0, 2, 3, 4, 5, 6),
  policy: 'shop',
  revision: 'abc',
  user: 'ada',
  issuer: 'https://login.example.com',
  conversation: 'c1',
  conversationSource: 'client',
  method: 'tools/call',
  tool: 'search',
  known: true,
  outcome: 'allowed',
  durationMs: 3,
  ...fields,
});

export const parseLines = (text: string) =>
  text
    .split('\n')
    .slice(0, -1)
    .map((line) => JSON.parse(line));

export const readLines = (file: string) => (existsSync(file) ? parseLines(readFileSync(file, 'utf8')) : []);

/** The sum of a metric's samples that have these labels; `undefined` if there is none. */
export function sample(exposition: string, name: string, labels: Record<string, string> = {}) {
  const values = exposition
    .split('\n')
    .filter((line) => line.startsWith(`${name}{`) || line.startsWith(`${name} `))
    .filter((line) => Object.entries(labels).every(([key, value]) => line.includes(`${key}="${value}"`)))
    .map((line) => Number(line.split(' ').at(-1)));
  return values.length > 0 ? values.reduce((a, b) => a + b) : undefined;
}

export async function startTelemetry(settings: Partial<ConfigInput> = {}, folder = tempFolder()) {
  const audit = { file: 'audit.jsonl', ...settings.audit };
  const config = configSchema.parse({ auth: 'none', log: { level: 'silent' }, ...settings, audit });
  const telemetry = await createTelemetry({ ...config, folder: folder.root });
  onTestFinished(telemetry.close);
  const scrape = async (readings: Partial<Readings> = {}) => (await telemetry.metrics({ ...IDLE, ...readings })).text;
  return {
    telemetry,
    folder,
    scrape,
    file: folder.path(audit.file),
    metric: async (name: string, labels?: Record<string, string>) => sample(await scrape(), name, labels),
  };
}
