import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { benchPath, launch, pinned, tempFolder } from '../rig/processes.ts';
import { format, median, spread } from '../rig/statistics.ts';
import { BASE_POLICY } from '../subjects/policies.ts';
import { CLI, startToolgate } from '../subjects/toolgate.ts';
import { type Finding, linearGrowth, type Scenario } from './scenario.ts';

/** A command on a large input takes seconds. */
const MOST_ROUNDS = 3;

async function timeToReady(): Promise<number> {
  const gateway = await startToolgate();
  await gateway.stop();
  return gateway.startupMs;
}

/** Makes a command write its peak memory, in KiB, to its fourth file descriptor as it exits. */
const REPORT_PEAK =
  'data:text/javascript,import{writeSync}from"fs";process.on("exit",()=>writeSync(3,String(process.resourceUsage().maxRSS)))';

async function runCommand(...args: string[]): Promise<{ ms: number; peakMb: number }> {
  const start = performance.now();
  const command = pinned('subject', [process.execPath, '--import', REPORT_PEAK, CLI, ...args]);
  const child = launch(command, ['ignore', 'ignore', 'inherit', 'pipe']);
  const [[code], peak] = await Promise.all([once(child, 'exit'), text(child.stdio[3] as Readable)]);
  if (code !== 0) throw new Error(`toolgate ${args.join(' ')} exited with ${code}`);
  return { ms: performance.now() - start, peakMb: Number(peak) / 1024 };
}

async function timesOf<Time>(time: () => Promise<Time>, rounds: number): Promise<Time[]> {
  const times: Time[] = [];
  while (times.length < rounds) times.push(await time());
  return times;
}

async function underASecond(work: string, time: () => Promise<number>, rounds: number): Promise<Finding> {
  const times = await timesOf(time, rounds);
  return { work, measured: `${spread(times)} ms`, target: { text: 'under 1 s', met: median(times) < 1000 } };
}

const onExample = (command: string, file: string) => async () =>
  (await runCommand(command, benchPath(`../policies/${file}`))).ms;

export const startup: Scenario = {
  runs: [],
  judge: async (_medians, { rounds }) => [
    await underASecond('start to ready', timeToReady, rounds),
    await underASecond('toolgate validate', onExample('validate', 'giftgenius.yaml'), rounds),
    await underASecond('toolgate test', onExample('test', 'giftgenius.test.yaml'), rounds),
  ],
};

const range = <T>(length: number, item: (index: number) => T): T[] => Array.from({ length }, (_, index) => item(index));

/** Writes each value as a line of JSON, which YAML reads too. */
function write(folder: string, name: string, values: object[]): string {
  const file = join(folder, name);
  writeFileSync(file, values.map((value) => `${JSON.stringify(value)}\n`).join(''));
  return file;
}

/** Writes an input of this size, and gives the arguments of the command that reads it. */
type Job = (size: number, folder: string) => string[];

const REPLAY_POLICY = `upstreams: desk
steps: { identify: { tools: verify }, help: { tools: [search, refund] } }
facts: { order: { tool: get_order, args: { id: args.id } } }
rules:
  - { tools: refund, require: facts.order.open }
  - { id: budget, tools: refund, limit: { sum: args.amount, max: 500, per: 1d } }
  - { tools: refund, when: args.amount > 80, confirm: Refund? }
effects: [{ after: verify, when: result.json.verified, step: help }]
`;

const asText = (json: unknown) => ({ content: [{ type: 'text', text: JSON.stringify(json) }] });

function customer(id: number): object {
  const note = `Order ${id} was sent to the address on file. See https://shop.example.com/orders/${id} for the details.`;
  return { id, name: `Customer ${id}`, email: `c${id}@example.com`, ssn: '078-05-1120', note };
}

/** Conversations of ten calls, one call a minute, by 500 users. */
function* recording(calls: number): Iterable<object> {
  for (let at = 0; at < calls; at++) {
    const conversation = Math.floor(at / 10);
    const common = { conversation, user: { id: `user-${conversation % 500}` }, time: new Date(at * 60_000) };
    const lookups = [{ tool: 'get_order', args: { id: at }, result: asText({ open: at % 7 > 0 }) }];
    const call =
      at % 10 === 0
        ? { tool: 'verify', result: asText({ verified: true }) }
        : at % 3 === 0
          ? { tool: 'refund', args: { id: at, amount: at % 100 }, lookups, result: asText({ done: true }) }
          : { tool: 'search', args: { query: `order ${at}` }, result: asText([customer(at), customer(at + 1)]) };
    yield { ...common, ...call };
  }
}

const replay: Job = (calls, folder) => {
  const policy = join(folder, 'policy.yaml');
  writeFileSync(policy, REPLAY_POLICY);
  return ['replay', write(folder, 'calls.jsonl', [...recording(calls)]), '--policy', policy];
};

const validateShared: Job = (policies, folder) => {
  const rules = range(50, (index) => ({ tools: '*', require: `args.?text.orValue("") != "word ${index}"` }));
  const include = [write(tempFolder(), 'baseline.yaml', [{ rules }])];
  const team = (index: number) => ({ path: `/team-${index}`, upstreams: ['main'], include, ...BASE_POLICY });
  return ['validate', ...range(policies, (index) => write(folder, `team-${index}.yaml`, [team(index)]))];
};

const explainDecision: Job = (lines, folder) => {
  const idOf = (index: number): string => `00000000-0000-4000-8000-${String(index).padStart(12, '0')}`;
  const common = { time: new Date().toISOString(), policy: 'policy', method: 'tools/call', tool: 'echo' };
  const audit = range(lines, (index) => ({ ...common, id: idOf(index), user: `user-${index}`, outcome: 'allowed' }));
  return ['explain', '--decision', idOf(lines - 1), write(folder, 'audit.jsonl', audit)];
};

const importState: Job = (records, folder) => {
  const config = write(folder, 'toolgate.yaml', [{ auth: 'none', upstreams: {}, store: 'state' }]);
  const backup = write(folder, 'backup.jsonl', [
    { toolgate: 'state', format: 1, time: new Date().toISOString() },
    ...range(records, (index) => ({
      partition: `user-${index % 1000}`,
      name: `chat-${index}`,
      value: JSON.stringify({ v: 1, step: 'working', state: { remembered: index } }),
      expiresAt: Date.now() + 86_400_000,
    })),
    { records },
  ]);
  return ['state', 'import', '--offline', '--config', config, backup];
};

async function growth(work: string, size: number, job: Job, rounds: number): Promise<Finding> {
  async function at(of: number): Promise<{ ms: number; text: string }> {
    const runs = await timesOf(() => runCommand(...job(of, tempFolder())), Math.min(rounds, MOST_ROUNDS));
    const [ms, peakMb] = [median(runs.map((run) => run.ms)), median(runs.map((run) => run.peakMb))];
    return { ms, text: `${format(ms)} ms, ${format(peakMb)} MB` };
  }
  const [small, large] = [await at(size), await at(size * 10)];
  return {
    work: `${work}: ${format(size)} and ${format(size * 10)}`,
    measured: `${small.text}; ${large.text}`,
    target: linearGrowth(small.ms, large.ms),
  };
}

export const commands: Scenario = {
  runs: [],
  judge: async (_medians, { rounds }) => [
    await growth('toolgate replay, calls', 10_000, replay, rounds),
    await growth('toolgate validate, policies that include 50 rules', 10, validateShared, rounds),
    await growth('toolgate explain --decision, audit lines', 100_000, explainDecision, rounds),
    await growth('toolgate state import, records', 10_000, importState, rounds),
  ],
};
