import { type ChildProcess, execFileSync, type StdioOptions, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { type AddressInfo, connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';

export type Command = [program: string, ...args: string[]];

const START_WITHIN_MS = 60_000;
const MICROS_PER_TICK = 10_000;

const statusOf = (pid: number, field: string): string =>
  new RegExp(`^${field}:\\s*(.*)$`, 'm').exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1] ?? '';

const allowedCores = statusOf(process.pid, 'Cpus_allowed_list').split(/[,-]/);
const [firstCore, lastCore] = [allowedCores[0], allowedCores.at(-1)];
if (!firstCore || !lastCore || firstCore === lastCore) throw new Error('The benchmark needs two cores');

/** What is measured has one core to itself. The load, the upstream and Redis share the other. */
const CORES = { subject: firstCore, load: lastCore };

export const pinned = (core: keyof typeof CORES, command: Command): Command => [
  'taskset',
  '-c',
  CORES[core],
  ...command,
];

export function pinSelfToLoadCore(): void {
  execFileSync('taskset', ['--all-tasks', '--pid', '--cpu-list', CORES.load, String(process.pid)]);
}

/** The path of a file, given from bench/. */
export const benchPath = (path: string): string => fileURLToPath(new URL(`../${path}`, import.meta.url));

export const typeScript = (path: string): Command => [
  process.execPath,
  '--import',
  import.meta.resolve('tsx'),
  benchPath(path),
];

const scratch = mkdtempSync(join(tmpdir(), 'toolgate-bench-'));
const children = new Set<ChildProcess>();

process.on('exit', () => {
  for (const child of children) child.kill('SIGKILL');
  rmSync(scratch, { recursive: true, force: true, maxRetries: 5 });
});
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));

/** A new folder, removed when the benchmark ends. */
export const tempFolder = (): string => mkdtempSync(join(scratch, 'run-'));

/** Starts a process that ends with the benchmark at the latest. */
export function launch([program, ...args]: Command, stdio: StdioOptions = ['pipe', 'ignore', 'inherit']): ChildProcess {
  const child = spawn(program, args, { stdio });
  children.add(child);
  return child.on('exit', () => children.delete(child));
}

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}

/** Tries `probe` until it succeeds, and fails with its error if `child` ends or takes too long. */
export async function untilReady(child: ChildProcess, probe: () => Promise<unknown>): Promise<void> {
  const deadline = Date.now() + START_WITHIN_MS;
  for (;;) {
    try {
      return void (await probe());
    } catch (cause) {
      if (!children.has(child) || Date.now() > deadline) {
        throw new Error(`Did not start: ${child.spawnargs.join(' ')}`, { cause });
      }
      await sleep(5);
    }
  }
}

export interface Server {
  port: number;
  pid: number;
}

/** Starts a server on a free loopback port, and resolves once it accepts connections. */
export async function launchServer(core: keyof typeof CORES, command: (port: string) => Command): Promise<Server> {
  const port = await freePort();
  const child = launch(pinned(core, command(String(port))));
  await untilReady(child, () => {
    const socket = connect(port, '127.0.0.1', () => socket.destroy());
    return once(socket, 'close');
  });
  return { port, pid: Number(child.pid) };
}

/** The user and system time of all the threads of a process, without its children. */
export function cpuMicros(pid: number): number {
  const afterName = readFileSync(`/proc/${pid}/stat`, 'utf8').replace(/^.*\) /s, '');
  const [user, system] = afterName.split(' ').slice(11, 13);
  return (Number(user) + Number(system)) * MICROS_PER_TICK;
}

/** Resident memory: `VmRSS` now, `VmHWM` at its peak. */
export const residentBytes = (pid: number, field: 'VmRSS' | 'VmHWM'): number =>
  Number.parseInt(statusOf(pid, field), 10) * 1024;
