import { setTimeout as sleep } from 'node:timers/promises';
import { nextBatch } from '../common/batch.ts';
import { LARGE_BYTES } from '../common/chunks.ts';

/*
 * One thread serves everyone. A call needs several turns of its event loop, and Node accepts one connection a turn. So
 * a user who sends much must not make each turn long. Work is weighed in bytes, since it grows with them.
 */

/** What one user may have handled in one turn, while others are being served. */
const SHARE_BYTES = 64 * 1024;
const SHARE_MESSAGES = 16;
/** A user who has taken most of a share's bytes rests for as many turns as another's whole call needs. */
const RESTING_TURNS = 8;
/** After a large message, the user also rests for about as long as it took. */
const BYTES_PER_MS = 256 * 1024;
/** For this long after two users' messages have met, shares are kept to. */
const CONTENDED_MS = 1000;
/** A longer queue would only hold memory. What does not fit in it goes on at once, to meet `limits.requests`. */
const LONGEST_QUEUE = 128;

/** Those of one user's messages that go in the same turn. The first share of a user goes at once, and has no `due`. */
interface Share {
  bytes: number;
  messages: number;
  due?: Promise<void>;
  open?(): void;
}

/** Each user's shares, from the one that is being served. */
const queues = new Map<string, Share[]>();
let lastUser: string | undefined;
let contendedUntil = 0;

/** `undefined` if the user may have so many bytes handled now. Otherwise it resolves in the turn that has room for them. */
export function fairTurn(user: string, bytes: number): Promise<void> | undefined {
  const now = performance.now();
  if (lastUser !== undefined && user !== lastUser) contendedUntil = now + CONTENDED_MS;
  lastUser = user;
  if (now >= contendedUntil) return undefined;

  const queue = queues.get(user);
  if (!queue) return void serve(user, [{ bytes, messages: 1 }]);
  const last = queue.at(-1) as Share;
  if (last.bytes + bytes <= SHARE_BYTES && last.messages < SHARE_MESSAGES) {
    last.bytes += bytes;
    last.messages++;
    return last.due;
  }
  if (queue.length >= LONGEST_QUEUE) return undefined;

  const share: Share = { bytes, messages: 1 };
  share.due = new Promise((resolve) => {
    share.open = resolve;
  });
  queue.push(share);
  return share.due;
}

/** Like `fairTurn`, for a piece of a message that is still arriving. Only a large message is held up. */
export const turnForPiece = (user: string, bytes: number, bytesSoFar: number): Promise<void> | undefined =>
  bytesSoFar > LARGE_BYTES ? fairTurn(user, bytes) : undefined;

async function serve(user: string, queue: Share[]): Promise<void> {
  queues.set(user, queue);
  for (let share = queue[0]; share; queue.shift(), share = queue[0]) {
    share.open?.();
    await nextBatch();
    const { bytes } = share;
    share.messages = SHARE_MESSAGES;
    if (bytes > SHARE_BYTES * 0.75) for (let turn = 0; turn < RESTING_TURNS; turn++) await nextBatch();
    if (bytes >= LARGE_BYTES) await sleep(bytes / BYTES_PER_MS);
  }
  queues.delete(user);
}
