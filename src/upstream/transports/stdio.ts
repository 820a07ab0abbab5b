import { type ChildProcess, spawn } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { within } from '../../common/within.ts';
import { stringifyJson } from '../../mcp/json.ts';
import type { Context } from '../context.ts';
import { Fault, tooLarge } from '../fault.ts';
import { readLines } from './lines.ts';
import { deliver } from './parse.ts';
import { guardGroup, HAS_GROUPS } from './process-groups.ts';
import type { Delivery, Inbox, Transport } from './types.ts';

interface Program {
  command: string[];
  env: Record<string, string> | undefined;
  cwd: string;
}

/** All that a child gets of the gateway's environment, which holds secrets. */
const INHERITED = HAS_GROUPS
  ? ['PATH', 'HOME', 'USER', 'LOGNAME', 'SHELL', 'TERM', 'LANG', 'TMPDIR', 'TZ']
  : ['PATH', 'PATHEXT', 'SYSTEMROOT', 'APPDATA', 'LOCALAPPDATA', 'USERPROFILE', 'TEMP'];
const MAX_UNREAD_BYTES = 2 ** 26;
const STDERR_LINE_BYTES = 16_384;
/** How long each of end of input and SIGTERM gets to work. */
const GRACE_MS = 1000;
const WRITTEN: Delivery = { release: () => undefined, abort: () => true };

/** Starts the program. One line is one message. */
export function stdioTransport({ command, env, cwd }: Program, context: Context, inbox: Inbox): Transport {
  const [program = '', ...args] = command;
  const inherited = Object.fromEntries(INHERITED.map((name) => [name, process.env[name]]));
  const child = spawn(program, args, { cwd, env: { ...inherited, ...env }, detached: HAS_GROUPS, windowsHide: true });
  if (child.pid === undefined) return neverStarted(child, inbox);
  const group = guardGroup(child.pid);
  const log = context.log.child({ child: child.pid });
  const limit = context.limits.upstreamMessage;
  let lastWords = '';
  let stderrLines = 0;

  const exited = new Promise<Fault>((resolve) => {
    child.on('exit', (code, signal) => {
      group.terminate();
      // Its last output may still be in the pipe, which a process that it started may hold open.
      void within(GRACE_MS, new Promise((closed) => child.on('close', closed))).then(() => {
        const cause = `${signal ?? `exit code ${code}`} ${lastWords}`.trim();
        resolve(new Fault('unknown', "The upstream's process ended", { cause }));
      });
    });
  }).then((fault) => {
    group.kill();
    for (const pipe of child.stdio) pipe?.destroy();
    inbox.closed(fault);
    return true;
  });

  // A failed write is reported to its own callback.
  child.stdin.on('error', () => undefined);
  readLines(
    child.stdout,
    limit,
    (line) => deliver(line, context, inbox),
    () => inbox.unreadable(tooLarge(limit)),
  );
  readLines(
    child.stderr,
    STDERR_LINE_BYTES,
    (line) => {
      lastWords = line;
      log.info({ stderr: line }, 'The upstream wrote to standard error');
      // A flood slows the child down, not the gateway.
      return ++stderrLines % 100 === 0 ? sleep(10) : undefined;
    },
    () => log.info(`The upstream wrote a line of more than ${STDERR_LINE_BYTES} bytes to standard error`),
  );

  return {
    kind: 'stdio',
    send(message, _sender, receiver) {
      if (child.stdin.writableLength > MAX_UNREAD_BYTES) {
        queueMicrotask(() => receiver.end(new Fault('not_sent', "The upstream's process is not reading its input")));
        return { ...WRITTEN, abort: () => false };
      }
      // The messages of one tick share a write.
      child.stdin.cork();
      process.nextTick(() => child.stdin.uncork());
      child.stdin.write(`${stringifyJson(message)}\n`, (cause) => {
        const wasRead = !cause || !/^(EPIPE|ERR_STREAM_DESTROYED)$/.test(`${(cause as NodeJS.ErrnoException).code}`);
        if (wasRead) receiver.end();
        else receiver.end(new Fault('not_sent', "The upstream's process ended", { cause, gone: true }));
      });
      return WRITTEN;
    },
    async close() {
      child.stdin.end();
      if (await within(GRACE_MS, exited)) return;
      group.terminate();
      if (await within(GRACE_MS, exited)) return;
      group.kill();
      await exited;
    },
  };
}

/** `closed` tells why. Out of file descriptors, such a child does not even have pipes. */
function neverStarted(child: ChildProcess, inbox: Inbox): Transport {
  child.on('error', (cause) =>
    inbox.closed(new Fault('not_sent', "The upstream's process could not be started", { cause })),
  );
  return { kind: 'stdio', send: () => WRITTEN, close: async () => undefined };
}
