import { once } from 'node:events';
import { truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import type { ConfigInput } from '../../src/config/schema.ts';
import { openDevKey } from '../../src/identity/dev-token.ts';
import { lazy } from '../rig/lazy.ts';
import { benchPath, freePort, launch, launchServer, pinned, tempFolder, untilReady } from '../rig/processes.ts';
import { SPARE_UPSTREAMS } from '../upstream/catalog.ts';
import { STDIO_UPSTREAM, upstreamUrl } from '../upstream/index.ts';
import { BASE_POLICY, FACT_POLICY, FEATURE_POLICY, largePolicy, ON_DEMAND_POLICY } from './policies.ts';
import type { Contender, Subject } from './subject.ts';

export const CLI = benchPath('../dist/cli/main.js');

const AUDIENCE = 'bench';
const DAY_MS = 86_400_000;
const EMPTY_AUDIT_EVERY_MS = 10_000;

export interface Gateway extends Subject {
  /** From starting the process until /readyz held. */
  startupMs: number;
  /** After a full collection. */
  heapBytes(): Promise<number>;
  stop(): Promise<void>;
}

type Setup = Pick<ConfigInput, 'store' | 'upstreams'> & { policy?: object; records?: boolean; heapMb?: number };

const devKey = lazy(() => openDevKey(tempFolder()));

async function authorization(user: number): Promise<string> {
  const claims = { subject: `user-${user}`, audience: AUDIENCE, roles: ['user'], lifetimeMs: DAY_MS };
  return `authorization: Bearer ${await (await devKey()).mint(claims)}\r\n`;
}

/** Runs the built `toolgate serve` with tokens, an audit file and default limits. */
export async function startToolgate({
  policy = BASE_POLICY,
  store,
  upstreams: given,
  records,
  heapMb,
}: Setup = {}): Promise<Gateway> {
  const [folder, port, adminPort] = [tempFolder(), await freePort(), await freePort()];
  const configFile = join(folder, 'toolgate.yaml');
  const audit = { file: join(folder, 'audit.jsonl'), ...(records && { record: join(folder, 'calls.jsonl') }) };
  const upstreams = given ?? { main: { url: await upstreamUrl() } };
  const config: ConfigInput = {
    listen: `127.0.0.1:${port}`,
    admin: { listen: `127.0.0.1:${adminPort}` },
    auth: { ...(await devKey()).auth, audience: AUDIENCE },
    store,
    upstreams,
    policies: 'bench.yaml',
    audit,
    log: { level: 'warn' },
  };
  writeFileSync(configFile, stringify(config));
  writeFileSync(join(folder, 'bench.yaml'), stringify({ upstreams: Object.keys(upstreams), ...policy }));

  const start = performance.now();
  const node = [process.execPath, '--expose-gc', '--import', benchPath('subjects/probe.js')] as const;
  const heap = heapMb ? [`--max-old-space-size=${heapMb}`] : [];
  const command = pinned('subject', [...node, ...heap, CLI, 'serve', '--config', configFile]);
  const child = launch(command, ['ignore', 'ignore', 'inherit', 'ipc']);
  await untilReady(child, async () => {
    if (!(await fetch(`http://127.0.0.1:${adminPort}/readyz`)).ok) throw new Error('/readyz fails');
  });
  const startupMs = performance.now() - start;
  // The audit of a soak would come to gigabytes.
  for (const file of Object.values(audit)) setInterval(truncateSync, EMPTY_AUDIT_EVERY_MS, file).unref();

  async function askProbe(...message: string[]): Promise<unknown> {
    child.send(message);
    return (await once(child, 'message'))[0].value;
  }

  return {
    port,
    pid: Number(child.pid),
    authorization,
    hints: true,
    startupMs,
    heapBytes: async () => Number(await askProbe('heap')),
    async profile(file, work) {
      await askProbe('startProfile');
      await work();
      await askProbe('writeProfile', file);
    },
    async stop() {
      child.kill('SIGKILL');
      await once(child, 'exit');
    },
  };
}

const toolgate = (variant: string, setup: () => Promise<Setup>): Contender => ({
  name: `Toolgate, ${variant}`,
  start: lazy(async () => startToolgate(await setup())),
});

export async function startRedis(): Promise<string> {
  const options = ['--bind', '127.0.0.1', '--dir', tempFolder(), '--save', '', '--appendonly', 'yes'];
  const { port } = await launchServer('load', (port) => ['redis-server', '--port', port, ...options]);
  return `redis://127.0.0.1:${port}`;
}

async function withSpareUpstreams(count = SPARE_UPSTREAMS): Promise<Setup['upstreams']> {
  const upstreams: Setup['upstreams'] = { main: { url: await upstreamUrl() } };
  for (let spare = 0; spare < count; spare++) {
    upstreams[`spare${spare}`] = { url: await upstreamUrl(`/spare/${spare}`) };
  }
  return upstreams;
}

export const TOOLGATE = {
  embedded: toolgate('embedded', async () => ({})),
  redis: toolgate('Redis', async () => ({ store: await startRedis() })),
  legacyUpstream: toolgate('2025 upstream', async () => ({
    upstreams: { main: { url: await upstreamUrl('/legacy') } },
  })),
  stdio: toolgate('stdio upstream', async () => ({ upstreams: { main: { command: STDIO_UPSTREAM } } })),
  fact: toolgate('with a fact', async () => ({ policy: FACT_POLICY })),
  features: toolgate('with rules on results', async () => ({ policy: FEATURE_POLICY })),
  recording: toolgate('recording', async () => ({ records: true })),
  onDemand: toolgate('about 200 tools on demand', async () => ({
    policy: ON_DEMAND_POLICY,
    upstreams: await withSpareUpstreams(2),
  })),
  onDemandLarge: toolgate('2,000 tools on demand', async () => ({
    policy: ON_DEMAND_POLICY,
    upstreams: await withSpareUpstreams(),
  })),
  large: toolgate('2,000 tools, 40 in the step', async () => ({
    policy: largePolicy('finished'),
    upstreams: await withSpareUpstreams(),
  })),
  largeStep: toolgate('2,000 tools, all in the step', async () => ({
    policy: largePolicy('working'),
    upstreams: await withSpareUpstreams(),
  })),
};
