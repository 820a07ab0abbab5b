import { z } from 'zod';
import { duration } from '../yaml/duration.ts';
import { size } from '../yaml/size.ts';

const count = z.int().positive();
/** Node's timers overflow past 2^31 ms. */
const wait = duration.refine((ms) => ms > 0 && ms < 2 ** 31, 'Write a duration between 1ms and 24d');
const cap = (perUser: number, total: number) =>
  z.strictObject({ perUser: count.default(perUser), total: count.default(total) });

export const limitsSchema = z
  .strictObject({
    requestBody: size.prefault('8MiB'),
    upstreamMessage: size.prefault('64MiB'),
    jsonDepth: count.max(2000).default(128),
    state: size.prefault('256KiB').describe("One conversation's state, and one user's."),
    memory: z
      .strictObject({ perUser: size.optional(), total: size.optional() })
      .prefault({})
      .describe(
        "Request bodies in flight in one replica. State and results each have as much again. Default: sized from the process's memory.",
      ),
    storage: z
      .strictObject({ perUser: size.optional(), anonymous: size.prefault('64MiB') })
      .prefault({})
      .describe('What one user keeps in the store (default: 16MiB), and all anonymous callers together.'),
    upstreamSilence: wait.prefault('10m'),
    call: wait.prefault('30m').describe('How long one call may take, with all its waits and rounds.'),
    busyAfter: wait.prefault('30s').describe('How long a call waits for its turn in a conversation.'),
    unsettledFor: wait.prefault('5m').describe('How long a tool is refused after an unknown outcome.'),
    answerWithin: wait.prefault('10m').describe('How long a client has to answer an elicitation or other request.'),
    keepAlive: wait.prefault('15s').describe('The time between comments on a silent stream.'),
    shutdownDelay: duration.prefault('0s').describe('How long new requests are still served after SIGTERM.'),
    shutdown: wait.prefault('25s').describe('How long calls in flight may take to finish after SIGTERM.'),
    sessions: cap(10_000, 1_000_000)
      .extend({ idle: duration.prefault('7d') })
      .prefault({}),
    requests: cap(1000, 4000).prefault({}).describe('Requests in flight in one replica, waiting calls included.'),
    streams: cap(1000, 20_000)
      .extend({ idle: wait.prefault('1h') })
      .prefault({}),
    processes: cap(8, 64)
      .extend({
        idle: wait.prefault('10m'),
        memory: size
          .optional()
          .describe("What all child processes may take together. Default: half of the container's."),
      })
      .prefault({}),
  })
  .prefault({});

export type Limits = z.output<typeof limitsSchema>;
