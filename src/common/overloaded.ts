/** A limit on what is open at once has been reached. */
export class Overloaded extends Error {
  constructor(limit: string) {
    super(`Too much is open at once (${limit}). Try again shortly.`);
  }
}
