import { execFile, type SpawnOptions, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { afterAll } from 'vitest';

export const ROOT = fileURLToPath(new URL('../../..', import.meta.url));

const cleanUps: (() => unknown)[] = [];

/** Runs when the test file ends, in reverse order. */
export const atEnd = (cleanUp: () => unknown) => void cleanUps.unshift(cleanUp);

afterAll(async () => {
  for (const cleanUp of cleanUps.splice(0)) await cleanUp();
});

export function tempFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'toolgate-deploy-'));
  atEnd(() => rmSync(folder, { recursive: true, force: true, maxRetries: 3 }));
  return folder;
}

/** Resolves to the program's standard output, or rejects with all that it wrote. */
export function run(program: string, args: string[], { input, ...options }: RunOptions = {}) {
  return new Promise<string>((resolve, reject) => {
    const child = execFile(program, args, { maxBuffer: 2 ** 26, ...options }, (error, stdout) =>
      error ? reject(new Error(`${error.message}\n${stdout}`)) : resolve(stdout),
    );
    child.stdin?.end(input);
  });
}

type RunOptions = { input?: string; cwd?: string; env?: NodeJS.ProcessEnv };

export type Started = ReturnType<typeof start>;

/** Starts a server, which is killed when the test file ends. */
export function start(program: string, args: string[], options: SpawnOptions = {}) {
  const child = spawn(program, args, { stdio: ['ignore', 'pipe', 'pipe'], ...options });
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr'] as const) {
    child[name]?.setEncoding('utf8').on('data', (text) => {
      output[name] += text;
    });
  }
  const exited = once(child, 'close').then(([code, signal]) => code ?? signal);
  const running = () => child.exitCode === null && child.signalCode === null;
  const stop = (signal: NodeJS.Signals) => {
    child.kill(signal);
    return exited;
  };
  atEnd(() => stop('SIGKILL'));

  return {
    output,
    running,
    /** Resolves to the exit code, or the signal that ended it. */
    stop,
    /** Asks `ready` until it is true. A rejection counts as not yet. */
    async until(ready: () => Promise<unknown>) {
      const deadline = Date.now() + 90_000;
      while (!(await ready().catch(() => false))) {
        if (!running() || Date.now() > deadline)
          throw new Error(`${program} is not ready:\n${output.stderr}${output.stdout}`);
        await sleep(100);
      }
    },
  };
}

export async function statusOf(url: string) {
  const response = await fetch(url);
  await response.arrayBuffer();
  return response.status;
}

export const answers = (url: string) => async () => (await statusOf(url)) === 200;
