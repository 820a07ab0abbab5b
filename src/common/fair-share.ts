import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import { batchCount } from './batch.ts';

/*
 * One thread serves everyone. A call needs several turns of its event loop, and Node accepts one connection a turn. So
 * no user may make each turn long. Work is timed, since a small call can be costly: its rules may read a large state.
 */

/** A user's slice of one turn. What does not fit waits for a later turn. A small call has three steps. */
const SLICE = { contended: { ms: 1, steps: 48 }, alone: { ms: 4, steps: 192 } };
/** While others are served, a user's costly work has this part of the thread's time, after a first burst. */
const COSTLY = { part: 1 / 2, burstMs: 50 };
/** Only what a step takes beyond this is costly. So ordinary calls take turns, but never leave the thread idle. */
const ORDINARY_MS = 0.1;
/** A user who is served alone rests for this part of a long slice, so that others can connect. */
const LEFT_FREE = 1 / 10;
/** For this long after two users' work has met, the thread counts as contended. */
const CONTENDED_MS = 1000;
/** What receiving and copying bytes is taken to cost. Node does that, and it cannot be timed. */
const BYTES_PER_MS = 256 * 1024;
const FIRST_QUEUED_STEPS = 4;

/** Runs a step of work now or later, and gives its result. */
export type Pace = <Result>(step: () => Result) => Result | Promise<Result>;

export const atOnce = <Result>(step: () => Result): Result => step();

const nothing = (): undefined => undefined;

let lastShare: Share | undefined;
let contendedUntil = 0;

const sliceAt = (now: number) => (now < contendedUntil ? SLICE.contended : SLICE.alone);

/** One user's use of the thread. */
export class Share {
  readonly #waiting: (() => void)[] = [];
  #isQueuing = false;
  /** The batch since which `#ms` and `#steps` were spent. */
  #batch = 0;
  #ms = 0;
  #steps = 0;
  #restsUntil = 0;

  /** How many steps wait. */
  get backlog(): number {
    return this.#waiting.length;
  }

  /** Runs `step` at once if the user has time left. Otherwise it waits, behind the user's earlier ones. */
  readonly pace: Pace = (step) => this.#take(step, 0);

  /** Charges for bytes that have arrived. While a returned promise is pending, no more should be read. */
  received(bytes: number): Promise<undefined> | undefined {
    return this.#take(nothing, bytes / BYTES_PER_MS);
  }

  /** Runs work that cannot wait, and charges for all of its time. */
  timed<Result>(work: () => Result): Result {
    const start = performance.now();
    try {
      return work();
    } finally {
      const ms = performance.now() - start;
      this.#charge(ms, ms, start);
    }
  }

  #take<Result>(step: () => Result, untimedMs: number): Result | Promise<Result> {
    const now = performance.now();
    if (lastShare && lastShare !== this) contendedUntil = now + CONTENDED_MS;
    lastShare = this;
    return this.#hasTime(now) ? this.#run(step, untimedMs, now) : this.#enqueue(step, untimedMs);
  }

  #enqueue<Result>(step: () => Result, untimedMs: number): Promise<Result> {
    return new Promise((resolve, reject) => {
      this.#waiting.push(() => {
        try {
          resolve(this.#run(step, untimedMs, performance.now()));
        } catch (error) {
          reject(error);
        }
      });
      if (!this.#isQueuing) void this.#serveQueue();
    });
  }

  #hasTime(now: number): boolean {
    if (this.#isQueuing) return false;
    if (this.#batch !== batchCount) this.#ms = this.#steps = 0;
    this.#batch = batchCount;
    const { ms, steps } = sliceAt(now);
    return this.#ms < ms && this.#steps < steps && now >= this.#restsUntil;
  }

  #run<Result>(step: () => Result, untimedMs: number, start: number): Result {
    this.#steps++;
    try {
      return step();
    } finally {
      const timedMs = step === nothing ? 0 : performance.now() - start;
      this.#charge(timedMs + untimedMs, Math.max(timedMs - ORDINARY_MS, 0) + untimedMs, start);
    }
  }

  #charge(ms: number, costlyMs: number, start: number): void {
    this.#ms += ms;
    if (costlyMs <= 0 || start >= contendedUntil) return;
    this.#restsUntil = Math.max(this.#restsUntil, start - COSTLY.burstMs) + costlyMs / COSTLY.part;
  }

  /** Each slice has a callback of its own, so whatever its steps set off is this user's work too, and can be timed. */
  async #serveQueue(): Promise<void> {
    this.#isQueuing = true;
    for (let most = FIRST_QUEUED_STEPS; this.#waiting.length > 0; ) {
      const restMs = Math.max(this.#restsUntil - performance.now(), this.#ms * LEFT_FREE);
      await (restMs >= 1 ? sleep(restMs) : nextTurn());
      const start = performance.now();
      const slice = sliceAt(start);
      this.#ms = this.#steps = 0;
      while (this.#waiting.length > 0 && this.#steps < most && this.#ms < slice.ms) this.#waiting.shift()?.();
      // A tick comes once all promises that are ready have been followed up.
      await new Promise((resolve) => process.nextTick(resolve));
      const setOffMs = Math.max(performance.now() - start - this.#ms, 0);
      this.#charge(setOffMs, setOffMs - this.#steps * ORDINARY_MS, start);
      // What steps set off shows only afterwards, so the next slice takes as many as would have fitted in this one.
      most = Math.min(Math.ceil((this.#steps * slice.ms) / this.#ms), most * 2, slice.steps);
    }
    this.#isQueuing = false;
  }
}

const shares = new LRUCache<string, Share>({ max: 10_000, memoMethod: () => new Share() });

export const shareOf = (user: string): Share => shares.memo(user);
