import { type ChildProcess, spawn } from 'node:child_process';
import { within } from '../../common/within.ts';
import { stringifyJson } from '../../mcp/json.ts';
import type { UpstreamContext } from '../context.ts';
import { Fault, tooLarge } from '../fault.ts';
import { readLines } from './lines.ts';
import { deliver } from './parse.ts';
import { guardGroup, HAS_GROUPS } from './process-groups.ts';
import { readStandardError } from './standard-error.ts';
import type { Delivery, Inbox, Transport } from './types.ts';

export interface Program {
  command: string[];
  /** The whole environment. */
  env: NodeJS.ProcessEnv;
  cwd: string;
  /** Values in `env` that must not reach the log. */
  secrets?: string[];
}

const MAX_UNREAD_BYTES = 2 ** 26;
/** How long each of end of input and SIGTERM gets to work. */
const GRACE_MS = 1000;
const WRITTEN: Delivery = { release: () => undefined, abort: () => true };

/** Starts the program. One line is one message. */
export function stdioTransport(
  { command, env, cwd, secrets }: Program,
  context: UpstreamContext,
  inbox: Inbox,
): Transport {
  const [program = '', ...args] = command;
  const child = spawn(program, args, { cwd, env, detached: HAS_GROUPS, windowsHide: true });
  if (child.pid === undefined) return neverStarted(child, inbox);
  const group = guardGroup(child.pid);
  const limit = context.limits.upstreamMessage;
  const causeOfExit = readStandardError(child.stderr, context.log.child({ child: child.pid }), secrets);

  const exited = new Promise<Fault>((resolve) => {
    child.on('exit', (code, signal) => {
      group.terminate();
      // Its last output may still be in the pipe, which a process that it started may hold open.
      void within(GRACE_MS, new Promise((closed) => child.on('close', closed))).then(() => {
        const cause = new Error([signal ?? `exit code ${code}`, causeOfExit()].filter(Boolean).join(': '));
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

  return {
    kind: 'stdio',
    pid: child.pid,
    send(message, _sender, receiver) {
      if (child.stdin.writableLength > MAX_UNREAD_BYTES) {
        queueMicrotask(() => receiver.end(new Fault('not_sent', "The upstream's process is not reading its input")));
        return { ...WRITTEN, abort: () => false };
      }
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
