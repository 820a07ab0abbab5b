import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { stringify } from 'yaml';
import { type DevToken, openDevKey } from '../../src/identity/dev-token.ts';
import { serveGateway } from '../../src/serve.ts';

export const CLI = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
const AUDIENCE = 'https://gateway.test/mcp';

export interface Setup {
  /** The text of policies/test.yaml. */
  policy: string;
  /** A URL, or an upstream's settings. */
  upstreams: Record<string, string | object>;
  /** Further keys of toolgate.yaml, which win over the defaults here. */
  config?: object;
}

/** A folder with a configuration, a policy and a development key. Several gateways may run from it. */
export async function prepare({ policy, upstreams, config }: Setup) {
  const folder = mkdtempSync(join(tmpdir(), 'toolgate-'));
  const key = await openDevKey(folder);
  const [configFile, policyFile, auditFile] = ['toolgate.yaml', 'policies/test.yaml', 'audit.jsonl'].map((name) =>
    join(folder, name),
  ) as [string, string, string];
  const settings = {
    listen: '127.0.0.1:0',
    admin: { listen: '127.0.0.1:0' },
    auth: { ...key.auth, audience: AUDIENCE },
    upstreams: Object.fromEntries(
      Object.entries(upstreams).map(([name, url]) => [name, typeof url === 'string' ? { url } : url]),
    ),
    audit: { file: auditFile },
    log: { level: process.env.TOOLGATE_TEST_LOG ?? 'silent' },
    ...config,
  };
  mkdirSync(join(folder, 'policies'));
  writeFileSync(policyFile, policy);
  writeFileSync(configFile, stringify(settings));

  return {
    folder,
    configFile,
    policyFile,
    settings,
    token: (subject = 'user-1', more: Partial<DevToken> = {}) => key.mint({ subject, audience: AUDIENCE, ...more }),
    /** The audit lines written so far. They are flushed within about 100 ms, so poll. */
    audit: () =>
      (existsSync(auditFile) ? readFileSync(auditFile, 'utf8').split('\n').slice(0, -1) : []).map((line) =>
        JSON.parse(line),
      ),
    remove: () => rmSync(folder, { recursive: true, force: true }),
  };
}

/** A gateway in this process. `url` is its /mcp endpoint. */
export async function startGateway(setup: Setup) {
  const files = await prepare(setup);
  const gateway = await serveGateway(files.configFile);
  return {
    ...files,
    origin: gateway.url,
    url: `${gateway.url}/mcp`,
    adminUrl: gateway.adminUrl,
    reload: gateway.reload,
    metrics: async () => (await fetch(`${gateway.adminUrl}/metrics`)).text(),
    async setPolicy(text: string) {
      writeFileSync(files.policyFile, text);
      await gateway.reload();
    },
    async close() {
      await gateway.close();
      files.remove();
    },
  };
}

/** `toolgate serve` from the build, as a process of its own. The configuration's `log.level` must be info or debug. */
export async function spawnGateway(configFile: string, { env = {}, cli = CLI } = {}) {
  const child = spawn(process.execPath, [cli, 'serve', '--config', configFile], {
    env: { ...process.env, ...env },
    stdio: ['ignore', 'ignore', 'pipe'],
  });
  const exited = once(child, 'exit');
  const logs: string[] = [];
  const { url, adminUrl } = await new Promise<{ url: string; adminUrl: string }>((resolve, reject) => {
    createInterface(child.stderr)
      .on('line', (line) => {
        logs.push(line);
        if (line.includes('"msg":"listening"')) resolve(JSON.parse(line));
      })
      .on('close', () => reject(new Error(`The gateway did not start:\n${logs.join('\n')}`)));
  });
  return {
    origin: url,
    url: `${url}/mcp`,
    adminUrl,
    child,
    logs,
    /** Resolves to the exit code. */
    async stop(signal: NodeJS.Signals = 'SIGTERM') {
      child.kill(signal);
      return (await exited)[0] as number | null;
    },
  };
}

export type TestGateway = Awaited<ReturnType<typeof startGateway>>;
