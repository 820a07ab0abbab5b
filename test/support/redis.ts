import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Redis } from 'ioredis';

export interface RedisOptions {
  port?: number;
  password?: string;
  /** Lines of redis.conf, which override the defaults. */
  config?: string[];
  sentinel?: boolean;
}

export type RedisServer = Awaited<ReturnType<typeof startRedis>>;

/** A free port below the range that the kernel hands out, so that it is still free after a restart. */
export async function reservePort(): Promise<number> {
  const server = createServer().listen(10_000 + Math.floor(Math.random() * 20_000), '127.0.0.1');
  try {
    await once(server, 'listening');
  } catch {
    return reservePort();
  }
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}

/** A real server on loopback that keeps its data through `kill` and `start`. REDIS_SERVER names another program. */
export async function startRedis({ port: wanted, password, config = [], sentinel }: RedisOptions = {}) {
  const port = wanted ?? (await reservePort());
  const folder = mkdtempSync(join(tmpdir(), 'toolgate-redis-'));
  const file = join(folder, 'redis.conf');
  const storage = sentinel ? [] : ['save ""', 'appendonly yes', 'appendfsync no', 'repl-diskless-sync-delay 0'];
  const access = password ? [`requirepass ${JSON.stringify(password)}`] : [];
  writeFileSync(file, [`port ${port}`, 'bind 127.0.0.1', `dir ${folder}`, ...storage, ...access, ...config].join('\n'));

  let child: ChildProcess;
  const signal = (name: NodeJS.Signals) => void child.kill(name);
  const killOnExit = () => signal('SIGKILL');

  function start() {
    child = spawn(process.env.REDIS_SERVER ?? 'redis-server', [file, ...(sentinel ? ['--sentinel'] : [])]);
    return new Promise<void>((resolve, reject) => {
      let output = '';
      child.stdout?.on('data', (chunk) => {
        output += chunk;
        if (/Ready to accept connections|\+monitor/.test(output)) resolve();
      });
      child.stderr?.on('data', (chunk) => {
        output += chunk;
      });
      child.on('error', reject).on('close', () => reject(new Error(`Redis exited:\n${output}`)));
    });
  }

  async function kill() {
    if (child.kill('SIGKILL')) await once(child, 'exit');
  }

  process.on('exit', killOnExit);
  await start();
  return {
    port,
    /** Without the password. */
    url: `redis://127.0.0.1:${port}`,
    start,
    kill,
    pause: () => signal('SIGSTOP'),
    resume: () => signal('SIGCONT'),

    async command(name: string, ...args: (string | number)[]) {
      const client = new Redis({ host: '127.0.0.1', port, password, protocol: 2, retryStrategy: null });
      return client.call(name, ...args).finally(() => client.disconnect());
    },

    async stop() {
      process.off('exit', killOnExit);
      await kill();
      rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
    },
  };
}
