import { Overloaded } from '../common/overloaded.ts';
import { within } from '../common/within.ts';
import type { Limits } from '../config/limits.ts';

/** A request that takes no more than this is not counted, and never waits. `limits.requests` bounds those. */
export const UNCOUNTED_BYTES = 32 * 1024;
/** Users who hold no more than this can use a reserve beyond the total, so that heavy users do not hold them up. */
const LIGHT_USE_BYTES = 2 ** 20;
const RESERVE = 0.25;
/** How long a request waits for room. */
const PATIENCE_MS = 10_000;

export interface MemoryLimits {
  perUser: number;
  total: number;
}

/** What a user holds, or all users together. */
interface Account {
  bytes: number;
  /** The one reservation that may pass the limit. Without it, half-read messages could wait for each other for ever. */
  overdrawn?: Reservation;
}

interface UserAccount extends Account {
  waiting: number;
  /** One of the user's waits has timed out, and none of their requests has ended since. The next need not try. */
  stuck: boolean;
}

interface Wait {
  wanted: number;
  granted: Promise<void>;
  grant(): void;
}

/** The memory that one request's body takes, or the state that it reads, or its result. */
export interface Reservation {
  readonly user: string;
  bytes: number;
  wait?: Wait;
  released: boolean;
  /** Set once it has waited in vain. */
  refusal?: Overloaded;
}

/** Bytes in flight in this replica, per user and in all. What does not fit waits until others end. */
export class MemoryBudget {
  readonly limits: MemoryLimits;
  readonly #all: Account = { bytes: 0 };
  readonly #users = new Map<string, UserAccount>();
  readonly #waiting = new Set<Reservation>();

  constructor(limits: MemoryLimits) {
    this.limits = limits;
  }

  open(user: string): Reservation {
    return { user, bytes: 0, wait: undefined, released: false, refusal: undefined };
  }

  /** Raises the reservation to `bytes`. A returned promise is pending until there is room, or it is released. */
  grow(reservation: Reservation, bytes: number): Promise<void> | undefined {
    if (bytes <= UNCOUNTED_BYTES || bytes <= reservation.bytes || reservation.released) return undefined;
    if (reservation.wait) {
      reservation.wait.wanted = bytes;
    } else if (!this.#tryToGrow(reservation, bytes)) {
      let grant = (): void => {};
      const granted = new Promise<void>((resolve) => {
        grant = resolve;
      });
      reservation.wait = { wanted: bytes, granted, grant };
      this.#waiting.add(reservation);
      this.#accountOf(reservation).waiting++;
    }
    return reservation.wait?.granted;
  }

  /** Like `grow`, but a wait that takes too long rejects with `Overloaded`, and so does each later try. */
  growInTime(reservation: Reservation, bytes: number, limits: Limits): Promise<void> | undefined {
    if (reservation.refusal) return Promise.reject(reservation.refusal);
    const room = this.grow(reservation, bytes);
    if (!room) return undefined;
    const patienceMs = this.#isHopeless(reservation, limits.requests) ? 0 : Math.min(PATIENCE_MS, limits.busyAfter);
    return within(patienceMs, room).then(() => {
      if (!reservation.wait && !reservation.released) return;
      reservation.refusal ??= new Overloaded(this.#obstacle(reservation));
      this.release(reservation);
      throw reservation.refusal;
    });
  }

  /** Records memory that is already taken, whether or not there was room. */
  set(reservation: Reservation, bytes: number): void {
    const counted = bytes <= UNCOUNTED_BYTES || reservation.released ? 0 : bytes;
    const change = counted - reservation.bytes;
    if (change === 0) return;
    this.#add(reservation, change);
    if (change < 0) this.#afterShrinking(reservation);
  }

  release(reservation: Reservation): void {
    if (reservation.released) return;
    reservation.released = true;
    if (reservation.bytes === 0 && !reservation.wait) return;
    this.#accountOf(reservation).stuck = reservation.refusal !== undefined;
    this.#endWait(reservation);
    this.#add(reservation, -reservation.bytes);
    this.#afterShrinking(reservation);
  }

  /** The name of the limit that the others' bytes pass, when it is multiplied by `factor`. */
  exceeded({ user, bytes }: Reservation, factor: number): string | undefined {
    const own = (this.#users.get(user)?.bytes ?? 0) - bytes;
    if (own > this.limits.perUser * factor) return 'limits.memory.perUser';
    return this.#all.bytes - bytes > this.limits.total * factor && own > 0 ? 'limits.memory.total' : undefined;
  }

  /** The name of the limit for which a reservation waits. */
  #obstacle(reservation: Reservation): string {
    const held = this.#users.get(reservation.user)?.bytes ?? 0;
    const own = held - reservation.bytes + (reservation.wait?.wanted ?? 0);
    return own > this.limits.perUser ? 'limits.memory.perUser' : 'limits.memory.total';
  }

  /** Whether a wait is likely to be in vain: the user's last one was, or `queue` limits how many may wait. */
  #isHopeless(reservation: Reservation, queue: { perUser: number; total: number }): boolean {
    const { stuck, waiting } = this.#accountOf(reservation);
    return stuck || waiting > queue.perUser || this.#waiting.size > queue.total;
  }

  #accountOf({ user }: Reservation): UserAccount {
    let account = this.#users.get(user);
    if (!account) {
      account = { bytes: 0, waiting: 0, stuck: false };
      this.#users.set(user, account);
    }
    return account;
  }

  #add(reservation: Reservation, bytes: number): void {
    reservation.bytes += bytes;
    this.#accountOf(reservation).bytes += bytes;
    this.#all.bytes += bytes;
  }

  #tryToGrow(reservation: Reservation, bytes: number): boolean {
    const [own, all] = [this.#accountOf(reservation), this.#all];
    const more = Math.max(bytes - reservation.bytes, 0);
    const total = this.limits.total * (own.bytes + more <= LIGHT_USE_BYTES ? 1 + RESERVE : 1);
    const passesTotal = all.bytes + more > total;
    // Whoever passes the total must also be free to pass their own limit, or they could stall with everyone waiting.
    const passed = passesTotal ? [own, all] : own.bytes + more > this.limits.perUser ? [own] : [];
    if (passed.some(({ overdrawn }) => overdrawn && overdrawn !== reservation)) return false;
    for (const account of passed) account.overdrawn = reservation;
    this.#add(reservation, more);
    return true;
  }

  #endWait(reservation: Reservation): void {
    if (!this.#waiting.delete(reservation)) return;
    this.#accountOf(reservation).waiting--;
    reservation.wait?.grant();
    reservation.wait = undefined;
  }

  #afterShrinking(reservation: Reservation): void {
    const [own, all] = [this.#accountOf(reservation), this.#all];
    const isDone = ({ overdrawn }: Account): boolean => overdrawn?.bytes === 0;
    if (isDone(all) || all.bytes <= this.limits.total / 2) all.overdrawn = undefined;
    if (isDone(own) || (own.bytes <= this.limits.perUser / 2 && own.overdrawn !== all.overdrawn))
      own.overdrawn = undefined;
    for (const waiting of this.#waiting) {
      if (this.#tryToGrow(waiting, waiting.wait?.wanted ?? 0)) this.#endWait(waiting);
    }
    if (own.bytes === 0 && own.waiting === 0) this.#users.delete(reservation.user);
  }
}
