import { type ChildProcess, spawn } from 'node:child_process';

/** Windows has no process groups, so there only the child itself is signalled. */
export const HAS_GROUPS = process.platform !== 'win32';

/** Each line names all live groups. Its input ends when the gateway does, however that happens. */
const WATCHDOG = `
let targets = [];
const signal = (name) => targets.forEach((target) => { try { process.kill(target, name); } catch {} });
require('node:readline').createInterface({ input: process.stdin })
  .on('line', (line) => { targets = JSON.parse(line); })
  .on('close', () => { signal('SIGTERM'); if (targets.length) setTimeout(signal, 1000, 'SIGKILL'); });
`;

const targets = new Set<number>();
let watchdog: ChildProcess | undefined;

function startWatchdog(): ChildProcess {
  const child = spawn(process.execPath, ['-e', WATCHDOG], {
    stdio: ['pipe', 'ignore', 'ignore'],
    env: {},
    detached: true,
  });
  const forget = (): void => {
    if (watchdog === child) watchdog = undefined;
  };
  child.on('error', forget).on('exit', forget).unref();
  child.stdin?.on('error', forget);
  return child;
}

function tellWatchdog(): void {
  watchdog ??= startWatchdog();
  watchdog.stdin?.write(`${JSON.stringify([...targets])}\n`);
  if (targets.size > 0) return;
  watchdog.stdin?.end();
  watchdog = undefined;
}

export interface ProcessGroup {
  terminate(): void;
  /** Ends whatever is left of it. */
  kill(): void;
}

/** A detached child and all that it starts, such as the server behind `npx`. None of it outlives the gateway. */
export function guardGroup(pid: number): ProcessGroup {
  const target = HAS_GROUPS ? -pid : pid;
  targets.add(target);
  tellWatchdog();

  function signal(name: NodeJS.Signals): void {
    try {
      if (targets.has(target)) process.kill(target, name);
    } catch {
      // It has ended by itself.
    }
  }

  return {
    terminate: () => signal('SIGTERM'),
    kill() {
      signal('SIGKILL');
      if (targets.delete(target)) tellWatchdog();
    },
  };
}
