interface Seat<T> {
  member: T;
  at: number;
}

/**
 * What is in flight, in no order. It is not a `Set` or a `Map`, because one that members join and leave all the time
 * keeps those who left alive until V8's next full collection, and copying them costs a third of a call's time.
 */
export class Roster<T> {
  readonly #seats: Seat<T>[] = [];

  get size(): number {
    return this.#seats.length;
  }

  /** Returns the function that takes `member` off again. Calling that twice does no harm. */
  add(member: T): () => void {
    const seats = this.#seats;
    const seat = { member, at: seats.length };
    seats.push(seat);
    return () => {
      const last = seats[seat.at] === seat ? seats.pop() : undefined;
      if (!last || last === seat) return;
      last.at = seat.at;
      seats[seat.at] = last;
    };
  }

  find(matches: (member: T) => boolean): T | undefined {
    return this.#seats.find(({ member }) => matches(member))?.member;
  }

  /** A copy, so members may leave while it is walked. */
  all(): T[] {
    return this.#seats.map(({ member }) => member);
  }
}
